import { unescape as decodePercents } from "node:querystring";
import { inspect } from "node:util";
import { PermanentError } from "../core/errors.ts";
import { preview } from "../core/preview.ts";
import { extraNanos } from "./codec/fine-dates.ts";
import { toText } from "./columns/json.ts";
import { asRow, type Row } from "./columns/rows.ts";
import { exactDateText, parseDecimal, parseInstant } from "./exact-text.ts";
import type { InputFile } from "./paths.ts";

/** Hive's name for a missing or empty value. */
const NO_VALUE = "__HIVE_DEFAULT_PARTITION__";

const MAX_NAME_BYTES = 255;

/** Whether a `Date` is named as its day, as an instant, or as its day only at midnight UTC. */
export type DateNaming = "day" | "instant" | "either";

/** Many instants may share a day's folder, so there can be far more values than folders. */
const MAX_REMEMBERED = 4096;

/** Says which folder a record belongs in. */
export class FolderNamer {
  /** The columns that have held a number or a boolean, for `partitionIdentity`. */
  readonly typedColumns = new Set<string>();
  /** The columns that have held a `Date`, and that no type says are days or instants. */
  readonly untypedDates = new Set<string>();
  private readonly columns: {
    column: string;
    dates: DateNaming;
    byValue: Map<unknown, string>;
    byTime: Map<unknown, string>;
  }[];

  constructor(partitionBy: readonly string[], dateNaming: (column: string) => DateNaming) {
    this.columns = partitionBy.map((column) => ({
      column,
      dates: dateNaming(column),
      byValue: new Map(),
      byTime: new Map(),
    }));
  }

  folderOf(record: unknown): string {
    let path = "";
    for (const { column, dates, byValue, byTime } of this.columns) {
      const row = asRow(record, "partitionBy");
      if (!Object.hasOwn(row, column)) {
        throw new PermanentError(`partitionBy: there is no field "${column}" in ${preview(record)}`);
      }
      const value = row[column];
      // Equal dates are different objects, so they are remembered by their time.
      const names = value instanceof Date && !extraNanos(value) ? byTime : byValue;
      const key = names === byTime ? Number(value) : value;
      if (!names.has(key)) {
        if (names.size >= MAX_REMEMBERED) names.clear();
        names.set(key, partitionFolder(column, value, dates));
        if (["number", "bigint", "boolean"].includes(typeof value)) this.typedColumns.add(column);
        if (value instanceof Date && dates === "either") this.untypedDates.add(column);
      }
      path += names.get(key);
    }
    return path;
  }

  /** Groups records by folder, and takes out the fields that the folder's name holds. */
  group(records: unknown[]): Map<string, unknown[]> {
    if (this.columns.length === 0) return new Map([["", records]]);
    const groups = new Map<string, unknown[]>();
    for (const record of records) {
      const path = this.folderOf(record);
      let row = record as Row;
      for (const { column } of this.columns) {
        const { [column]: _, ...rest } = row;
        row = rest;
      }
      if (groups.get(path)?.push(row) === undefined) groups.set(path, [row]);
    }
    return groups;
  }
}

/** The folder `column=value/`. Whatever the value holds, that is one folder, and reads back as the same text. */
function partitionFolder(column: string, value: unknown, dates: DateNaming): string {
  if (typeof value === "object" && value !== null && !(value instanceof Date)) {
    throw new PermanentError(
      `partitionBy: ${column} must be text, a number, a boolean or a date, not ${inspect(value)}`,
    );
  }
  const isDate = value instanceof Date && !Number.isNaN(+value);
  const text = isDate ? dateText(value, dates) : toText(value ?? "", column);
  const name = `${escapeName(column)}=${text === "" ? NO_VALUE : escapeName(text)}`;
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw new PermanentError(`partitionBy: the folder ${name.slice(0, 60)}… is longer than ${MAX_NAME_BYTES} bytes`);
  }
  return `${name}/`;
}

function dateText(date: Date, naming: DateNaming): string {
  const instant = exactDateText(date);
  const isDay = naming === "day" || (naming === "either" && instant.endsWith("T00:00:00.000Z"));
  return isDay ? instant.replace(/T.*/, "") : instant;
}

/** Escapes the characters that Hive does, and those that would hide a folder or are invalid on Windows. */
export function escapeName(text: string): string {
  return text.replace(/[^ -~\x80-\uFFFF]|["#%'*/:=?\\{[\]^<>|$]|^\.|[. ]$/g, (character) => {
    return `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  });
}

/** The values in the `column=value/` folders between the path that was asked for and the file. */
export function partitionValues({ key, rootLength }: InputFile): Map<string, string | null> {
  const values = new Map<string, string | null>();
  for (const folder of key.slice(rootLength).split("/").slice(0, -1)) {
    const parsed = parseFolder(folder);
    if (parsed) values.set(...parsed);
  }
  return values;
}

/**
 * What folders such as `day=2024-03-01/city=New%20York/` stand for. Two spellings of the same values give the same
 * text, whichever tool escaped them, and whether a day is written as a date or as its midnight.
 *
 * As text, `03` is not `3`, nor `True` `true`, and to confuse them would delete rows. So numbers and booleans are
 * matched by value only in `typedColumns`: those in which the save itself has numbers or booleans.
 */
export function partitionIdentity(folders: string, typedColumns: readonly string[] = []): string {
  const identities = folders.split("/").map((folder) => {
    const [column, value] = parseFolder(folder) ?? [];
    if (column === undefined) return folder;
    if (!value) return `${escapeName(column)}=${NO_VALUE}`;
    const typed = typedColumns.includes(column) ? typedSpelling(value) : undefined;
    return `${escapeName(column)}=${escapeName(typed ?? instantSpelling(value) ?? value)}`;
  });
  return identities.join("/");
}

export function parseFolder(folder: string): [column: string, value: string | null] | undefined {
  const [, column, value = ""] = /^([^=]+)=(.*)$/s.exec(folder) ?? [];
  return column ? [decodePercents(column), value === NO_VALUE ? null : decodePercents(value)] : undefined;
}

function instantSpelling(text: string): string | undefined {
  return parseInstant(text)?.toString().concat(" ns");
}

function typedSpelling(text: string): string | undefined {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase();
  // DuckDB's name for a missing value.
  if (text === "NULL") return NO_VALUE;
  const decimal = parseDecimal(text);
  return decimal && `${decimal.digits}e${decimal.exponent}`;
}
