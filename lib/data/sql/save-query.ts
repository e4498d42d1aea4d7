// DuckDB writes each task's files, and they are published as any other save's are.
import { closest } from "fastest-levenshtein";
import { FlintworkError, PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { known } from "../../core/known.ts";
import type { BlobInfo } from "../../core/ports.ts";
import type { ActionSteps, Steps, TaskScope } from "../../core/runtime.ts";
import { FolderNamer } from "../hive-partitions.ts";
import type { StagedFile } from "../tables/folder/publishing/destination.ts";
import { type SaveResult, saveFiles } from "../tables/folder/publishing/save-files.ts";
import { savedTypeOf } from "./carriers.ts";
import { type CopiedFile, copyTo } from "./copy-to.ts";
import type { DuckDb } from "./duckdb.ts";
import type { Output } from "./outputs.ts";
import { readFooters } from "./parquet-footers.ts";
import { type Column, quoteName, quoteText } from "./sql-text.ts";

export type WriteFiles = (db: DuckDb, query: string, task: TaskScope) => Promise<StagedFile[]>;

const MAX_FOLDERS = 20_000;
const PARALLEL_UPLOADS = 16;
const NUMBER_OR_BOOLEAN = /^(BOOLEAN|U?\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*)$/;

/** The column that parts the rows into folders. */
const FOLDER = "flintwork_folder";

export function saveQuery(
  steps: ActionSteps,
  output: Output,
  columns: readonly Column[],
  runJob: (write: WriteFiles) => Promise<StagedFile[]>,
): Promise<SaveResult> {
  const inFolders = [output.mode.partitionBy ?? []].flat().map((name) => columnNamed(name, columns));
  const nested = inFolders.find(({ type }) => /^(STRUCT|MAP|BLOB|UNION)|\]$/.test(type));
  if (nested) throw new FlintworkError(`partitionBy: ${nested.name} must be text, a number, a boolean or a date`);
  const stored = (output.columns?.map((name) => columnNamed(name, columns)) ?? columns).filter(
    (each) => !inFolders.includes(each),
  );
  if (stored.length === 0) throw new FlintworkError("A save needs at least one column that is not in partitionBy");

  return saveFiles(steps, output.path, output.mode, {
    async stage(staging, kept) {
      const existing = output.extension === ".parquet" ? await columnsIn(steps, kept) : [];
      const items = stored.map((column) => {
        const own = existing.find(({ name }) => name.toLowerCase() === column.name.toLowerCase());
        return own
          ? `${converted(column, own.type)} AS ${quoteName(own.name)}`
          : `${output.sqlOf(column)} AS ${quoteName(column.name)}`;
      });
      return runJob((db, query, task) => writeFiles(db, query, { output, items, inFolders, staging }, task));
    },
  });
}

function columnNamed(name: string, columns: readonly Column[]): Column {
  const column = columns.find((each) => each.name === name);
  if (column) return column;
  throw new FlintworkError(
    `The table has no column "${name}". Did you mean "${closest(
      name,
      columns.map((each) => each.name),
    )}"?`,
  );
}

async function columnsIn(steps: Steps, files: readonly BlobInfo[]): Promise<Column[]> {
  return (
    await readFooters(
      steps,
      files.filter(({ key }) => key.endsWith(".parquet")),
    )
  ).shapes.flat();
}

/** An append takes the types of the files that are there, if they hold its values. */
function converted({ name, type }: Column, to: string): string {
  const value = quoteName(name);
  if (savedTypeOf(type) === to || type === '"NULL"') return `CAST(${value} AS ${to})`;
  const fits = `TRY_CAST(TRY_CAST(${value} AS ${to}) AS ${type}) IS NOT DISTINCT FROM ${value}`;
  const refusal = `${quoteText(`"${name}" is `)} || ${value}::VARCHAR || ${quoteText(`, which does not fit ${to}, its type in the files that are appended to`)}`;
  return `CASE WHEN ${fits} THEN TRY_CAST(${value} AS ${to}) ELSE error(${refusal}) END`;
}

