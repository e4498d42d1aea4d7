// CSV and JSON are parsed by the readers that `sc.csv` and `sc.json` use, so a file gives a query the same rows.
import { PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { known } from "../../core/known.ts";
import type { Blobs } from "../../core/ports.ts";
import { preview } from "../../core/preview.ts";
import { emptyMetrics } from "../../core/protocol/tasks.ts";
import type { Steps, TaskScope } from "../../core/runtime.ts";
import { fromJson } from "../columns/json.ts";
import { isRow, type Row } from "../columns/rows.ts";
import { readLayout } from "../formats/csv/csv-layout.ts";
import { csvParser } from "../formats/csv/csv-parser.ts";
import type { CsvOptions, InputPath, JsonlOptions } from "../formats/options.ts";
import { readLines } from "../formats/read-lines.ts";
import { type RecordFormat, type Split, totalBytes, wholeFile } from "../formats/splits.ts";
import { partitionValues } from "../hive-partitions.ts";
import type { InputFile } from "../paths.ts";
import type { OpenTable } from "../tables/contract.ts";
import { csvFormat } from "../tables/folder/sources/csv-source.ts";
import { jsonFormat, jsonlFormat } from "../tables/folder/sources/json-sources.ts";
import { DuckDb } from "./duckdb.ts";
import { type Guess, settle, type TextFormat, typeOf, widen } from "./guess-types.ts";
import type { TableOptions } from "./parquet-table.ts";
import { RowsFile } from "./rows-file.ts";
import { parseSchema, withChoices } from "./schema.ts";
import { nullRow } from "./sql-text.ts";
import {
  folderColumns,
  groupByFolder,
  listTable,
  type Queries,
  type QuerySource,
  type ScanRequest,
  type Schema,
} from "./table-source.ts";

interface Skipping {
  /** What a malformed record does: fail the query (the default), or be left out and counted. */
  readonly onInvalid?: "fail" | "skip";
}

export interface CsvTableOptions extends Omit<CsvOptions, "schema" | "onInvalid">, TableOptions, Skipping {}
export interface JsonTableOptions extends Omit<JsonlOptions, "schema" | "onInvalid">, TableOptions, Skipping {}

const SAMPLED_FILES = 100;
const SAMPLED_ROWS = 50_000;
const BYTES_PER_ROW = 100;

/** By each column's name in lower case. */
type Guesses = Map<string, { readonly name: string; readonly guess: Guess }>;

/** What a scan's tasks must know of the table. */
interface Reading {
  readonly isLines: boolean;
  /** The columns whose types are guesses, by their names in lower case. */
  readonly guessed: ReadonlyMap<string, Guess>;
  readonly wantsAll: boolean;
}

export function textTable(format: TextFormat, path: InputPath, given: CsvTableOptions): QuerySource<Split, Reading> {
  const { schema, decimals: _, ...options } = given;
  return {
    open: (steps) => open(steps, format, path, options, schema),
    async read(splits, { request, task }, reading) {
      const file = new RowsFile(request.columns, task);
      const valuesOf = valueReader(format, request, reading, task);
      for await (const batch of formatOf(format, reading.isLines, options).read(splits, task)) {
        file.append(batch.map(valuesOf), (row, at) => row[at]);
      }
      return file.query;
    },
  };
}

async function open(
  steps: Steps,
  format: TextFormat,
  path: InputPath,
  options: CsvOptions,
  schema: Schema | undefined,
): Promise<OpenTable<Queries, Split, Reading>> {
  const { files, batch, examples } = await listTable(steps, path, options);
  const { guesses, overridden, found, declared } = await steps.step(
    "sample input",
    [format, options, schema],
    async (io) => {
      const sampled = await sample(format, examples, options, io.files);
      const columns = [...sampled.guesses.values()].map(({ name, guess }) => ({ name, type: typeOf(guess) }));
      return DuckDb.use(async (db) => ({
        ...sampled,
        found: columns.length > 0 ? await db.describe(nullRow(columns)) : [],
        declared: await parseSchema(db, schema),
      }));
    },
  );
  const columns = withChoices(found, declared, options.columns);
  const inFolders = folderColumns(examples).filter((name) => !overridden.has(name));
  const { folders, filesIn } = groupByFolder(files, inFolders);
  const isDeclared = (key: string): boolean => declared.some(({ name }) => name.toLowerCase() === key);
  const guessed = new Map([...guesses].flatMap(([key, { guess }]) => (isDeclared(key) ? [] : [[key, guess] as const])));

  return {
    batch,
    describe: async () => ({ columns, rows: totalBytes(files) / BYTES_PER_ROW, distinct: {}, folders }),
    async scan(steps, request) {
      const kept = filesIn(request.folders);
      const isLines = kept.every(isNamedAsLines);
      // A query that reads every column would otherwise lose one that the sample missed.
      const wantsAll = !options.columns && request.columns.length === columns.length;
      const partitions = await formatOf(format, isLines, options).cut(steps, kept);
      return { partitions, common: { isLines, guessed, wantsAll }, bytes: totalBytes(kept), files: kept };
    },
  };
}

function formatOf(format: TextFormat, isLines: boolean, options: CsvOptions): RecordFormat<unknown> {
  return (format === "csv" ? csvFormat : isLines ? jsonlFormat : jsonFormat)(options);
}

/** Only a file whose name says that it is JSON Lines is cut. */
function isNamedAsLines({ key }: InputFile): boolean {
  return /\.(jsonl|ndjson)(\.\w+)?$/i.test(key);
}

function asRow(record: unknown): Row {
  return isRow(record) ? record : { value: record };
}

/** Gives a record's values in the order of the request's columns, and refuses those that their types do not hold. */
function valueReader(
  format: TextFormat,
  { columns }: ScanRequest,
  { guessed, wantsAll }: Reading,
  task: TaskScope,
): (record: unknown) => unknown[] {
  const keys = columns.map(({ name }) => name.toLowerCase());
  const guesses = keys.map((key) => guessed.get(key));
  // In CSV, a list, a struct or a document is JSON in a field, which is how it is saved.
  const holdsJson = columns.map(({ type }) => format === "csv" && /^(JSON|STRUCT|MAP)\b|\]$/.test(type));
  const places = new Map<string, number>();
  const refusal = (problem: string): Error => new PermanentError(`${task.inputFile}: ${problem}`);
  return (record) => {
    const row = asRow(record);
    const values = new Array<unknown>(keys.length);
    for (const name in row) {
      const value = row[name];
      if (value === null || (value === "" && format === "csv")) continue;
      const place = places.get(name) ?? known(places.set(name, keys.indexOf(name.toLowerCase())).get(name));
      if (place === -1 && wantsAll) {
        throw refusal(`"${name}" was not in the rows that were sampled. Name it in schema, or set columns.`);
      }
      const guess = guesses[place];
      if (guess !== undefined && widen(guess, value, format) !== guess) {
        const type = `${typeOf(guess)}, which was guessed from a sample`;
        throw refusal(`"${name}" is ${preview(value)}, and does not fit ${type}. Give its type in schema.`);
      }
      try {
        if (place !== -1) values[place] = holdsJson[place] ? fromJson(String(value)) : value;
      } catch {
        throw refusal(`"${name}" is ${preview(value)}, which is not JSON, as its type in schema needs.`);
      }
    }
    return values;
  };
}

