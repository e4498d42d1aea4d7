// A task's part of a Parquet scan: only the row groups that may hold its rows, and only the columns that it reads.
import { appendFileSync } from "node:fs";
import { PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { known } from "../../core/known.ts";
import type { TaskScope } from "../../core/runtime.ts";
import type { Split } from "../formats/splits.ts";
import { isS3 } from "../paths.ts";
import { exactCast, orRefuse } from "./exact-cast.ts";
import { folderValue, unlikeFolder } from "./folder-columns.ts";
import { isPartOf, readParquet, type Shape } from "./parquet-footers.ts";
import { type RowGroup, rowGroupsOf, ruledOut } from "./row-groups.ts";
import { copyAround, copyFooter, readFooter } from "./sparse-file.ts";
import { noRows, quoteName, quoteText, selectList } from "./sql-text.ts";
import { type Field, findField, MAX_DIGITS, NULL, named, readAs, typeText } from "./sql-types.ts";
import type { QueryScope } from "./table-source.ts";
import { narrowToKeys } from "./wanted-keys.ts";

/** DuckDB's name for a row's place in its file. A file with a column of that name is read whole. */
export const ROW_NUMBER = "file_row_number";

const PARALLEL_FILES = 8;

/** A table's columns, and the different sets of them that its files have. */
export interface Shapes {
  readonly fields: readonly Field[];
  readonly shapes: readonly Shape[];
  /** The columns whose values are the folders'. */
  readonly inFolders: readonly string[];
  /** The columns whose types are from `schema`. */
  readonly declared: readonly string[];
}

export interface ParquetSplit extends Split {
  /** Its file's index in `shapes`, or -1 if that cannot be read. */
  readonly shape: number;
}

interface Opened extends Split {
  readonly path: string;
  readonly shape: Shape;
  /** Where the bytes of the local copy begin, if it is one. */
  readonly copiedFrom?: number;
}

export async function loadSplits(given: readonly ParquetSplit[], scope: QueryScope, table: Shapes): Promise<string> {
  const { fields, shapes, inFolders } = table;
  const { request, db, task } = scope;
  const { splits, limits: ofJoins } = await narrowToKeys(given, scope, inFolders);
  const opened = await inParallel(joinNeighbours(splits), (split) => open(split, shapes[split.shape], task));
  const groups = await rowGroupsOf(db, opened);
  // Statistics are text in the file's own type, so they count only where that is the table's.
  const limits = [...request.limits, ...ofJoins].filter(
    (limit) =>
      !inFolders.includes(limit.name) &&
      opened.every(({ shape }) => {
        const own = findField(shape.fields, readAs(fields, limit));
        return own?.name === limit.name && own.spellings?.[0] === limit.name && own.type === limit.type;
      }),
  );
  const columns = request.columns.map((column) => ({ ...readAs(fields, column), as: column.as }));
  const skipped = await ruledOut(db, groups.flat(), limits);
  const pieces = await inParallel(
    [...opened.entries()],
    ([index, file]) => fetch(file, known(groups[index]), skipped, columns, task),
    PARALLEL_FILES,
  );
  task.progress();

  // Neighbours share a reader only if they have the same columns, as it gives all its files the types of the first.
  const readers: { select: string; shape: Shape; paths: string[]; where: string }[] = [];
  for (const [index, file] of opened.entries()) {
    const select = selectList(columns.map((column) => `${sqlOf(column, file, table)} AS ${column.as}`));
    for (const where of known(pieces[index])) {
      const last = readers.at(-1);
      const isAlike = last?.shape === file.shape && last.select === select;
      if (isAlike && last.where === "" && where === "") last.paths.push(file.path);
      else readers.push({ select, shape: file.shape, paths: [file.path], where });
    }
  }
  const selects = readers.map(({ select, paths, where }) => `SELECT ${select} FROM ${readParquet(paths)}${where}`);
  return selects.join(" UNION ALL ") || noRows(request.columns.map(({ as, type }) => ({ name: as, type })));
}

function joinNeighbours(splits: readonly ParquetSplit[]): ParquetSplit[] {
  const joined: ParquetSplit[] = [];
  for (const split of splits) {
    const last = joined.at(-1);
    const goesOn = last?.file.key === split.file.key && last.end === split.start;
    if (goesOn) joined[joined.length - 1] = { ...last, end: split.end };
    else joined.push(split);
  }
  return joined;
}

/** Reading the footer also finds a file that has changed, or is not Parquet. */
async function open(split: Split, shape: Shape | undefined, task: TaskScope): Promise<Opened> {
  const { file } = split;
  const footer = await readFooter(file, task);
  if (!shape) throw new PermanentError(`${file.key} cannot be read as Parquet.`);
  const relabelled = shape.hasKeyLists && (await import("./key-lists.ts")).withKeyLists(footer);
  if (!isS3(file.key) && !relabelled) return { ...split, shape, path: file.key };
  const path = task.scratchFile();
  const copiedFrom = copyFooter(file, footer, path);
  if (relabelled) appendFileSync(path, relabelled);
  return { ...split, shape, path, copiedFrom };
}

/** Returns a `WHERE` clause for each run of row groups to read, which is empty if that is all of them. */
async function fetch(
  file: Opened,
  groups: readonly RowGroup[],
  skipped: ReadonlySet<RowGroup>,
  columns: readonly Field[],
  task: TaskScope,
): Promise<string[]> {
  const mayCut = !named(file.shape.fields, ROW_NUMBER);
  const stored = columns.flatMap((column) => findField(file.shape.fields, column) ?? []);
  const names = stored.flatMap(({ name, spellings = [] }) => [name, ...spellings]);
  const runs: [number, number][] = [];
  const holes: [number, number][] = [];
  let row = 0;
  for (const group of groups) {
    const isRead = !mayCut || (!skipped.has(group) && isIn(group, file));
    for (const { leaf, start, bytes } of group.chunks) {
      if (!isRead || !names.some((name) => isPartOf(leaf, name))) holes.push([start, start + bytes]);
      else if (file.copiedFrom === undefined) task.metrics.bytesRead += bytes;
    }
    const last = runs.at(-1);
    if (isRead && last?.[1] === row) last[1] += group.rows;
    else if (isRead) runs.push([row, row + group.rows]);
    if (isRead) task.metrics.recordsRead += group.rows;
    row += group.rows;
  }
  if (file.copiedFrom !== undefined && runs.length > 0) {
    await copyAround(file.file, holes, file.copiedFrom, file.path, task);
    task.progress();
  }
  return runs.map(([from, to]) =>
    to - from === row ? "" : ` WHERE ${ROW_NUMBER} >= ${from} AND ${ROW_NUMBER} < ${to}`,
  );
}

/** As in Spark, a row group belongs to the split that holds its middle. */
function isIn({ chunks }: RowGroup, { file, start, end }: Split): boolean {
  const bytes = chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
  const middle = Math.min(Math.floor((chunks[0]?.start ?? 0) + bytes / 2), file.size - 1);
  return middle >= start && middle < end;
}

function sqlOf(column: Field, { file, shape }: Opened, { inFolders, declared }: Shapes): string {
  const own = findField(shape.fields, column);
  if (own && shape.tooLong?.includes(own.name)) {
    const help = 'Leave it out, or read it with sc.parquet and decimals: "string", and give that RDD to db.table.';
    throw new PermanentError(
      `${file.key}: "${own.name}" has decimals of over ${MAX_DIGITS} digits, which SQL would round. ${help}`,
    );
  }
  const inFolder = own && !inFolders.includes(column.name) ? undefined : folderValue(file, column.name);
  const isOld = own?.type === "TIMESTAMP" && shape.int96?.includes(own.name);
  const stored = own && (isOld ? unwrapped(quoteName(own.name)) : quoteName(own.name));
  const cast =
    stored && inFolder === undefined
      ? exactCast(stored, own.type, column.type, declared.includes(column.name) ? "schema" : "files")
      : exactCast(quoteText(inFolder ?? ""), inFolder ? "VARCHAR" : NULL, column.type, "schema");
  const type = typeText(column.type);
  const before = quoteText(`${file.key}: "${column.name}" is `);
  const after = `, which does not fit ${type}. Give the column another type in schema.`;
  const value = `CAST(${orRefuse(cast, before, quoteText(after))} AS ${type})`;
  if (!stored || inFolder === undefined || own.type === NULL) return value;
  // The file's copy is compared in its own type, so `month=01` agrees with the number 1.
  const expected = exactCast(quoteText(inFolder ?? ""), "VARCHAR", own.type, "schema");
  const agrees = `${stored} IS NULL OR (${expected.misfit ?? "NULL"} IS NULL AND ${stored} = ${expected.value})`;
  const misfit = `CASE WHEN (${agrees}) IS NOT TRUE THEN CAST(${stored} AS VARCHAR) END`;
  return orRefuse({ value, misfit }, before, quoteText(unlikeFolder(column.name, inFolder)));
}

/** Spark's INT96 overflows past the year 285,000 to a day before the first, which DuckDB takes for unsigned. */
function unwrapped(sql: string): string {
  const micros = `epoch_us(${sql})`;
  const shift = 2n ** 64n - ((2n ** 32n * 86_400_000_000n) % 2n ** 64n);
  return `CASE WHEN ${micros} < ${-2_440_588n * 86_400_000_000n} THEN make_timestamp(CAST(${micros} + ${shift}::HUGEINT AS BIGINT)) ELSE ${sql} END`;
}
