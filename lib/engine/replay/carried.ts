/**
 * Gives a restarted program the work that it finished under an older engine. An `sc.once` is matched by its name and a
 * save by its destination, each in the order requested.
 *
 * If that order could differ between executions, an `sc.once` runs again, and a save fails the run, because it must
 * never repeat a row.
 */
import { FlintworkError } from "../../core/errors.ts";
import type { Holdings } from "../../core/holdings.ts";
import type { CarriedOnce, CarriedSave, CarriedWork, KeptSave, SaveAsked } from "../../core/protocol/carried-work.ts";
import type { Outcome } from "../../core/protocol/runs.ts";
import type { Transfer } from "../../core/protocol/transfers.ts";
import type { Steps } from "../../core/runtime.ts";
import { finishUnplanned, type Settled, settlePublish } from "../../data/tables/folder/publishing/older-publish.ts";

export interface CarriedHost {
  readonly holdings: Holdings;
  /** An accumulator's total. */
  totalOf(accumulatorId: number): number;
  /** Adds the save's accumulator updates to the run's totals. */
  keep(save: CarriedSave): void;
  /** Fails the run, even if the program catches the error. */
  stop(error: Error): never;
}

/** The driver's replays have one. What it decides reaches those of tasks as outcomes. */
export class Carried {
  private readonly onces = new Map<string, { readonly calls: CarriedOnce[]; asked: number }>();
  private readonly states: Map<CarriedSave, Settled>;
  private readonly unmet: Set<CarriedSave>;
  /** Those that were not made again, each with what this execution's tasks had added by then to its accumulators. */
  private readonly kept = new Map<CarriedSave, ReadonlyMap<number, number>>();
  /** By accumulator, how much of its total is from those. */
  private readonly keptAmounts = new Map<number, number>();
  /** A kept save whose destination the program had listed before it. That listing is no longer what it was. */
  private changedInput: CarriedSave | undefined;
  private hasOtherBatch = false;
  private hasRunJob = false;

  constructor(
    private readonly work: CarriedWork,
    private readonly host: CarriedHost,
  ) {
    for (const once of work.onces) {
      const named = this.onces.get(once.name) ?? { calls: [], asked: 0 };
      named.calls.push(once);
      this.onces.set(once.name, named);
    }
    this.states = new Map(work.saves.map((save) => [save, save.state]));
    this.unmet = new Set(work.saves);
  }

  /** Runs before the body, so that the body never reads a half-written folder. */
  async finishPublishing(steps: Steps): Promise<void> {
    for (const save of this.work.saves) {
      if (save.state === "finished") continue;
      const settled = await settlePublish(steps, save, this.work.hasEnded);
      if (save.state === "publishing") this.states.set(save, settled);
    }
  }

  /** The call's earlier result, or undefined if it must run. */
  once(name: string): Outcome["result"] | undefined {
    const named = this.onces.get(name);
    if (!named) return undefined;
    const { calls } = named;
    const call = calls[named.asked++];
    const isInOrder = calls.every(({ isAlone }) => isAlone);
    if (!isInOrder && calls.length > 1) return undefined;
    if (!isInOrder && !call && calls[0]?.result) {
      this.refuse(`it cannot tell which call of sc.once("${name}") had finished. Start a new run.`);
    }
    if (!call?.result || (call.followsBatch && this.hasOtherBatch)) return undefined;
    // As in any retry, what failed is tried again.
    return this.work.hasEnded && "error" in call.result ? undefined : call.result;
  }

  /** The save's earlier result, or undefined if it must run. */
  async save(steps: Steps, asked: SaveAsked): Promise<KeptSave | undefined> {
    const { folder } = asked;
    const same = this.work.saves.filter((save) =>
      save.isFolderExact ? save.folder === folder : folder.startsWith(save.folder),
    );
    const save = same.find((each) => this.unmet.has(each));
    if (save) this.unmet.delete(save);
    const standing = same.filter((each) => !this.isMadeAgain(each, asked));
    const isOutOfOrder = same.some(({ isInOrder }) => !isInOrder) && (same.length > 1 || !save);
    if (standing[0] && isOutOfOrder) this.cannotTell(standing[0], folder);
    if (!save) {
      // The program has taken a different path. This may be the same save, under a folder name that includes the time.
      const passed = [...this.unmet].find((each) => each.isAlone && each.batch === "none" && this.hasRows(each));
      if (passed) this.cannotTell(passed);
    }
    if (!save || !standing.includes(save)) return undefined;

    const state = this.states.get(save);
    const isOfOtherRows = save.batch === "held" || (save.batch === "empty" && this.hasOtherBatch);
    if (state === "unknown" || isOfOtherRows) this.cannotTell(save, folder);
    return this.keep(steps, save, asked);
  }

