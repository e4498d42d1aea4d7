/**
 * DuckDB parses text several times as fast as JavaScript, but by other rules. So it is given only splits on which the
 * two must agree: those whose every row matches a strict pattern, made from the types of the columns that are read.
 * At the first doubt the split is left to JavaScript's readers, which alone say what a bad record is.
 */
import { isAscii, isUtf8 } from "node:buffer";
import { appendFileSync, closeSync, openSync, rmSync } from "node:fs";
import { known } from "../../core/known.ts";
import { type LineBytes, recordLimit, withoutBom } from "../formats/line-cutter.ts";
import { LineReader } from "../formats/read-lines.ts";
import type { Split } from "../formats/splits.ts";
import { folderValue } from "./folder-columns.ts";
import { doubleHolds } from "./guess-types.ts";
import { quickCsv } from "./quick-csv.ts";
import { quickJson } from "./quick-json.ts";
import { doubt, patternOf, type QuickFormat } from "./quick-patterns.ts";
import { quoteText, selectList } from "./sql-text.ts";
import type { QueryScope } from "./table-source.ts";
import { type TextScan, wantedFields } from "./text-records.ts";

/** In characters, so that it fits the buffer of DuckDB's reader whatever they are. */
const MAX_ROW = 2 ** 18;
/** No less than JavaScript's reader looks at, to find a header. */
const TOP_CHARACTERS = 2 ** 20;

/** Rows are matched so many at a time, for as long as all are usual. */
const MANY = 32;

/** A number that a double may not hold. */
const LONG_NUMBER = /(?<![\w.-])-?(?:(?=[\d.]{15})\d+\.\d*|[\d.]+[eE][+-]?\d+)(?![\w.-])/g;

let tables = 0;

/** The query that gives a split's rows, or `undefined` if there is a doubt. */
export async function quickRead(split: Split, scan: TextScan, { db, task }: QueryScope): Promise<string | undefined> {
  const files = new WholeRows(task);
  const metrics = { bytesRead: 0 };
  try {
    const decoding = { ...scan.options, onInvalid: "fail" } as const;
    const reader = new LineReader(split, decoding, { files: task.files, metrics }, recordLimit(task.memory));
    const blocks = reader.bytes();
    const textOf = ({ bytes }: LineBytes): string =>
      isAscii(bytes) ? bytes.toString("latin1") : isUtf8(bytes) ? bytes.toString() : doubt();
    let top = "";
    while (top.length < TOP_CHARACTERS) {
      const { done, value } = await blocks.next();
      if (done) break;
      top += textOf(value);
    }
    if (split.start === 0) top = withoutBom(top);
    const format = scan.format === "csv" ? quickCsv(top, split, scan) : quickJson(top, split, scan);
    const body = top.slice(format.bodyStart);
    const rows = new RowMatcher(format);
    rows.push(withoutBom(body) === body ? body : doubt());
    files.append(Buffer.from(body), format.maxBytes, true);
    for await (const block of blocks) {
      const text = textOf(block);
      files.append(block.bytes, format.maxBytes, rows.isBetweenRows && withoutBom(text) === text);
      rows.push(text);
      task.progress();
    }
    const count = rows.end() || doubt();
    let query = `SELECT ${selectOf(format, split, scan)} FROM ${format.readerOf(files.paths)}`;
    // No pattern can tell that an object has a key twice, which DuckDB refuses.
    if (scan.format === "json") {
      const table = `parsed_${++tables}`;
      await db.run(`CREATE TEMP TABLE ${table} AS ${query}`);
      files.remove();
      query = `FROM ${table}`;
    }
    task.metrics.recordsRead += count;
    task.metrics.bytesRead += metrics.bytesRead;
    return query;
  } catch {
    task.context.signal.throwIfAborted();
    files.remove();
    return undefined;
  } finally {
    files.close();
  }
}

/** Scratch files that each begin with a row. */
class WholeRows {
  readonly paths: string[] = [];
  #fd: number | undefined;
  #bytes = 0;

  constructor(private readonly task: QueryScope["task"]) {}

  append(bytes: Buffer, maxBytes: number, beginsRow: boolean): void {
    if (this.#fd === undefined || (beginsRow && this.#bytes > maxBytes / 2)) {
      this.close();
      this.paths.push(this.task.scratchFile());
      this.#fd = openSync(known(this.paths.at(-1)), "w");
      this.#bytes = 0;
    }
    this.#bytes += bytes.length;
    appendFileSync(this.#fd, this.#bytes > maxBytes ? doubt() : bytes);
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  remove(): void {
    for (const path of this.paths) rmSync(path, { force: true });
  }
}

class RowMatcher {
  readonly #many: RegExp;
  readonly #usual: RegExp;
  readonly #long: RegExp;
  /** What has not matched yet, as a row may go on in the next block. */
  #rest = "";
  #rows = 0;

  constructor(private readonly format: QuickFormat) {
    this.#usual = new RegExp(format.rowPattern(false), "y");
    this.#many = new RegExp(`(?:${this.#usual.source}){${MANY}}`, "y");
    this.#long = new RegExp(format.rowPattern(true), "y");
  }

  push(lines: string): void {
    const { lineBreak } = this.format;
    const text = this.#rest + lines + (lines.endsWith("\n") ? "" : lineBreak);
    const [many, usual, long] = [this.#many, this.#usual, this.#long];
    let at = 0;
    for (many.lastIndex = 0; many.test(text) && many.lastIndex - at <= MAX_ROW; at = many.lastIndex) this.#rows += MANY;
    while (at < text.length) {
      usual.lastIndex = long.lastIndex = at;
      const end = usual.test(text) ? usual.lastIndex : long.test(text) ? long.lastIndex : -1;
      if (end === -1 && !text.startsWith(lineBreak, at)) break;
      if (end - at > MAX_ROW) doubt();
      if (long.lastIndex === end && text.slice(at, end).match(LONG_NUMBER)?.every(doubleHolds) === false) doubt();
      if (end !== -1) this.#rows++;
      at = end === -1 ? at + lineBreak.length : end;
    }
    this.#rest = text.length - at > MAX_ROW ? doubt() : text.slice(at);
  }

  get isBetweenRows(): boolean {
    return this.#rest === "";
  }

  /** Returns how many rows there were. */
  end(): number {
    return this.isBetweenRows ? this.#rows : doubt();
  }
}

function selectOf(format: QuickFormat, { file }: Split, scan: TextScan): string {
  const wanted = wantedFields(scan);
  const items = scan.columns.map(({ name, type, as }, at) => {
    const constant = name === scan.options.pathColumn ? file.key : folderValue(file, name);
    const own = constant !== undefined && scan.inFolders.includes(name) ? undefined : format.columnAt(at);
    if (!constant || (own && scan.format === "csv")) return `CAST(${own ?? "NULL"} AS ${type}) AS ${as}`;
    const leaf = wanted[at]?.type;
    if (leaf !== "VARCHAR" && !new RegExp(`^(?:${patternOf(String(leaf))})$`).test(constant)) doubt();
    return `coalesce(CAST(${own ?? "NULL"} AS ${type}), CAST(${quoteText(constant)} AS ${type})) AS ${as}`;
  });
  return selectList(items);
}
