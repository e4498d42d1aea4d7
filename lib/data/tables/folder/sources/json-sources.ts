import { checkOptions } from "../../../../core/checks.ts";
import { CorruptFileError, messageOf, PermanentError } from "../../../../core/errors.ts";
import type { TaskScope } from "../../../../core/runtime.ts";
import { fromJson } from "../../../columns/json.ts";
import { isRow } from "../../../columns/rows.ts";
import { refuseBinary } from "../../../formats/bad-bytes.ts";
import { readChunks, verifyPacking } from "../../../formats/file-bytes.ts";
import { JsonCutter } from "../../../formats/json-cutter.ts";
import { recordLimit } from "../../../formats/line-cutter.ts";
import type { InputPath, JsonlOptions, JsonlRow, ParserOptions } from "../../../formats/options.ts";
import { readFiles } from "../../../formats/read-files.ts";
import { BLOCK_BYTES, type LineParser, linesFormat, type ParseScope } from "../../../formats/read-lines.ts";
import { excerpt, RecordCollector } from "../../../formats/record-collector.ts";
import { cutAndPack, type RecordFormat, type Split, splitSize } from "../../../formats/splits.ts";
import type { Chunks } from "../../../formats/unpack.ts";
import { partitionValues } from "../../../hive-partitions.ts";
import type { RecordSource } from "../../contract.ts";
import { RECORD_RULES, TEXT_RULES } from "../../option-rules.ts";
import { folderSource } from "./folder-source.ts";

const USE_JSON = "JSON Lines has one whole value on each line; read other JSON with sc.json. ";
const SAMPLE_LINES = 20;

/** JSON Lines, which can be cut at any line. */
export function jsonlSource<const O extends JsonlOptions = JsonlOptions>(
  path: InputPath,
  options: O = {} as O,
): RecordSource<JsonlRow<O>> {
  checkOptions<JsonlOptions>(options, { ...TEXT_RULES, ...RECORD_RULES });
  return folderSource(path, options, jsonlFormat(options)) as RecordSource<JsonlRow<O>>;
}

/** Any other JSON. Only the top of a file says where its records begin, so a file is never cut. */
export function jsonSource<const O extends JsonlOptions = JsonlOptions>(
  path: InputPath,
  options: O = {} as O,
): RecordSource<JsonlRow<O>> {
  checkOptions<JsonlOptions>(options, { ...TEXT_RULES, ...RECORD_RULES });
  return folderSource(path, options, jsonFormat(options)) as RecordSource<JsonlRow<O>>;
}

export function jsonlFormat(options: ParserOptions, parse = fromJson): RecordFormat<unknown> {
  return linesFormat(options, (scope) => jsonlParser(options, scope, parse));
}

export function jsonFormat(options: ParserOptions, parse = fromJson): RecordFormat<unknown> {
  return {
    cut: ({ conf }, files) => cutAndPack(files, splitSize(files, conf, options)),
    read: (splits, task) =>
      readFiles(splits, options, task, {
        open: (split) => readChunks(split, options, task),
        read: (split, chunks) => readJson(split, chunks, options, task, parse),
        verify: (split) => verifyPacking(split, options, task),
      }),
  };
}

/** Records with the values of their file's partition folders. */
class JsonCollector extends RecordCollector {
  private readonly fromFolders: readonly [string, string | null][];

  constructor(options: ParserOptions, scope: ParseScope) {
    super(options, scope);
    this.fromFolders = options.ownFieldsOnly ? [] : [...partitionValues(scope.split.file)];
  }

  addValue(value: unknown, text: string, line: number): void {
    if (this.fromFolders.length > 0 && isRow(value)) {
      for (const [column, inFolder] of this.fromFolders) value[column] ??= inFolder;
    }
    this.add(value, text, line);
  }
}

async function* readJson(
  split: Split,
  chunks: Chunks,
  options: ParserOptions,
  task: TaskScope,
  parse: typeof fromJson,
): AsyncGenerator<unknown[]> {
  const { key } = split.file;
  const records = new JsonCollector(options, { split, task, place: (line) => `${key}, line ${line}` });
  const goesOn = (options.onInvalid ?? "fail") !== "fail";
  const cutter = new JsonCutter(key, recordLimit(task.memory), goesOn, (text, line) => {
    let value: unknown;
    try {
      value = parse(text);
    } catch (error) {
      const problem = `invalid JSON (${messageOf(error)})`;
      // A missing quote or bracket may have merged good records into this one. `onInvalid` would drop them all, so the
      // file fails instead.
      if (/\}\s*,?\s*\{/.test(text))
        throw new CorruptFileError(`${key}, line ${line}: ${problem}, in ${excerpt(text)}.`);
      return records.reject(problem, text, line);
    }
    records.addValue(value, text, line);
  });
  function* counted(): Generator<unknown[]> {
    const batch = records.take();
    task.metrics.recordsRead += batch.length;
    task.progress();
    if (batch.length > 0) yield batch;
  }
  let isTop = true;
  for await (const chunk of chunks) {
    if (isTop) {
      refuseBinary(chunk, key);
      refuseWide(chunk.toString("latin1", 0, 2), key);
      isTop = chunk.length === 0;
    }
    for (let at = 0; at < chunk.length; at += BLOCK_BYTES) {
      cutter.push(chunk.subarray(at, at + BLOCK_BYTES));
      yield* counted();
    }
  }
  cutter.end();
  yield* counted();
}

