/**
 * A late change must not bring a deleted row back. So a table that is merged with `sequenceBy` has a *companion* table,
 * with a *mark* for each deleted key: a hash of the key, and the sequence value up to which its changes are ignored.
 *
 * The companion is committed first. Its new marks count only once the table's own commit names their token. Each mark
 * also names the previous token, so the chain reaches all committed marks and never a failed run's.
 */

import { hash } from "node:crypto";
import { FlintworkError } from "../../../core/errors.ts";
import { batchesIn } from "../../../core/holdings.ts";
import { known } from "../../../core/known.ts";
import { fittedColumns } from "../../../data/sql/iceberg/fit-rows.ts";
import { icebergSource } from "../../../data/sql/iceberg/iceberg-source.ts";
import { sqlTypeOf, toValueSql } from "../../../data/sql/iceberg/types.ts";
import { quoteName, quoteText } from "../../../data/sql/sql-text.ts";
import { named } from "../../../data/sql/sql-types.ts";
import { companionOf, type TableRef } from "../../../data/tables/iceberg/catalogs/address.ts";
import { type Metadata, schemaOf } from "../../../data/tables/iceberg/metadata.ts";
import type { Field } from "../../../data/tables/iceberg/schema.ts";
import { isEmpty } from "../../../data/tables/iceberg/table-view.ts";
import { transactionOf } from "../../../data/tables/iceberg/transaction.ts";
import { holdsBytes } from "../../../data/tables/iceberg/values.ts";
import { type Definition, queryOf } from "../definition.ts";
import { prepareToRun } from "../execute.ts";
import { tableSource } from "../sources.ts";
import { own } from "./queries.ts";
import { TableWrite } from "./table-write.ts";

const SUFFIX = "_deleted_keys";
/** The table's properties: how it is merged, and the token of the latest marks. An empty value means unset. */
const ORDER = "flintwork.merge.order";
const MARKS = "flintwork.merge.marks";

/** The columns of a mark in a query. */
export const HASH = own("hash");
export const sequenceColumn = (index: number): string => own(`sequence_${index}`);

interface Order {
  /** Field ids. */
  readonly key: readonly number[];
  readonly sequenceBy: readonly number[];
  /** Mixed into each hash, so that a table that is created again does not match the old one's marks. */
  readonly salt: string;
}

export function companionTo(table: TableRef, { location, properties }: Metadata): TableRef | undefined {
  return properties[MARKS] ? { ...table, address: companionOf(table.address, SUFFIX, location) } : undefined;
}

/** Overwriting all rows starts the table from scratch, unless the rows come from the table itself. */
export async function forgetIfReplaced(write: TableWrite, inserted: number): Promise<void> {
  const { state, use } = write.b.action;
  const readsItself = async (): Promise<boolean> =>
    use.reads.some(({ scan }) => scan.table === write.table.address.name);
  if (write.property(ORDER) && (inserted === 0 || !(await state.runtime.inDriver("check reload", readsItself))))
    forget(write);
}

/** A bookmark's first batch into an empty table starts it from scratch, as after a reset. */
export async function forgetIfReloading(write: TableWrite): Promise<void> {
  const { state, use } = write.b.action;
  const token = write.property(MARKS);
  if (!token || token !== write.committed[MARKS]) return;
  const isReload = await state.runtime.inDriver("check reload", async (steps) => {
    const isFirst = batchesIn(use.reads).some(
      ({ kind, tables }) => kind === "new files" && !tables.includes(write.table.address.name),
    );
    return isFirst && steps.step("find any file", [], ({ files }) => isEmpty(files, write.view()));
  });
  if (isReload) forget(write);
}

/** Drops the marks, since they would keep rows out of a table that starts from scratch. */
function forget({ properties }: TableWrite): void {
  Object.assign(properties, { [ORDER]: "", [MARKS]: "" });
}

export class DeletedKeys {
  private constructor(
    private readonly write: TableWrite,
    private readonly key: readonly Field[],
    private readonly sequence: readonly Field[],
    private readonly salt: string,
  ) {}

  /** Nothing, if the table has never been merged with `sequenceBy`. */
  static of(write: TableWrite): DeletedKeys | undefined {
    const order = orderOf(write);
    write.watched.push(ORDER);
    if (!order) return undefined;
    const [key, sequence] = [order.key, order.sequenceBy].map((ids) =>
      ids.map(
        (id) =>
          write.fields.find((field) => field.id === id) ?? refuse(write, "has lost a column that it was merged by"),
      ),
    );
    return new DeletedKeys(write, known(key), known(sequence), order.salt);
  }

