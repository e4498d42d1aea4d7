// What a `Table` stands for: something to read, or a query of other tables.
import type { Read } from "../../core/holdings.ts";
import type { DuckDb } from "../../data/sql/duckdb.ts";
import type { UserFunction } from "../../data/sql/functions/user-function.ts";
import type { Decimals } from "../../data/sql/js-values.ts";
import type { Description, Queries, ScanRequest, WantedKeys } from "../../data/sql/table-source.ts";
import type { OpenTable } from "../../data/tables/contract.ts";
import type { Action } from "../rdd/action.ts";
import type { NarrowEdge, Reader, ShuffleEdge } from "../rdd/node.ts";
import type { Plan } from "../rdd/plan.ts";
import type { ScanSize, Slice } from "./plan/stage.ts";

/** Gives a stage's tasks the rows of one of its inputs. */
export interface Feed {
  /** What the stage depends on, given what each of its tasks reads. */
  edges(slices: readonly Slice[]): (NarrowEdge | ShuffleEdge)[];
  /** Brings the rows to the task's disk, and returns the query that reads them there. */
  load(slice: Slice, db: DuckDb, reader: Reader, wanted?: readonly WantedKeys[]): Promise<string>;
}

export interface OpenedSource {
  readonly description: Description;
  /** What it was opened with, before any scan. */
  readonly reads?: readonly Read[];
  /** In the driver, where `description` is of a sample: that of the files which some scans read, or of all. */
  readonly describeFor?: OpenTable<Queries>["describeFor"];
  scan(action: Action, request: ScanRequest): Promise<SourceFeed>;
}

export interface SourceFeed extends Feed {
  readonly size: ScanSize;
  readonly reads: readonly Read[];
}

interface Base {
  /** What `explain` calls it. */
  readonly label: string;
  readonly callSite: string;
  readonly decimals?: Decimals;
  /** Set by `cache()`. The rows are stored by the first action that needs them, unless their types cannot be. */
  cache?: { stored?: Promise<OpenedSource | undefined> };
}

export interface SourceDefinition extends Base {
  /** Lists and describes it. */
  open(action: Action): Promise<OpenedSource>;
  /** If the run's own writes can change it: an object that is the same for actions that see the same rows. */
  readonly stateFor?: ((action: Action) => object) | undefined;
  /** Under each state, or else under itself, and under each action that has asked. */
  opened?: WeakMap<object, Promise<OpenedSource>>;
  /** Those of `opened`, once it is. */
  reads?: readonly Read[] | undefined;
  /** The RDD that it reads, if it reads one. */
  readonly plan?: Plan;
}

export interface QueryDefinition extends Base {
  readonly text: string;
  readonly tables: ReadonlyMap<string, Definition>;
  /** Each as a constant in SQL. */
  readonly params: ReadonlyMap<string, string>;
  /** The names of its `tables` are their paths. */
  readonly namesPaths?: boolean;
  /** Those that its text names, as they were defined when it was made. */
  readonly functions?: readonly UserFunction[] | undefined;
}

export type Definition = SourceDefinition | QueryDefinition;

/** A query of one table, which it calls `t`. */
export function queryOf(table: Definition, text = "FROM t"): QueryDefinition {
  return { label: table.label, callSite: table.callSite, text, tables: new Map([["t", table]]), params: new Map() };
}
