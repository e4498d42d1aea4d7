import { known } from "../../core/known.ts";
import type { Platform } from "../../core/ports.ts";
import { padded, type Stream } from "../layout.ts";
import { decodeRecord } from "../record-format.ts";
import { missing, Records, requireBlob } from "../records.ts";
import { compact } from "./compaction.ts";
import {
  entryKey,
  findEntries,
  isUnbroken,
  openEntries,
  type SnapshotPointer,
  type StoredEntry,
  snapshotKey,
} from "./entries.ts";
import { Lease } from "./lease.ts";
import { type Entry, type Machine, Round } from "./round.ts";

/** A snapshot is due when replaying the entries would cost more than reading one, in bytes. */
const MIN_SNAPSHOT_INTERVAL = 512 * 1024;
const ENTRY_WEIGHT = 1024;
const FACT_WEIGHT = 16;

/** Carries out an entry's commands. It may be called again for the same entry, by any function. */
export type Act<State, Command> = (
  commands: readonly Command[],
  state: State,
  sequence: number,
  progress: Progress,
) => Promise<void>;

/** Lets a later try go on from an earlier one's: a throttled table may never take thousands of commands in one go. */
export interface Progress {
  isDone(index: number): boolean;
  noteDone(index: number): void;
}

class RaceLost extends Error {}

/**
 * The loop that both the driver and the scheduler run: load, decide, commit, act. An entry's commands are all carried
 * out before the next entry is committed, so only the last entry can have unfinished commands.
 */
export class Journal<State, Fact, Command> {
  private warm: { readonly state: State; sequence: number } | undefined;
  private lease: Lease | undefined;
  private sinceSnapshot = 0;
  private snapshotBytes = 0;
  private readonly records: Records;

  constructor(
    private readonly platform: Platform,
    private readonly stream: Stream,
    private readonly machine: Machine<State, Fact>,
    private readonly act: Act<State, Command>,
  ) {
    this.records = new Records(platform);
  }

  /** Up to date inside `session`. */
  get state(): State {
    return this.loaded.state;
  }

  /** Runs `work` on the latest state. False if another function has the journal, or took it midway. */
  async session(work: () => Promise<void>): Promise<boolean> {
    const lease = await Lease.acquire(this.platform, this.stream);
    if (!lease) return false;
    this.lease = lease;
    try {
      const last = await this.load(lease.actedThrough);
      if (last) await this.actOn(last);
      await work();
    } catch (error) {
      if (error instanceof RaceLost) return false;
      throw error;
    } finally {
      await lease.release();
    }
    await this.compactIfDue();
    return true;
  }

  /** The latest state, for a look at a journal that nobody writes to any more. It takes no lease. */
  async read(): Promise<State> {
    await this.load(Infinity);
    return this.state;
  }

  /** Commits what `decide` records, and only then carries out its commands. */
  async round(decide: (round: Round<State, Fact, Command>) => void): Promise<void> {
    const warm = this.loaded;
    const round = new Round<State, Fact, Command>(this.machine, warm.state, this.platform.clock.now());
    // Drop the cached state until the commit succeeds, because `decide` adds facts that may never be committed.
    this.warm = undefined;
    decide(round);
    const entry = { at: round.at, facts: round.facts, commands: round.commands };
    if (entry.facts.length + entry.commands.length === 0) {
      this.warm = warm;
      return;
    }
    await this.commit(++warm.sequence, entry);
    this.warm = warm;
    await this.actOn(entry);
  }

  private get loaded(): { readonly state: State; sequence: number } {
    if (!this.warm) throw new Error("The journal is not loaded");
    return this.warm;
  }

  private async commit(sequence: number, entry: Entry<Fact, Command>): Promise<void> {
    const won = await this.records.putIfNewer(entryKey(this.stream, sequence), entry, {
      version: 0,
      writer: this.platform.clock.uniqueId(),
      overflow: `${this.stream.folder}${padded(sequence)}-entry-`,
      permanent: this.stream.name === "cluster",
    });
    if (!won) throw new RaceLost();
    this.weigh(entry);
  }

  private async actOn({ commands }: Entry<Fact, Command>): Promise<void> {
    const { state, sequence } = this.loaded;
    const lease = known(this.lease);
    // Every earlier entry's commands were carried out before this one was committed.
    if (lease.actedThrough !== sequence - 1) [lease.actedThrough, lease.commandsDone] = [sequence - 1, 0];
    const ahead = new Set<number>();
    const progress: Progress = {
      isDone: (index) => index < lease.commandsDone,
      noteDone(index) {
        for (ahead.add(index); ahead.delete(lease.commandsDone); ) lease.commandsDone++;
      },
    };
    if (commands.length > 0) await this.act(commands, state, sequence, progress);
    [lease.actedThrough, lease.commandsDone] = [sequence, 0];
  }

  /** Brings the state up to date. Returns the last entry, if it is later than `actedThrough`. */
  private async load(actedThrough: number): Promise<StoredEntry<Fact, Command> | undefined> {
    const wasWarm = this.warm !== undefined;
    const base = this.warm ?? (await this.readSnapshot());
    this.warm = undefined;
    // Reading from the last entry inclusive shows whether entries were dropped while this function was away.
    const from = Math.max(1, base.sequence);
    const items = await findEntries(this.platform, this.stream, from);
    if (!isUnbroken(items, from) || (base.sequence > 0 && items.length === 0)) {
      if (wasWarm) return this.load(actedThrough);
      throw missing(`Part of the journal ${this.stream.entries}`);
    }
    const needed = items.filter(({ sequence }) => sequence > Math.min(base.sequence, actedThrough));
    const entries = await openEntries<Fact, Command>(this.platform, needed);
    for (const entry of entries.filter(({ sequence }) => sequence > base.sequence)) {
      for (const fact of entry.facts) this.machine.apply(base.state, fact, entry.at);
      this.weigh(entry);
    }
    const sequence = items.at(-1)?.sequence ?? 0;
    this.warm = { state: base.state, sequence };
    return sequence > actedThrough ? entries.at(-1) : undefined;
  }

  private async readSnapshot(): Promise<{ readonly state: State; sequence: number }> {
    this.sinceSnapshot = 0;
    const pointer = await this.records.get<SnapshotPointer>(snapshotKey(this.stream));
    if (!pointer) return { state: this.machine.initial(), sequence: 0 };
    const bytes = await requireBlob(this.platform.blobs, pointer.key);
    this.snapshotBytes = bytes.length;
    const kind = this.stream.name === "run" ? "runState" : "schedulerState";
    return { state: decodeRecord<State>(bytes, kind), sequence: pointer.sequence };
  }

  private weigh(entry: Entry<Fact, Command>): void {
    this.sinceSnapshot += ENTRY_WEIGHT + FACT_WEIGHT * entry.facts.length;
  }

  private async compactIfDue(): Promise<void> {
    if (this.sinceSnapshot < Math.max(MIN_SNAPSHOT_INTERVAL, this.snapshotBytes)) return;
    this.sinceSnapshot = 0;
    this.snapshotBytes = await compact(this.platform, this.stream, this.loaded);
  }
}