  /** For a merge with `sequenceBy`. Existing marks stay valid if `sequenceBy` only gains columns. */
  static for(write: TableWrite, key: readonly Field[], sequence: readonly Field[]): DeletedKeys {
    const [before, sorted] = [orderOf(write), key.toSorted((a, b) => a.id - b.id)];
    const ids = { key: sorted.map(({ id }) => id), sequenceBy: sequence.map(({ id }) => id) };
    const isSame =
      String(before?.key) === String(ids.key) && before?.sequenceBy.every((id, at) => ids.sequenceBy[at] === id);
    if (before && !isSame && write.property(MARKS)) refuse(write, "has been merged with another key or sequenceBy");
    const salt = before?.salt ?? tokenOf(write);
    write.properties[ORDER] = JSON.stringify({ ...ids, salt } satisfies Order);
    write.watched.push(ORDER, MARKS);
    return new DeletedKeys(write, sorted, sequence, salt);
  }

  get columns(): string[] {
    return [HASH, ...this.sequence.map((_, at) => sequenceColumn(at))];
  }

  /** A select list that gives the mark of a row of the table. */
  items(): string[] {
    // Each value is written as text that does not depend on the time zone, and does not change if its column is
    // widened.
    const parts = this.key.map(({ name, type }) => {
      const value = toValueSql(quoteName(name), type);
      return holdsBytes(type) ? `hex(${value})` : `CAST(${value} AS VARCHAR)`;
    });
    const values = [
      `md5(${[quoteText(this.salt), ...parts].join(" || ' ' || ")})`,
      ...this.sequence.map(({ name }) => quoteName(name)),
    ];
    return this.columns.map((column, at) => `${values[at]} AS ${column}`);
  }

  /** Adds the marks of rows that have `columns`. One that is not `isFromSource` stands for the program's own delete or update. */
  async record(rows: Definition, { isFromSource }: { isFromSource: boolean }): Promise<void> {
    const { write } = this;
    const [latest, follows = ""] = [write.property(MARKS), write.committed[MARKS]];
    // All the marks that one commit adds share one token.
    const token = latest && latest !== follows ? latest : tokenOf(write);
    const items = [
      `${HASH} AS key_hash, ${isFromSource} AS is_from_source, ${quoteText(token)} AS token, ${quoteText(follows)} AS follows`,
      ...this.sequence.map((field, at) => `${sequenceColumn(at)} AS ${this.storedName(field)}`),
    ];
    const marks = queryOf(
      rows,
      `SELECT ${items.join(", ")} FROM t WHERE ${HASH} IS NOT NULL AND ${sequenceColumn(0)} IS NOT NULL`,
    );
    const table = { ...write.table, address: companionOf(write.table.address, SUFFIX, write.metadata.location) };
    const companion = await TableWrite.begin(write.b, { table }, (await prepareToRun(write.b, marks)).columns);
    const fitted = queryOf(marks, `SELECT ${fittedColumns(schemaOf(companion.metadata), companion.rows)} FROM t`);
    if ((await companion.add(fitted, { inPlace: true })) === 0) return;
    write.companion = companion;
    write.properties[MARKS] = token;
    write.watched.push(MARKS);
  }

  /** The marks that there are, with `columns` and `is_from_source`. A sequence column that they are older than is null. */
  async marks(): Promise<Definition | undefined> {
    const { write } = this;
    const table = companionTo(write.table, write.metadata);
    const latest = write.property(MARKS);
    if (!table || !latest) return undefined;
    const { state, order, callSite } = write.b.action;
    const source = icebergSource(async (steps) => {
      const transaction = transactionOf(steps.holdings);
      const { found, earlier } = await transaction.look(steps, order, table);
      if (!found && !earlier) refuse(write, `keeps its deleted keys in ${table.address.name}, which is gone`);
      return { ...(await transaction.view(steps, order, table)), origin: {}, noteRead() {} };
    });
    const all = { label: "deleted keys", callSite, open: () => tableSource(state.runtime, source) };
    const { columns } = await prepareToRun(write.b, all);
    const items = this.sequence.map((field, at) => {
      const stored = this.storedName(field);
      return `CAST(${named(columns, stored) ? stored : "NULL"} AS ${sqlTypeOf(field.type)}) AS ${sequenceColumn(at)}`;
    });
    const tokens = `(SELECT follows FROM t UNION SELECT ${quoteText(latest)}) counted(token)`;
    return queryOf(
      all,
      `SELECT key_hash AS ${HASH}, ${items.join(", ")}, is_from_source FROM t SEMI JOIN ${tokens} USING (token)`,
    );
  }

  /** Includes the salt, because forgotten marks may have stored this sequence column with another type. */
  private storedName({ id }: Field): string {
    return `sequence_${id}_${this.salt.slice(0, 6)}`;
  }
}

function tokenOf({ id }: TableWrite): string {
  return hash("sha256", id).slice(0, 20);
}

function orderOf(write: TableWrite): Order | undefined {
  const text = write.property(ORDER);
  return text ? JSON.parse(text) : undefined;
}

function refuse({ table }: TableWrite, what: string): never {
  throw new FlintworkError(
    `${table.address.name} ${what}, so late changes could bring deleted rows back. To forget which keys were deleted, ` +
      "overwrite the table with rows from elsewhere, or append its rows to a new table.",
  );
}
