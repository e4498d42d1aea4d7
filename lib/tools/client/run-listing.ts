import { inParallel } from "../../core/in-parallel.ts";
import { withRetries } from "../history/aftermath.ts";
import type { RunInfo, Runs } from "./runs.ts";

/** Nothing tells of a run that has been removed from a stack, so all are read now and then. */
const READ_ALL_EVERY_MS = 600_000;
/** Time for a run's first records to be stored, and for clocks to differ. */
const OVERLAP_MS = 60_000;

/** The list of runs, for a reader who asks again and again. A run that has ended does not change, and is not read again. */
export class RunListing {
  #known = new Map<string, RunInfo>();
  #allReadAt = -Infinity;
  #readAt = 0;

  constructor(private readonly runs: Pick<Runs, "list" | "idsSince" | "allIds" | "lookUp">) {}

  /** Newest first. */
  async read(afresh = false): Promise<RunInfo[]> {
    const now = Date.now();
    if (afresh || now - this.#allReadAt > READ_ALL_EVERY_MS) {
      this.#known = new Map((await this.runs.list()).map((run) => [run.id, run]));
      this.#allReadAt = now;
    } else {
      await this.#readChanges();
    }
    this.#readAt = now;
    return withRetries([...this.#known.values()].sort((a, b) => b.submittedAt - a.submittedAt));
  }

  async #readChanges(): Promise<void> {
    const present = await this.runs.allIds();
    for (const id of this.#known.keys()) if (present && !present.has(id)) this.#known.delete(id);
    const unfinished = [...this.#known.values()].flatMap(({ id, endedAt }) => (endedAt === undefined ? [id] : []));
    const recent = await this.runs.idsSince(this.#readAt - OVERLAP_MS);
    await inParallel([...new Set([...unfinished, ...recent])], async (id) => {
      const run = await this.runs.lookUp(id);
      if (run) this.#known.set(id, run);
      else this.#known.delete(id);
    });
  }
}
