import { checkArgument, checkOptions, either, oneOf, type Rule, text } from "../../../core/checks.ts";
import { FlintworkError } from "../../../core/errors.ts";
import type { Steps } from "../../../core/runtime.ts";
import { checkPath } from "../../../data/paths.ts";
import { icebergSource } from "../../../data/sql/iceberg/iceberg-source.ts";
import {
  catalogOf,
  parseAddress,
  type RestOptions,
  type TableRef,
} from "../../../data/tables/iceberg/catalogs/address.ts";
import { isMetadataFile } from "../../../data/tables/iceberg/catalogs/folder-catalog.ts";
import { historyOf } from "../../../data/tables/iceberg/history.ts";
import type { HistoryEntry } from "../../../data/tables/iceberg/history-entry.ts";
import type { Moment } from "../../../data/tables/iceberg/table-state.ts";
import { type TableView, unchanged } from "../../../data/tables/iceberg/table-view.ts";
import { loadState, noTable, transactionOf } from "../../../data/tables/iceberg/transaction.ts";
import { names, READ_RULES } from "../../../data/tables/option-rules.ts";
import { Action } from "../../rdd/action.ts";
import { builderFor } from "../../rdd/plan.ts";
import type { ProgramState } from "../../rdd/program-state.ts";
import { Expression } from "../expression.ts";
import { readsSoFar } from "../reads.ts";
import { tableSource } from "../sources.ts";
import { Table } from "../table.ts";
import { type Replacing, type WriteResult, writeRows } from "./write-rows.ts";

export interface IcebergOptions {
  /** A snapshot's id, a tag or a branch. The table can then only be read. */
  readonly version?: string | bigint;
  /** The table as it was then. It can then only be read. */
  readonly asOf?: Date;
  /** For a new table: a column or a transform, or a list, as in `["day(at)", "bucket(16, id)"]`. */
  readonly partitionBy?: string | readonly string[];
  /** For a new table in Glue or a REST catalog: where its files go. */
  readonly location?: string;
  /** A REST catalog, in which the address is `NAMESPACE.TABLE`. */
  readonly catalog?: RestOptions;
  /** The least number of tasks to read it with. */
  readonly minPartitions?: number;
  /** How decimals reach JavaScript from any query of this table: as the nearest number (the default), or as text. */
  readonly decimals?: "number" | "string";
}

export interface OverwriteOptions {
  /** Only the rows for which this is true are replaced, and it must be true of each new row. */
  readonly where?: Expression;
}

const RULES: Record<keyof IcebergOptions, Rule> = {
  // A number would have lost an id's last digits.
  version: { expected: "text or a bigint", accepts: (value) => ["string", "bigint"].includes(typeof value) },
  asOf: { expected: "a Date", accepts: (value) => value instanceof Date && !Number.isNaN(value.getTime()) },
  partitionBy: either(text, { ...names, accepts: (value) => Array.isArray(value) && value.every(text.accepts) }),
  location: text,
  catalog: {
    expected: "{ uri, warehouse?, token? }",
    accepts: (value) => typeof value === "object" && "uri" in Object(value),
  },
  minPartitions: READ_RULES.minPartitions,
  decimals: oneOf("number", "string"),
};