  beforeJob(): void {
    this.hasRunJob = true;
    const isChanged = (save: CarriedSave): boolean =>
      save.isFolderExact && save.batch !== "held" && this.hasRows(save) && this.hasListed(save.folder);
    const save = this.changedInput ?? [...this.unmet].find(isChanged);
    if (save) this.refuseInput(save);
  }

  /**
   * Work done after reading a batch is valid only for that batch. The restarted run takes over its own batch, as the
   * next run would have.
   */
  transferred(transfer: Transfer): void {
    if (transfer.type !== "batch") return;
    const { bookmark, files, bytes, takenFrom } = transfer;
    const before = this.work.batches.find((batch) => batch.bookmark === bookmark);
    const isSame = before?.files === files && before.bytes === bytes && (files === 0 || takenFrom === this.work.of);
    if (before && !isSame) this.hasOtherBatch = true;
  }

  /** A kept save's updates are its own only if it ran alone, and if no later job has made its shuffles again. */
  beforeReading(accumulatorId: number): void {
    for (const [save, totals] of this.kept) {
      if (!save.added.has(accumulatorId)) continue;
      const mayCountTwice = save.sharesTasks && totals.get(accumulatorId) !== this.addedByTasks(accumulatorId);
      if (!save.isAlone || mayCountTwice) {
        this.refuse(`it cannot tell what ${nameOf(save)}, which is done, added to an accumulator. ${ADVICE}`);
      }
    }
  }

  private addedByTasks(accumulatorId: number): number {
    return this.host.totalOf(accumulatorId) - (this.keptAmounts.get(accumulatorId) ?? 0);
  }

  private async keep(steps: Steps, save: CarriedSave, { folder, append }: SaveAsked): Promise<KeptSave> {
    const hasListed = this.hasListed(folder);
    if (hasListed) this.changedInput = { ...save, folder };
    this.kept.set(save, new Map([...save.added.keys()].map((id) => [id, this.addedByTasks(id)])));
    for (const [id, amount] of save.added) this.keptAmounts.set(id, (this.keptAmounts.get(id) ?? 0) + amount);
    this.host.keep(save);
    const couldNotCheckJobs = !save.isFolderExact && this.hasRunJob;
    if (this.states.get(save) === "publishing") await finishUnplanned(steps, save, folder);
    if (hasListed && couldNotCheckJobs) this.refuseInput({ ...save, folder });
    return { result: save.written?.[append ? "withRows" : "all"] };
  }

  private isMadeAgain(save: CarriedSave, { append, overwrite }: SaveAsked): boolean {
    const state = this.states.get(save);
    if (state === "undone") return true;
    if (append) return state !== "unknown" && (save.batch === "held" || !this.hasRows(save));
    const isInDoubt = state === "unknown" || save.batch !== "none" || !save.isAlone;
    return Boolean(overwrite) && save.isRepeatable && isInDoubt;
  }

  /** Whether it may have changed its folder. */
  private hasRows(save: CarriedSave): boolean {
    return this.states.get(save) !== "undone" && (save.written?.withRows.files !== 0 || !save.isRepeatable);
  }

  private hasListed(folder: string): boolean {
    return this.host.holdings.listings.some((files) => files.some(({ key }) => key.startsWith(folder)));
  }

  private cannotTell(save: CarriedSave, folder = save.folder): never {
    const what = nameOf({ ...save, folder });
    this.refuse(`it cannot tell whether ${what} is complete. The save was not repeated. ${ADVICE}`);
  }

  private refuseInput(save: CarriedSave): never {
    this.refuse(`${nameOf(save)} is done, and has changed input that the program read before it. ${ADVICE}`);
  }

  private refuse(why: string): never {
    const error = new FlintworkError(`Run ${this.work.of} began under an older Flintwork and cannot go on: ${why}`);
    error.name = "RetryError";
    this.host.stop(error);
  }
}

const ADVICE = "Check that output, and start a new run for whatever is still missing.";

function nameOf({ folder, callSite }: CarriedSave): string {
  return `the save to ${folder}${callSite && ` at ${callSite}`}`;
}