function jsonlParser(options: ParserOptions, scope: ParseScope, parse: typeof fromJson): LineParser<unknown> {
  const records = new JsonCollector(options, scope);
  const { key } = scope.split.file;
  let isFirst = scope.split.start === 0;
  let isOneArray = false;
  let readTo = 0;
  const wrongReader = (what: string): Error => new PermanentError(`${key} holds ${what}. ${USE_JSON.trim()}`);

  function parseLine(text: string, line: number, lines: readonly string[], index: number): void {
    let value: unknown;
    try {
      value = parse(text);
    } catch (error) {
      if (text.trim() === "") return;
      // Check the first line for another format. Otherwise `onInvalid` would silently drop the whole file as bad
      // records.
      const isSuspect = isFirst && !areJsonLines(lines.slice(index + 1, index + 1 + SAMPLE_LINES));
      if (isSuspect) refuseWide(text, key);
      if (isSuspect && runsOn(text, lines[index + 1])) throw wrongReader("a value that runs over several lines");
      if (holdsSeveral(text)) {
        if (isSuspect) throw wrongReader("several values on one line");
        scope.task.warn(
          "JSON Lines",
          `${key} has a line of several values, which is one bad record. ${USE_JSON.trim()}`,
        );
      }
      isFirst = isOneArray = false;
      records.reject(`invalid JSON (${messageOf(error)})`, text, line, USE_JSON);
      return;
    }
    isOneArray = isFirst && Array.isArray(value) && value.length > 0 && value.every(isRow);
    if (isOneArray && !records.fits(value) && (value as unknown[]).some((item) => records.fits(item))) {
      throw wrongReader("an array of records");
    }
    isFirst = false;
    records.addValue(value, text, line);
  }

  return {
    parse({ lines, line, end }) {
      readTo = end;
      for (let index = 0; index < lines.length; index++) {
        if (lines[index]) parseLine(lines[index] ?? "", line + index, lines, index);
      }
      return records.take();
    },
    end() {
      const { end, file } = scope.split;
      if (!isOneArray || options.schema || Math.max(end, readTo) < file.size) return [];
      throw new PermanentError(
        `${key} is one array of records, on one line. Read it with sc.json, or with db.json if its name ends in ` +
          ".json. If the array is meant as one record, give the reader a schema.",
      );
    },
  };
}

/** UTF-16 with no byte order mark is valid UTF-8, in which every record would be bad. */
function refuseWide(top: string, key: string): void {
  if (!top.slice(0, 2).includes("\0")) return;
  throw new CorruptFileError(`${key} begins with a NUL byte. If it is UTF-16, set encoding: "utf-16le".`);
}

/** Whether most of these lines are whole values, so that an odd one above them is only a bad record. */
function areJsonLines(lines: readonly string[]): boolean {
  const filled = lines.filter((line) => line.trim() !== "");
  return filled.filter(isJson).length > filled.length / 2;
}

function isJson(text: string): boolean {
  try {
    fromJson(text);
    return true;
  } catch {
    return false;
  }
}

/** Whether a line that is not valid alone opens a value that goes on, rather than having been cut short. */
function runsOn(line: string, next = ""): boolean {
  if (!/^\s*[[{]/.test(line)) return false;
  return /^[\s[{]*$/.test(line) || /^\s*\[\s*\{.*\},?\s*$/s.test(line) || /^\s+\S|^[",\]}]/.test(next);
}

/** Whether a line begins with a whole object or array, and another follows. */
function holdsSeveral(line: string): boolean {
  const joint = /[}\]]\s*[[{]/g;
  // An earlier joint may lie inside a string. Trying them all would take too long on a long line.
  for (let tries = 0, match = joint.exec(line); match && tries < 100; match = joint.exec(line), tries++) {
    if (isJson(line.slice(0, match.index + 1))) return true;
  }
  return false;
}
