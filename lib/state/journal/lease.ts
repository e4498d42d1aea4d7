import { Alarm } from "../../core/alarm.ts";
import type { ItemKey, Platform } from "../../core/ports.ts";
import type { Stream } from "../layout.ts";
import { Records } from "../records.ts";

const LEASE_MS = 6000;

interface LeaseRecord {
  readonly until: number;
  /** The last entry whose commands are known to have been carried out. */
  readonly actedThrough: number;
  /** How many of the next entry's commands, from its first, are too. */
  readonly commandsDone?: number;
}

/**
 * Keeps two functions from working on one journal at once. It only avoids wasted work. Correctness comes from the
 * commit, which fails for a holder that another function has overtaken.
 */
export class Lease {
  private readonly released = new Alarm();
  private renewing: Promise<void> | undefined;

  private constructor(
    private readonly platform: Platform,
    private readonly stream: Stream,
    private readonly claim: { readonly version: number; readonly writer: string },
    public actedThrough: number,
    public commandsDone: number,
  ) {}

  static async acquire(platform: Platform, stream: Stream): Promise<Lease | undefined> {
    const item = await platform.table.get(leaseKey(stream));
    const held = item && (await new Records(platform).open<LeaseRecord>(item));
    if (held && held.until > platform.clock.now()) return undefined;
    const claim = { version: (item?.version ?? 0) + 1, writer: platform.clock.uniqueId() };
    const lease = new Lease(platform, stream, claim, held?.actedThrough ?? 0, held?.commandsDone ?? 0);
    if (!(await lease.write(platform.clock.now() + LEASE_MS))) return undefined;
    lease.renewing = lease.renew();
    return lease;
  }

  async release(): Promise<void> {
    this.released.ring();
    await this.renewing;
    // It expires by itself if this fails.
    await this.write(0).catch(() => {});
  }

  private async renew(): Promise<void> {
    const { clock } = this.platform;
    for (;;) {
      await clock.sleep(LEASE_MS / 3, this.released);
      if (this.released.aborted) return;
      await this.write(clock.now() + LEASE_MS).catch(() => {});
    }
  }

  private write(until: number): Promise<boolean> {
    const record: LeaseRecord = { until, actedThrough: this.actedThrough, commandsDone: this.commandsDone };
    const permanent = this.stream.name === "cluster";
    return new Records(this.platform).putIfNewer(leaseKey(this.stream), record, { ...this.claim, permanent });
  }
}

export function leaseKey(stream: Stream): ItemKey {
  return { pk: stream.head, sk: "lease" };
}
