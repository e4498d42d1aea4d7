// A task's part of a Parquet scan: only the row groups that may hold its rows, and only the columns that it reads.
import { PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { known } from "../../core/known.ts";
import type { TaskScope } from "../../core/runtime.ts";
import type { Split } from "../formats/splits.ts";
import type { InputFile } from "../paths.ts";
import { isS3 } from "../paths.ts";
import { isPartOf, readParquet } from "./parquet-footers.ts";
import { type RowGroup, rowGroupsOf, ruledOut } from "./row-groups.ts";
import { copyAround, copyFooter, readFooter } from "./sparse-file.ts";
import { type Column, noRows, quoteName, quoteText, selectList } from "./sql-text.ts";
import { folderValue, type QueryScope, type ScanRequest } from "./table-source.ts";

/** DuckDB's name for a row's place in its file. A file with a column of that name is read whole. */
export const ROW_NUMBER = "file_row_number";

const PARALLEL_FILES = 8;

/** The different sets of columns that a table's files have. */
export type Shapes = readonly (readonly Column[])[];

export interface ParquetSplit extends Split {
  /** Its file's index in `Shapes`, or -1 if that is not Parquet. */
  readonly shape: number;
}

interface Opened extends Split {
  readonly path: string;
  readonly shape: readonly Column[];
  /** Where the bytes of the local copy begin, if it is one. */
  readonly copiedFrom?: number;
}

export async function loadSplits(
  splits: readonly ParquetSplit[],
  { request, db, task }: QueryScope,
  shapes: Shapes,
): Promise<string> {
  const opened = await inParallel(joinNeighbours(splits), (split) => open(split, shapes[split.shape], task));
  const groups = await rowGroupsOf(db, opened);
  // Statistics are text in the file's own type, so they count only where that is the table's.
  const limits = request.limits.filter(({ name, type }) =>
    opened.every(({ shape }) => shape.some((column) => column.name === name && column.type === type)),
  );
  const skipped = await ruledOut(db, groups.flat(), limits);
  const pieces = await inParallel(
    [...opened.entries()],
    ([index, file]) => fetch(file, known(groups[index]), skipped, request, task),
    PARALLEL_FILES,
  );

  // Neighbours share a reader only if they have the same columns, as it gives all its files the types of the first.
  const readers: { select: string; shape: readonly Column[]; paths: string[]; where: string }[] = [];
  for (const [index, file] of opened.entries()) {
    const select = selectList(request.columns.map((column) => `${sqlOf(column, file)} AS ${column.as}`));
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
async function open(split: Split, shape: readonly Column[] | undefined, task: TaskScope): Promise<Opened> {
  const { file } = split;
  const footer = await readFooter(file, task);
  if (!shape) throw new PermanentError(`${file.key} cannot be read as Parquet.`);
  if (!isS3(file.key)) return { ...split, shape, path: file.key };
  const path = task.scratchFile();
  return { ...split, shape, path, copiedFrom: copyFooter(file, footer, path) };
}

/** Returns a `WHERE` clause for each run of row groups to read, which is empty if that is all of them. */
async function fetch(
  file: Opened,
  groups: readonly RowGroup[],
  skipped: ReadonlySet<RowGroup>,
  request: ScanRequest,
  task: TaskScope,
): Promise<string[]> {
  const mayCut = !storedAs(ROW_NUMBER, file);
  const names = request.columns.flatMap(({ name }) => storedAs(name, file)?.name ?? []);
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
  if (file.copiedFrom !== undefined && runs.length > 0)
    await copyAround(file.file, holes, file.copiedFrom, file.path, task);
  task.progress();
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

function storedAs(name: string, { shape }: Opened): Column | undefined {
  return shape.find((column) => column.name.toLowerCase() === name.toLowerCase());
}

function sqlOf({ name, type }: Column, opened: Opened): string {
  const stored = storedAs(name, opened);
  if (stored?.type === type) return quoteName(stored.name);
  return `CAST(${stored ? quoteName(stored.name) : inFolder(name, opened.file)} AS ${type})`;
}

function inFolder(name: string, file: InputFile): string {
  const value = folderValue(file, name);
  return value === null ? "NULL" : quoteText(value);
}
