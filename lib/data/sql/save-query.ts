// DuckDB writes each task's files, and they are published as any other save's are.
import { closest } from "fastest-levenshtein";
import { FlintworkError, PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { known } from "../../core/known.ts";
import type { BlobInfo } from "../../core/ports.ts";
import type { ActionSteps, TaskScope } from "../../core/runtime.ts";
import { FolderNamer } from "../hive-partitions.ts";
import type { StagedFile } from "../tables/folder/publishing/destination.ts";
import { type SaveResult, saveFiles } from "../tables/folder/publishing/save-files.ts";
import { headerOf, inOrderOf } from "../tables/folder/sinks/csv-files.ts";
import { TableColumns } from "../tables/folder/sinks/table-columns.ts";
import { savedTypeOf } from "./carriers.ts";
import { type CopiedFile, copyTo } from "./copy-to.ts";
import type { DuckDb } from "./duckdb.ts";
import { type Guesses, joinedItems, RESPELT, sqlColumnsOf, writtenType } from "./join-table.ts";
import type { Output } from "./outputs.ts";
import { type Column, quoteName } from "./sql-text.ts";
import { digitsOf, type Field, mapLeaves, NULL, named, parseType, type SqlType, typeText } from "./sql-types.ts";
import { sampleText } from "./text-sample.ts";

export type WriteFiles = (db: DuckDb, query: string, task: TaskScope) => Promise<StagedFile[]>;

const MAX_FOLDERS = 20_000;
const PARALLEL_UPLOADS = 16;
const NUMBER_OR_BOOLEAN = /^(BOOLEAN|U?\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*)$/;

/** A query that is ready to be saved. */
export interface SavedQuery extends Guesses {
  readonly columns: readonly Column[];
  runJob(write: WriteFiles): Promise<StagedFile[]>;
  /** The same query, with such text parsed by a table's types. */
  joining(table: readonly Column[]): Promise<SavedQuery>;
}

export async function saveQuery(steps: ActionSteps, output: Output, given: SavedQuery): Promise<SaveResult> {
  const { path, mode, csv } = output;
  const foldersOf = ({ columns }: SavedQuery): Column[] =>
    [mode.partitionBy ?? []].flat().map((name) => columnNamed(name, columns));
  // A folder's name is text, in which 3.10 is not 3.1.
  const fractions = foldersOf(given).filter(({ type }) => given.hasGuesses && /^(DOUBLE|DECIMAL)/.test(type));
  const asText = fractions.map(({ name }) => ({ name, type: "VARCHAR" }));
  const joining = (table: readonly Column[]): Promise<SavedQuery> => given.joining([...asText, ...table]);
  const query = asText.length > 0 ? await joining([]) : given;
  const inFolders = foldersOf(query);
  const nested = inFolders.find(({ type }) => /^(STRUCT|MAP|BLOB|UNION)|\]$/.test(type));
  if (nested) throw new FlintworkError(`partitionBy: ${nested.name} must be text, a number, a boolean or a date`);
  const names = (output.columns ?? query.columns.map(({ name }) => name)).filter(
    (name) => !inFolders.includes(columnNamed(name, query.columns)),
  );
  if (names.length === 0) throw new FlintworkError("A save needs at least one column that is not in partitionBy");
  const storedBy = ({ columns }: SavedQuery, order = names): Column[] =>
    order.map((name) => columnNamed(name, columns));
  const write = ({ runJob }: SavedQuery, items: readonly string[], staging: string): Promise<StagedFile[]> =>
    runJob((db, sql, task) => writeFiles(db, sql, { output, items, inFolders, staging }, task));

  if (output.extension !== ".parquet") {
    return saveFiles(steps, path, mode, {
      async stage(staging, kept) {
        const order = inOrderOf(csv ? await headerOf(steps, kept, csv) : [], names);
        const mayBeRespelt = query.hasGuesses && storedBy(query).some(({ type }) => RESPELT.test(type));
        const beside = mayBeRespelt && kept.length > 0 ? await textColumnsOf(steps, kept, output, query.columns) : [];
        const parsed = beside.length > 0 ? await joining(beside) : query;
        return write(parsed, output.itemsOf(storedBy(parsed, order)), staging);
      },
    });
  }

  const table = new TableColumns(steps, path, mode, true);
  async function writeBeside(staging: string): Promise<StagedFile[]> {
    const beside = sqlColumnsOf(table.meant).filter(({ name }) => !named(inFolders, name));
    if (beside.length === 0) return write(query, output.itemsOf(storedBy(query)), staging);
    const parsed = query.hasGuesses ? await joining(beside) : query;
    for (const { name, type } of storedBy(parsed)) {
      const before = named(beside, name)?.type;
      if (!before || (before === NULL && savedTypeOf(type) !== "VARCHAR")) table.warnOfNew(name);
    }
    return write(parsed, joinedItems(beside, storedBy(parsed), parsed), staging);
  }
  const differs = ({ name, type }: Column): boolean => {
    const own = parseType(named(query.columns, name)?.type ?? type);
    return typeText(writtenType(parseType(type), own)) !== typeText(writtenType(NULL, own));
  };
  return saveFiles(steps, path, mode, {
    async stage(staging) {
      await table.beforeWriting();
      const files = await writeBeside(staging);
      await table.afterWriting(files);
      return mode.overwrite && sqlColumnsOf(table.meant).some(differs) ? writeBeside(staging) : files;
    },
    check: table.check,
  });
}

