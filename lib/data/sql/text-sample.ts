// What the driver learns from the first rows of some of a table's CSV or JSON files.
import { PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import type { Blobs } from "../../core/ports.ts";
import { preview } from "../../core/preview.ts";
import { emptyMetrics } from "../../core/protocol/tasks.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { fromJsonAsWritten, writtenKeysOf } from "../columns/json.ts";
import { readLayout } from "../formats/csv/csv-layout.ts";
import { csvParser } from "../formats/csv/csv-parser.ts";
import { isUnreadable } from "../formats/file-bytes.ts";
import type { CsvOptions } from "../formats/options.ts";
import { readLines } from "../formats/read-lines.ts";
import { spread, wholeFile } from "../formats/splits.ts";
import type { InputFile } from "../paths.ts";
import { keptBySchema, RECORDS_PER_CHECK } from "./declared-check.ts";
import { DuckDb } from "./duckdb.ts";
import { guessFields, Seen, type TextFormat, UNSEEN } from "./guess-types.ts";
import type { Column } from "./sql-text.ts";
import { type Field, NULL, parseType } from "./sql-types.ts";
import { declaredScan, originOf } from "./text-origin.ts";
import { formatOf, rowOf } from "./text-records.ts";

const SAMPLED_FILES = 100;
const SAMPLED_ROWS = 50_000;

export interface Sample {
  /** The files' own columns, with their guessed types. */
  readonly fields: Field[];
  /** For a column of text, why it is one. */
  readonly notes: Map<string, string>;
}

interface Head {
  readonly file: InputFile;
  readonly seen: Seen;
  readonly isWhole?: boolean;
  readonly error?: Error;
}

/** `declared` are the columns in `schema`, two of which may tell apart what differs only in letter case. */
export async function sampleText(
  format: TextFormat,
  files: readonly InputFile[],
  options: CsvOptions,
  declared: readonly Column[],
  blobs: Blobs,
): Promise<Sample> {
  const chosen = spread(files, SAMPLED_FILES);
  const judge = options.onInvalid === "skip" && declared.length > 0 ? judgeBy(declared, format, options) : undefined;
  const most = SAMPLED_ROWS / chosen.length;
  const all = await inParallel(chosen, (file) => headOf(format, file, options, blobs, most, judge), 8);
  const sound = all.filter(({ error }) => !error);
  const skips = options.onCorruptFile === "skip";
  if (all[0]?.error && sound.length === 0 && !skips) throw all[0].error;
  const heads = skips && sound.length > 0 ? sound : all;
  const twins = new Seen();
  for (const { name } of declared) {
    if (declared.some(({ name: other }) => other !== name && other.toLowerCase() === name.toLowerCase()))
      twins.field(name);
  }
  const isWhole = chosen.length === files.length && all.every((head) => head.isWhole);
  const fields = guessFields([...heads.map(({ seen }) => seen), twins], isWhole ? NULL : UNSEEN);
  const help = format === "csv" ? " If that stands for a missing value, name it in nullValues." : "";
  const notes = fields.flatMap(({ name, type, spellings = [] }): [string, string][] => {
    if (type === UNSEEN) return [[name, "it is null in all the rows that were sampled. Give its type in schema."]];
    for (const { file, seen } of type === "VARCHAR" ? heads : []) {
      const [text] = spellings.flatMap((spelling) => seen.fields.get(spelling)?.text ?? []);
      if (text !== undefined) return [[name, `${file.key} has ${preview(text)} in it.${help}`]];
    }
    return [];
  });
  return { fields, notes: new Map(notes) };
}

/** Gives those of a file's records that a scan would keep. */
type Judge = (records: readonly unknown[], file: InputFile) => Promise<unknown[]>;

function judgeBy(columns: readonly Column[], format: TextFormat, options: CsvOptions): Judge {
  const fields = columns.map(({ name, type }) => ({ name, type: parseType(type) }));
  const declared = columns.map(({ name }) => name);
  const scan = declaredScan({ format, options, fields, declared, inFolders: [] });
  return async (records, file) => {
    const kept = await DuckDb.use((db) => keptBySchema(db, records, scan.columns, originOf(wholeFile(file), scan)));
    return kept.map((index) => records[index]);
  };
}

/** Ignores errors in the file. The task that reads it will report them, if any task does. */
async function headOf(
  format: TextFormat,
  file: InputFile,
  given: CsvOptions,
  files: Blobs,
  most: number,
  judge: Judge | undefined,
): Promise<Head> {
  const options = { ...given, onCorruptFile: "fail", ownFieldsOnly: true } as const;
  // All of a task that a reader uses.
  const task = { files, metrics: emptyMetrics(), memory: 2 ** 30, progress() {}, warn() {} } as unknown as TaskScope;
  const top: (readonly string[])[] = [];
  let rows = 0;
  const jsonKeys = new Map<unknown, readonly string[]>();
  function parseJson(text: string): unknown {
    const [record, keys] = [fromJsonAsWritten(text), writtenKeysOf(text)];
    if (keys.length > 0) jsonKeys.set(record, keys);
    return record;
  }
  const batches =
    format === "json"
      ? formatOf(format, options, parseJson).read([wholeFile(file)], task)
      : readLines([wholeFile(file)], options, task, (scope) => {
          const parser = csvParser(options, scope);
          return {
            ...parser,
            parse(block) {
              if (rows === 0) top.push(block.lines);
              return parser.parse(block);
            },
          };
        });
  const seen = new Seen();
  const unjudged: unknown[] = [];
  async function see(): Promise<Head> {
    const records = unjudged.splice(0);
    for (const record of judge && records.length > 0 ? await judge(records, file) : records) {
      for (const name of jsonKeys.get(record) ?? []) seen.field(name);
      seen.addFields(rowOf(record, format), format);
    }
    return { file, seen };
  }

  /** In the file's order. A record has its keys in another, if some are whole numbers. */
  const names = (): readonly string[] =>
    top.length > 0 ? (options.columns ?? readLayout(top.flat(), file.key, options)?.names ?? []) : [];

  try {
    for await (const batch of batches) {
      for (const record of batch) {
        if (rows++ >= most) return await see();
        // A header names the columns even if every row is left out.
        if (rows === 1) for (const name of names()) if (Object.hasOwn(record as object, name)) seen.field(name);
        unjudged.push(record);
      }
      if (!judge || unjudged.length >= RECORDS_PER_CHECK) await see();
    }
    // So does a header with nothing below it.
    for (const name of rows === 0 ? names() : []) if (name) seen.field(name);
    return { ...(await see()), isWhole: true };
  } catch (error) {
    if (!(error instanceof PermanentError || isUnreadable(error))) throw error;
    return { ...(await see()), error: error as Error };
  }
}