interface Writing {
  readonly output: Output;
  readonly items: readonly string[];
  readonly inFolders: readonly Column[];
  readonly staging: string;
}

async function writeFiles(db: DuckDb, query: string, writing: Writing, task: TaskScope): Promise<StagedFile[]> {
  const { output, items, inFolders, staging } = writing;
  const { partitionId } = task.context;
  const written =
    inFolders.length > 0
      ? await writeFolders(db, query, writing, task)
      : await copyTo(db, `SELECT ${items.join(", ")} FROM (${query})`, task.scratchFile(), output);
  // An output without rows still says what its columns are.
  const files = written.filter(({ rows }) => rows > 0 || partitionId === 0);
  const typedColumns = inFolders.filter(({ type }) => NUMBER_OR_BOOLEAN.test(type)).map(({ name }) => name);
  const inFolder = new Map<string, number>();
  const staged = files.map(({ key: folder = "", path, rows, size }, index) => {
    const earlier = inFolder.get(folder) ?? 0;
    inFolder.set(folder, earlier + 1);
    const part = [partitionId, ...(earlier > 0 ? [earlier] : [])].map((number) => String(number).padStart(5, "0"));
    const name = `${folder}part-${part.join("_")}${output.extension}`;
    task.metrics.recordsWritten += rows;
    task.metrics.bytesWritten += size;
    return { path, file: { key: `${staging}${task.taskId}-${index}`, name, size, rows, typedColumns } };
  });
  await inParallel(staged, ({ path, file }) => task.files.upload(file.key, path), PARALLEL_UPLOADS);
  return staged.map(({ file }) => file);
}

/** DuckDB parts the rows by a hash of their folder's values, and Flintwork names the folders, as it does for an RDD. */
async function writeFolders(
  db: DuckDb,
  query: string,
  { output, items, inFolders }: Writing,
  task: TaskScope,
): Promise<CopiedFile[]> {
  const texts = `[${inFolders.map(folderText).join(", ")}]`;
  await db.run(`CREATE TEMP TABLE saved AS SELECT ${items.join(", ")}, ${texts} AS ${FOLDER} FROM (${query})`);
  const hash = `md5(to_json(${FOLDER}))`;
  const distinct = `SELECT ${FOLDER} FROM saved GROUP BY ALL LIMIT ${MAX_FOLDERS + 1}`;
  const found = await db.rows<[string, (string | null)[]]>(`SELECT ${hash}, ${FOLDER} FROM (${distinct})`);
  if (found.length > MAX_FOLDERS) {
    throw new PermanentError(
      `partitionBy would make one task write over ${MAX_FOLDERS} files. Partition by a column with fewer values.`,
    );
  }
  const names = inFolders.map(({ name }) => name);
  const namer = new FolderNamer(names, () => "instant");
  const rowOf = (values: readonly (string | null)[]): object =>
    Object.fromEntries(inFolders.map(({ name, type }, at) => [name, respelt(values[at], type)]));
  const folders = new Map(found.map(([key, values]) => [key, namer.folderOf(rowOf(values))]));
  const files = await copyTo(db, `SELECT * REPLACE (${hash} AS ${FOLDER}) FROM saved`, task.scratchFile(), {
    ...output,
    partBy: FOLDER,
  });
  return files.map((file) => ({ ...file, key: known(folders.get(known(file.key))) }));
}

function folderText({ name, type }: Column): string {
  return `${quoteName(name)}${type === "TIMESTAMP WITH TIME ZONE" ? "::TIMESTAMP" : ""}::VARCHAR`;
}

/** As JavaScript spells the same value, where the two differ. */
function respelt(text: string | null | undefined, type: string): string | null {
  if (text === null || text === undefined) return null;
  if (type === "DOUBLE" || type === "FLOAT") return text.replace(/\.0$/, "");
  const [, day, time, fraction = "0"] =
    (type.startsWith("TIMESTAMP") && /^(\S+) ([\d:]+)(?:\.(\d+))?$/.exec(text)) || [];
  return day ? `${day}T${time}.${fraction.padEnd(3 * Math.ceil(fraction.length / 3), "0")}Z` : text;
}
