import type { RequestId } from "./runs.ts";
import type { AccumulatorValues, Skipped, TaskSuccess } from "./tasks.ts";

/** A job or a step, as a retry knows it. `lib/engine/driver/retry/work-keys.ts` says how it is recognised. */
export interface Work {
  readonly commits?: Commit;
  /** What its result points to, and is useless without: objects in the run's scratch folder, or files in `folder`. */
  readonly holds?: "scratch" | "files";
  /** The temporary folder of its action. */
  readonly folder?: string;
  readonly atomic?: boolean;
  /** The action that asked for it, in the run that last did. */
  readonly action?: number | undefined;
  /** It runs the program's own functions, as a job or an `sc.once` does. */
  readonly runsCode?: boolean;
  /** It must be done again by every run, as taking a lock must. */
  readonly again?: boolean;
  readonly outcome?: WorkOutcome;
  /** What a finished job's result tasks added. */
  readonly added?: AccumulatorValues;
  readonly remarks?: Remarks;
}

/** What tasks said of their input. A retry that keeps the tasks says it again. */
export type Remarks = Pick<TaskSuccess, "warnings" | "skipped">;

/** Marks the step that is a save's point of no return. */
export interface Commit {
  readonly destination: string;
  /** False if making the save twice would do harm, as with an append. */
  readonly isRepeatable: boolean;
}

/** The newest of the files that an overwrite is about to replace. */
export interface Replaced {
  readonly key: string;
  readonly modifiedAt: number;
}

export interface WorkOutcome {
  /** Where it is stored. */
  readonly runId: string;
  readonly position: number;
  readonly failed: boolean;
  /** Represents the outcome in later keys. It stays the same as long as retries get the same outcome. */
  readonly token: string;
}

export interface AskedWork extends Work {
  readonly request: RequestId;
  readonly key: string;
}

/** A map has no `value` while the run's shuffle holds it, or once its object is gone. */
export type FinishedTask = Pick<TaskSuccess, "executorId" | "host" | "accumulators" | keyof Remarks> & {
  readonly value?: TaskSuccess["value"];
};

/** Everything that a run and the runs that it retries have done, by key. */
export interface DoneWork {
  readonly work: Map<string, Work>;
  /** By partition: the maps of each shuffle, and the result tasks of each job that has given no result. */
  readonly tasks: Map<string, Map<number, FinishedTask>>;
}

/** What a retry did not do again. */
export interface Kept {
  readonly type: "job" | "step" | "tasks";
  readonly name: string;
  readonly callSite: string;
  /** For `tasks`: how many of the stage's. */
  readonly tasks?: { readonly kept: number; readonly total: number };
}

/** The part of one of a retry's stages that it did not run. */
export interface KeptStage {
  readonly stageId: number;
  readonly tasks: number;
  readonly skipped?: Skipped | undefined;
}

/** Every run keeps one, for a retry to begin with. So a retry's also holds what it has not asked for yet. */
export interface Ledger extends DoneWork {
  /** A hash of all that the program has asked for and been given. */
  history: string;
  /** By action, the history when it began and all that it has asked for and been given since. */
  readonly actions: Map<number, string>;
  /** The key of each request that has no outcome yet. */
  readonly pending: Map<string, string>;
  /** Where in `tasks` each shuffle's maps go, by shuffle id. */
  readonly shuffles: Map<number, string>;
  /**
   * The same by stage id, kept until the stage's job succeeds, because the scheduler reports a stopped stage's tasks
   * late.
   */
  readonly stages: Map<number, string>;
  /** The keys of earlier runs' commits that this run has not asked for yet. */
  readonly unmetCommits: Set<string>;
  readonly inheritedFolders: string[];
  /** Updates that are in the run's totals though their maps are gone, by shuffle id and map index. */
  readonly counted: Map<number, Map<number, AccumulatorValues>>;
  /** When the scratch data goes. A retry that uses an earlier run's has that run's time. */
  keptUntil: number | undefined;
}

export function emptyLedger(): Ledger {
  return {
    work: new Map(),
    tasks: new Map(),
    history: "",
    actions: new Map(),
    pending: new Map(),
    shuffles: new Map(),
    stages: new Map(),
    unmetCommits: new Set(),
    inheritedFolders: [],
    counted: new Map(),
    keptUntil: undefined,
  };
}
