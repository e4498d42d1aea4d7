// Rows that JavaScript has made or parsed reach DuckDB as a file of JSON Lines, which it need not hold in memory.
import { appendFileSync, writeFileSync } from "node:fs";
import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { toJson } from "../columns/json.ts";
import { jsonCarrierOf } from "./carriers.ts";
import { noRows, quotePath, quoteText } from "./sql-text.ts";
import type { ScanRequest } from "./table-source.ts";

const WHOLE_TYPE = /^U?((TINY|SMALL|BIG|HUGE)INT|INTEGER)$/;

export class RowsFile {
  readonly #path: string;
  readonly #encoders: ((value: unknown) => string)[];
  #longest = 0;

  constructor(
    private readonly columns: ScanRequest["columns"],
    private readonly task: TaskScope,
  ) {
    this.#path = task.scratchFile();
    this.#encoders = columns.map(({ name, type }) => encoderOf(name, type));
    writeFileSync(this.#path, "");
  }

  /** `valueAt` gives a row's value for the column of that index. */
  append<Row>(rows: readonly Row[], valueAt: (row: Row, index: number) => unknown): void {
    let text = "";
    for (const row of rows) {
      const start = text.length;
      text += '{"row":1';
      for (const [index, encode] of this.#encoders.entries()) {
        const value = valueAt(row, index);
        if (value !== null && value !== undefined) text += `,"${index}":${encode(value)}`;
      }
      text += "}\n";
      this.#longest = Math.max(this.#longest, text.length - start);
    }
    appendFileSync(this.#path, text);
    this.task.progress();
  }

  get query(): string {
    if (this.#longest === 0) return noRows(this.columns.map(({ as, type }) => ({ name: as, type })));
    const types = [
      "row: 'INTEGER'",
      ...this.columns.map(({ type }, index) => `"${index}": ${quoteText(jsonCarrierOf(type))}`),
    ];
    const items = this.columns.map(({ as, type }, index) => `CAST("${index}" AS ${type}) AS ${as}`);
    const size = Math.max(2 ** 20, 4 * this.#longest);
    const options = `format = 'newline_delimited', columns = {${types.join(", ")}}, maximum_object_size = ${size}`;
    return `SELECT ${items.join(", ") || '"row"'} FROM read_json(${quotePath(this.#path)}, ${options}, hive_partitioning = false)`;
  }
}

function encoderOf(name: string, type: string): (value: unknown) => string {
  if (type === "JSON") return toJson;
  const isWhole = WHOLE_TYPE.test(type);
  return (value) => {
    // DuckDB would round it.
    if (isWhole && typeof value !== "bigint" && !Number.isInteger(Number(value))) {
      throw new PermanentError(`"${name}" is ${preview(value)}, which does not fit its type, ${type}`);
    }
    if (typeof value === "string") return JSON.stringify(wellFormed(value));
    return toJson(plain(value));
  };
}

/** Half of a surrogate pair has no UTF-8. */
function wellFormed(text: string): string {
  return /[\uD800-\uDFFF]/.test(text) ? Buffer.from(text).toString() : text;
}

/** What JSON has no form for, as the text that DuckDB casts from. */
function plain(value: unknown): unknown {
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString("hex").replace(/../g, "\\x$&");
  if (Array.isArray(value) || value instanceof Set) return [...value].map(plain);
  const isPlainObject =
    typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
  const entries = value instanceof Map ? [...value] : isPlainObject && Object.entries(value);
  return entries ? Object.fromEntries(entries.map(([key, field]) => [key, plain(field)])) : value;
}