/** `overridden` are the folders' columns that some file has values of its own for. */
async function sample(
  format: TextFormat,
  files: readonly InputFile[],
  options: CsvOptions,
  blobs: Blobs,
): Promise<{ guesses: Guesses; overridden: Set<string> }> {
  const count = Math.min(files.length, SAMPLED_FILES);
  const chosen = Array.from({ length: count }, (_, at) =>
    known(files[Math.round((at * (files.length - 1)) / (count - 1 || 1))]),
  );
  const heads = await inParallel(chosen, (file) => headOf(format, file, options, blobs, SAMPLED_ROWS / count), 8);
  const guesses: Guesses = new Map();
  const overridden = new Set<string>();
  for (const [index, { rows }] of heads.entries()) {
    const inFolders = partitionValues(known(chosen[index]));
    for (const row of rows) {
      for (const [name, value] of Object.entries(row)) {
        const isEmptyText = value === "" && format === "json";
        if (inFolders.has(name) && (isEmptyText || (inFolders.get(name) ?? "") !== (value ?? ""))) overridden.add(name);
        const before = guesses.get(name.toLowerCase()) ?? { name, guess: null };
        // A folder's value is text, as it is for Parquet.
        const guess = widen(
          before.guess,
          inFolders.has(name) && value === inFolders.get(name) ? "text" : value,
          format,
        );
        guesses.set(name.toLowerCase(), { ...before, guess });
      }
    }
  }
  const error = heads.find((head) => head.error)?.error;
  if (error && heads.every((head) => head.error) && options.onCorruptFile !== "skip") throw error;
  for (const name of options.columns ? [] : folderColumns(files)) {
    if (!guesses.has(name.toLowerCase())) guesses.set(name.toLowerCase(), { name, guess: "VARCHAR" });
  }
  for (const [key, { name, guess }] of guesses) guesses.set(key, { name, guess: settle(guess, format) });
  return { guesses, overridden };
}

/** A file's first rows. What is wrong with it is for the task that reads it to say, if one does. */
async function headOf(
  format: TextFormat,
  file: InputFile,
  given: CsvOptions,
  files: Blobs,
  most: number,
): Promise<{ rows: Row[]; error?: Error }> {
  const options = { ...given, onCorruptFile: "fail" } as const;
  // All of a task that a reader uses.
  const task = { files, metrics: emptyMetrics(), memory: 2 ** 30, progress() {}, warn() {} } as unknown as TaskScope;
  let top: readonly string[] | undefined;
  const batches =
    format === "json"
      ? formatOf(format, isNamedAsLines(file), options).read([wholeFile(file)], task)
      : readLines([wholeFile(file)], options, task, (scope) => {
          const parser = csvParser(options, scope);
          return {
            ...parser,
            parse(block) {
              top ??= block.lines;
              return parser.parse(block);
            },
          };
        });
  const rows: Row[] = [];
  try {
    for await (const batch of batches) {
      for (const record of batch) if (rows.push(asRow(record)) >= most) return { rows };
    }
    // A header with nothing below it still names the columns.
    const names = rows.length === 0 && top ? (options.columns ?? readLayout(top, file.key, options)?.names) : undefined;
    return { rows: names ? [Object.fromEntries(names.filter(Boolean).map((name) => [name, null]))] : rows };
  } catch (error) {
    if (error instanceof PermanentError) return { rows, error };
    throw error;
  }
}