/** No message shows what it was given, which may be a secret. */
function checkCatalog(catalog: RestOptions): void {
  const any = { expected: "", accepts: () => true };
  checkOptions(catalog, { uri: any, warehouse: text, token: any });
  if (typeof catalog.uri !== "string" || !/^https?:\/\/[^/@?#]+(\/[^?#]*)?$/i.test(catalog.uri))
    throw new FlintworkError("The catalog's uri must be http:// or https://, with no password and no query.");
  if (catalog.token !== undefined && typeof catalog.token !== "function")
    throw new FlintworkError("The catalog's token must be a function that gives it, so that it is never stored.");
}

const ROWS: Rule = {
  expected: "a table, such as a query or db.table(rdd, schema)",
  accepts: (value) => value instanceof Table,
};

const CONDITION: Rule = {
  expected: "a db.expr template, as in db.expr`total < 0`",
  accepts: (value) => value instanceof Expression,
};

/** A table that can be changed. The run sees its own changes at once, and others see them when it commits. */
export class IcebergTable<Row = Record<string, unknown>> extends Table<Row> {
  readonly #state: ProgramState;
  readonly #table: TableRef;
  readonly #partitionBy: readonly string[] | undefined;
  /** Why it cannot be written to, if it cannot. */
  readonly #fixedBy: string | undefined;

  /** @internal */
  constructor(state: ProgramState, path: string, options: IcebergOptions) {
    checkPath(path);
    if (Object.hasOwn(Object(options), "bookmark")) {
      throw new FlintworkError(
        "A bookmark on an Iceberg table is not supported. Filter by a column that says when a row came.",
      );
    }
    checkOptions(options, RULES);
    const { version, asOf, catalog, minPartitions, decimals, partitionBy } = options;
    if (catalog) checkCatalog(catalog);
    if (version !== undefined && asOf) throw new FlintworkError("db.iceberg takes version or asOf, not both.");
    const { runtime } = state;
    const table = { address: parseAddress(path, options, runtime.cwd), token: catalog?.token };
    const moment: Moment | undefined =
      version !== undefined || asOf ? { version: version?.toString(), asOf: asOf?.getTime() } : undefined;
    const transaction = transactionOf(runtime.holdings);
    if (table.address.catalog === "rest" && table.token) transaction.tokens.set(table.address.uri, table.token);
    const viewFor = async ({ order }: Action, steps: Steps): Promise<TableView> =>
      moment
        ? unchanged((await loadState(steps, table, moment)) ?? noTable(table))
        : transaction.view(steps, order, table);
    super(state, {
      label: /([^/]+?)(\/metadata\/[^/]+)?$/.exec(catalog ? path : table.address.name)?.[1] ?? "iceberg",
      callSite: runtime.callSite(),
      decimals,
      stateFor: moment ? undefined : ({ order }) => transaction.stateFor(order, table),
      open: (action) =>
        tableSource(
          runtime,
          icebergSource((steps) => viewFor(action, steps), { minPartitions }),
          minPartitions,
        ),
    });
    this.#state = state;
    this.#table = table;
    this.#partitionBy = partitionBy === undefined ? undefined : [partitionBy].flat();
    const isFile = table.address.catalog === "folder" && isMetadataFile(table.address.name);
    this.#fixedBy = moment ? "version or asOf" : isFile ? "the path of a metadata file" : undefined;
  }

  /** Adds rows. The first write makes the table. Columns are matched by name, and new ones are added to it. */
  append(rows: Table<unknown>): Promise<WriteResult> {
    return this.#write("append", rows, "nothing");
  }

  /** Replaces all the rows, or those that match `where`. */
  overwrite(rows: Table<unknown>, options: OverwriteOptions = {}): Promise<WriteResult> {
    checkOptions(options, { where: CONDITION });
    // A condition that was meant, and is missing, must not empty the table.
    if (Object.hasOwn(options, "where")) checkArgument("The option where", options.where, CONDITION);
    return this.#write("overwrite", rows, options.where ?? "all");
  }

  /** The snapshots that have been committed and have not expired, oldest first. */
  history(): Promise<HistoryEntry[]> {
    const table = this.#table;
    return Action.start(
      this.#state,
      { name: "history", purpose: "plan", subject: this, readsSoFar: () => [] },
      ({ state }) =>
        state.runtime.step("load history", [table.address], async (io) => {
          return historyOf(((await catalogOf(io, table).load()) ?? noTable(table)).metadata);
        }),
    );
  }

  /** Refused unless `version` or `asOf` holds the table still. Cache a query of it. */
  override cache(): this {
    if (this.#fixedBy) return super.cache();
    throw new FlintworkError("A cached table would not show the run's own changes. Cache a query of it instead.");
  }

  #write(name: string, rows: Table<unknown>, replacing: Replacing): Promise<WriteResult> {
    checkArgument(`The rows of ${name}`, rows, ROWS);
    if (this.#fixedBy) throw new FlintworkError(`A table that is opened with ${this.#fixedBy} can only be read.`);
    const request = { table: this.#table, partitionBy: this.#partitionBy, rows: rows.definition, replacing };
    const intent = {
      name,
      purpose: "save",
      subject: rows.definition,
      readsSoFar: () => readsSoFar(rows.definition),
    } as const;
    return Action.start(this.#state, intent, (action) => {
      const writing = writeRows(builderFor(action, "sql", rows.definition.callSite), request);
      return transactionOf(this.#state.runtime.holdings).takeTurn(action.order, this.#table, writing);
    });
  }
}
