import { backoffMs } from "../../core/backoff.ts";
import type { Conf } from "../../core/conf/settings.ts";
import type { Platform } from "../../core/ports.ts";
import { stretchFor } from "../../core/protocol/pace.ts";

/** DynamoDB cannot push, so the assignment is polled: often just after a slot has come free, and less as it waits. */
const POLL_MS = { eager: 20, idle: 200, busy: 500, longest: 1500 };
/** When a stage ends, all of a cluster's slots come free at once. Together they poll no more often than this. */
const POLLS_PER_SECOND = { eager: 6000, idle: 2000 };
/** An executor with a queue writes when that runs low, so a letter in between would only add to the table's load. */
const LINGER_MS = { without: 500, withQueue: 2500 };
/** Each throttle doubles the pauses, up to `most` times their length. */
const BACKING_OFF = { most: 8, halfLifeMs: 10_000 };
const FIRST_THROTTLED_MS = 125;

/** How often an executor uses the table: less in a large cluster, and less again while the table refuses requests. */
export class Pace {
  /** As of its latest assignment. Until it has one, it may be among thousands that are starting. */
  private executors: number | undefined;
  private idlePollMs = POLL_MS.eager;
  private throttles: number;
  private backedOff = { factor: 1, at: 0 };

  constructor(private readonly platform: Pick<Platform, "table" | "clock">) {
    this.throttles = platform.table.throttles?.() ?? 0;
  }

  /** A large cluster's scheduler runs all the time, and a ring for each refill would only swamp its queue. */
  get ringsForRefill(): boolean {
    return this.stretch === 1;
  }

  assigned(executors = 1): void {
    this.executors = executors;
  }

  slotFreed(): void {
    this.idlePollMs = Math.min(POLL_MS.busy, Math.max(POLL_MS.eager, this.shareOf(POLLS_PER_SECOND.eager)));
  }

  nextPollMs(isIdle: boolean): number {
    const ms = isIdle ? this.idlePollMs : POLL_MS.busy * this.stretch;
    const longest = Math.min(POLL_MS.longest, Math.max(POLL_MS.idle, this.shareOf(POLLS_PER_SECOND.idle)));
    this.idlePollMs = Math.min(longest, this.idlePollMs * 1.25);
    return ms * this.backoff();
  }

  lingerMs(hasQueue: boolean): number {
    return (hasQueue ? LINGER_MS.withQueue : LINGER_MS.without) * this.stretch * this.backoff();
  }

  /** Always often enough for a beat to be missed. */
  beatMs(conf: Conf): number {
    const [asked, timeout] = [conf["executor.heartbeatInterval"], conf["network.timeout"]];
    return Math.max(asked, Math.min(Math.min(asked * this.stretch, timeout / 4) * this.backoff(), timeout / 2.5));
  }

  /** Before a throttled call is made again. The scheduler waits far less, as only it can end an overload. */
  throttledMs(conf: Conf, tries: number, luck: number): number {
    const pauses = { first: FIRST_THROTTLED_MS * this.backoff(), longest: 0.75 * conf["network.timeout"] };
    return backoffMs(tries, pauses, luck);
  }

  get stretch(): number {
    return stretchFor(this.executors ?? 1);
  }

  private shareOf(pollsPerSecond: number): number {
    return (1000 * (this.executors ?? Infinity)) / pollsPerSecond;
  }

  private backoff(): number {
    const [now, throttles] = [this.platform.clock.now(), this.platform.table.throttles?.() ?? 0];
    const left = Math.max(1, this.backedOff.factor / 2 ** ((now - this.backedOff.at) / BACKING_OFF.halfLifeMs));
    this.backedOff = { factor: Math.min(BACKING_OFF.most, left * 2 ** (throttles - this.throttles)), at: now };
    this.throttles = throttles;
    return this.backedOff.factor;
  }
}
