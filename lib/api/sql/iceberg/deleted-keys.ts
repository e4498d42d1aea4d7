/**
 * A late change must not bring a deleted row back. So a table that is merged with `sequenceBy` has a *companion*, with a
 * *mark* for each key that was deleted: a hash of the key, and the sequence value up to which its changes are spent.
 *
 * Marks are only ever added, and each is true whether or not its run goes on to commit. So the companion is committed
 * first. The table then notes that there are new marks, by which a merge that has not seen them knows to run again.
 */
import { FlintworkError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { shortHash } from "../../../core/short-hash.ts";
import { fittedColumns } from "../../../data/sql/iceberg/fit-rows.ts";
import { icebergSource } from "../../../data/sql/iceberg/iceberg-source.ts";
import { sqlTypeOf, toValueSql } from "../../../data/sql/iceberg/types.ts";
import { quoteName, quoteText } from "../../../data/sql/sql-text.ts";
import { companionOf, type TableRef } from "../../../data/tables/iceberg/catalogs/address.ts";
import { type Metadata, schemaOf } from "../../../data/tables/iceberg/metadata.ts";
import type { Field } from "../../../data/tables/iceberg/schema.ts";
import { transactionOf } from "../../../data/tables/iceberg/transaction.ts";
import { holdsBytes } from "../../../data/tables/iceberg/values.ts";
import { type Definition, queryOf } from "../definition.ts";
import { prepareToRun } from "../execute.ts";
import { tableSource } from "../sources.ts";
import { own } from "./queries.ts";
import { TableWrite } from "./table-write.ts";

const SUFFIX = "_deleted_keys";
/** The table's properties: how it is merged, and a token that changes whenever marks are added. */
const ORDER = "flintwork.merge.order";
const MARKS = "flintwork.merge.marks";

/** The columns of a mark in a query. */
export const HASH = own("hash");
export const sequenceColumn = (index: number): string => own(`sequence_${index}`);

interface Order {
  /** Field ids. */
  readonly key: readonly number[];
  readonly sequenceBy: readonly number[];
  /** It goes into each hash, so that a table that is made again has no use for the old one's marks. */
  readonly salt: string;
}

export function companionTo(table: TableRef, { location, properties }: Metadata): TableRef | undefined {
  return MARKS in properties ? { ...table, address: companionOf(table.address, SUFFIX, location) } : undefined;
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

  /** For a merge with `sequenceBy`. Marks that are there keep their meaning if that only gains columns. */
  static for(write: TableWrite, key: readonly Field[], sequence: readonly Field[]): DeletedKeys {
    const [before, sorted] = [orderOf(write), key.toSorted((a, b) => a.id - b.id)];
    const ids = { key: sorted.map(({ id }) => id), sequenceBy: sequence.map(({ id }) => id) };
    const isSame =
      String(before?.key) === String(ids.key) && before?.sequenceBy.every((id, at) => ids.sequenceBy[at] === id);
    if (before && !isSame && MARKS in write.metadata.properties)
      refuse(write, "has been merged with another key or sequenceBy");
    const salt = before?.salt ?? shortHash(write.id);
    write.properties[ORDER] = JSON.stringify({ ...ids, salt } satisfies Order);
    write.watched.push(ORDER, MARKS);
    return new DeletedKeys(write, sorted, sequence, salt);
  }

  get columns(): string[] {
    return [HASH, ...this.sequence.map((_, at) => sequenceColumn(at))];
  }

  /** A select list that gives the mark of a row of the table. */
  items(): string[] {
    // Each value is spelt as it will be whatever the time zone, and however its column is widened.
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
    const items = [
      `${HASH} AS key_hash`,
      ...this.sequence.map((_, at) => `${sequenceColumn(at)} AS sequence_${at + 1}`),
    ];
    const marks = queryOf(
      rows,
      `SELECT ${items.join(", ")}, ${isFromSource} AS is_from_source FROM t WHERE ${HASH} IS NOT NULL AND ${sequenceColumn(0)} IS NOT NULL`,
    );
    const table = { ...write.table, address: companionOf(write.table.address, SUFFIX, write.metadata.location) };
    const companion = await TableWrite.begin(write.b, { table }, (await prepareToRun(write.b, marks)).columns);
    const fitted = queryOf(marks, `SELECT ${fittedColumns(schemaOf(companion.metadata), companion.rows)} FROM t`);
    if ((await companion.add(fitted, { inPlace: true })) === 0) return;
    write.companion = companion;
    write.properties[MARKS] = shortHash(write.id);
  }

  /** The marks that there are, with `columns` and `is_from_source`. A sequence column that they are older than is null. */
  async marks(): Promise<Definition | undefined> {
    const { write } = this;
    const table = companionTo(write.table, write.metadata);
    if (!table) return undefined;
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
      const has = columns.some(({ name }) => name === `sequence_${at + 1}`);
      return `CAST(${has ? `sequence_${at + 1}` : "NULL"} AS ${sqlTypeOf(field.type)}) AS ${sequenceColumn(at)}`;
    });
    return queryOf(all, `SELECT key_hash AS ${HASH}, ${items.join(", ")}, is_from_source FROM t`);
  }
}

function orderOf({ metadata }: TableWrite): Order | undefined {
  const text = metadata.properties[ORDER];
  return text === undefined ? undefined : JSON.parse(text);
}

function refuse({ table }: TableWrite, what: string): never {
  throw new FlintworkError(
    `${table.address.name} ${what}, so late changes could bring deleted rows back. To forget which keys were deleted, ` +
      `remove its properties ${ORDER} and ${MARKS}, or copy its rows to a new table.`,
  );
}
