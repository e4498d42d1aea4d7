// What the planner hands over. Stages are recorded, so a run keeps them whatever a later planner would do.
import type { ShuffleSizes } from "../../../core/protocol/graph.ts";
import type { Column } from "../../../data/sql/sql-text.ts";

/** A table that any stage's SQL may read, whose one value is the task's index. */
export const THIS_TASK = "this_task";

/** One piece of SQL, run by each of its tasks on that task's share of the inputs. */
export interface QueryStage {
  readonly id: number;
  readonly sql: string;
  readonly columns: readonly Column[];
  readonly inputs: readonly Input[];
  readonly tasks: readonly Share[];
  /** Absent from the last stage, whose rows are the result. */
  readonly exchange?: Exchange;
  /** Its rows could differ if it ran again. */
  readonly isVolatile: boolean;
  /** Why a task needs all the rows of a group at once, if it does. For an error. */
  readonly holdsGroups?: string | undefined;
  readonly sieves?: readonly Sieve[] | undefined;
}

/** A scan's rows matter only if one of their columns is among the keys that a join has from its copied side. */
export interface Sieve {
  readonly scan: string;
  readonly id: string;
  /** A query of the keys, as the column `key`, from inputs that the task reads whole. */
  readonly keys: string;
}

/** A scan comes after the inputs that its sieves read. */
export function inLoadingOrder({ inputs, sieves = [] }: QueryStage): Input[] {
  const rank = ({ name }: Input): number => sieves.findLastIndex(({ scan }) => scan === name);
  return inputs.toSorted((a, b) => rank(a) - rank(b));
}

/** A table in a stage's SQL: a scan of that name, or an earlier stage's output. */
export interface Input {
  readonly name: string;
  readonly stage?: number;
}

export type Range = readonly [from: number, to: number];

/** Part of an input. Where a range is absent, it is all of them. */
export interface Slice {
  /** A scan's partitions, or a stage's tasks. */
  readonly partitions?: Range;
  readonly buckets?: Range;
}

/** What one task reads of each input, by name. It reads the whole of an input that is not here. */
export type Share = Readonly<Record<string, Slice>>;

export interface Exchange {
  /** With more than one, the stage's SQL has a column `bucket`. */
  readonly buckets: number;
  /** For `explain`. */
  readonly description: string;
}

/** A stage that has been given to the scheduler, with the bytes that it wrote if they have been measured. */
export interface Submitted {
  readonly stage: QueryStage;
  readonly sizes?: ShuffleSizes;
}

export interface ScanSize {
  readonly partitions: number;
  /** Of the columns that are read. Absent for an RDD. */
  readonly bytes?: number;
  readonly files?: number;
  /** The user has asked for partitions, so it is never read whole. */
  readonly staysSplit?: boolean;
}

/** What to run next. Without a `result`, the stages in `measure` are run and measured, and the query is planned again. */
export interface NextStages {
  readonly stages: readonly QueryStage[];
  readonly measure: readonly number[];
  readonly result?: QueryStage;
}