/** The columns that hold text in the CSV or JSON Lines that a save appends to. An object stays an object there. */
function textColumnsOf(
  steps: ActionSteps,
  kept: readonly BlobInfo[],
  { csv }: Output,
  own: readonly Column[],
): Promise<Column[]> {
  const isSimple = (type: SqlType | undefined): boolean => typeof type === "string" && type !== "JSON";
  const textOnly = ({ name, type }: Field): SqlType =>
    mapLeaves(
      type,
      (leaf, mine) => (leaf === "VARCHAR" && isSimple(mine) ? leaf : NULL),
      parseType(named(own, name)?.type ?? NULL),
    );
  return steps.step("read table types", [], async ({ files }) => {
    const inputs = kept.map((file) => ({ ...file, rootLength: file.key.length }));
    const options = { onCorruptFile: "skip", ...(csv?.delimiter && { delimiter: csv.delimiter }) } as const;
    const { fields } = await sampleText(csv ? "csv" : "json", inputs, options, [], files);
    return fields
      .map((field) => ({ name: field.name, type: typeText(textOnly(field)) }))
      .filter(({ type }) => type.includes("VARCHAR"));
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
  const timestamps = inFolders.filter(({ type }) => type.startsWith("TIMESTAMP")).map(({ name }) => name);
  const inFolder = new Map<string, number>();
  const staged = files.map(({ key: folder = "", path, rows, size }, index) => {
    const earlier = inFolder.get(folder) ?? 0;
    inFolder.set(folder, earlier + 1);
    const part = [partitionId, ...(earlier > 0 ? [earlier] : [])].map((number) => String(number).padStart(5, "0"));
    const name = `${folder}part-${part.join("_")}${output.extension}`;
    task.metrics.recordsWritten += rows;
    task.metrics.bytesWritten += size;
    return { path, file: { key: `${staging}${task.taskId}-${index}`, name, size, rows, typedColumns, timestamps } };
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
  let partBy = "folder";
  while (items.join().toLowerCase().includes(partBy)) partBy += "_x";
  const keys = inFolders.map((_, at) => `${partBy}_${at}`);
  const keyItems = inFolders.map((column, at) => `${folderKey(column)} AS ${keys[at]}`);
  await db.run(`CREATE TEMP TABLE saved AS SELECT ${[...items, ...keyItems].join(", ")} FROM (${query})`);
  const texts = `[${keys.map((key) => `${key}::VARCHAR`)}]`;
  const [quick, sure] = [`hash(${keys})`, `md5(to_json(${texts}))`];
  const distinct = `SELECT ${keys} FROM saved GROUP BY ALL LIMIT ${MAX_FOLDERS + 1}`;
  const found = await db.rows<[string, string, (string | null)[]]>(
    `SELECT ${quick}::VARCHAR, ${sure}, ${texts} FROM (${distinct})`,
  );
  if (found.length > MAX_FOLDERS) {
    throw new PermanentError(
      `partitionBy would make one task write over ${MAX_FOLDERS} files. Partition by a column with fewer values.`,
    );
  }
  const names = inFolders.map(({ name }) => name);
  const namer = new FolderNamer(names, () => "instant");
  const rowOf = (values: readonly (string | null)[]): object =>
    Object.fromEntries(inFolders.map(({ name, type }, at) => [name, respelt(values[at], type)]));
  const isQuick = new Set(found.map(([key]) => key)).size === found.length;
  const folders = new Map(found.map(([key, other, values]) => [isQuick ? key : other, namer.folderOf(rowOf(values))]));
  const rows = `SELECT * EXCLUDE (${keys}), ${isQuick ? quick : sure} AS ${partBy} FROM saved`;
  const files = await copyTo(db, rows, task.scratchFile(), { ...output, partBy, parts: [...folders.keys()] });
  return files.map((file) => ({ ...file, key: known(folders.get(known(file.key))) }));
}

/** Text, but for the types whose equal values are always spelt alike, which are quicker to group as they are. */
function folderKey({ name, type }: Column): string {
  if (type === "DATE" || digitsOf(type)) return quoteName(name);
  return `${quoteName(name)}${type === "TIMESTAMP WITH TIME ZONE" ? "::TIMESTAMP" : ""}::VARCHAR`;
}

/** As JavaScript spells the same value, where the two differ. */
function respelt(text: string | null | undefined, type: string): string | null {
  if (text === null || text === undefined) return null;
  if (type === "DOUBLE" || type === "FLOAT") return /\d/.test(text) ? String(Number(text)) : text;
  const [, day, time, fraction = "0"] =
    (type.startsWith("TIMESTAMP") && /^(\S+) ([\d:]+)(?:\.(\d+))?$/.exec(text)) || [];
  return day ? `${day}T${time}.${fraction.padEnd(3 * Math.ceil(fraction.length / 3), "0")}Z` : text;
}
