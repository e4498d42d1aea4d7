// What becomes of the values that a scanner finds for a scan's columns. See `quick-read.ts`.
import type { Split } from "../../formats/splits.ts";
import { folderValue } from "../folder-columns.ts";
import { holderOf } from "../guess-types.ts";
import type { Field } from "../sql-types.ts";
import type { TextScan } from "../text-records.ts";
import type { Block } from "./block.ts";
import { type Check, ColumnPage, checkOf } from "./column-page.ts";
import type { PageFile } from "./page-file.ts";

const LONG_WHOLE = /-?\d{19,}/y;

/** Reads one split's rows. */
export interface Scanner {
  /** For each of the scan's columns, its page, unless the file's values are not used. */
  readonly pages: readonly (ColumnPage | undefined)[];
  /** Adds the block's whole rows to the pages and counts them. Returns where the rest begins. */
  scan(block: Block, file: PageFile): number;
}

/** What a file's own copy of a column must be, if its folder decides that column. */
export function copyOf({ name }: Field, { file }: Split, { inFolders }: TextScan): Buffer | undefined {
  const value = inFolders.includes(name) ? folderValue(file, name) : undefined;
  return value === undefined ? undefined : Buffer.from(value ?? "");
}

/** The full parser decides about a file's own column that could be taken for `pathColumn`. */
export function isLikePath(key: string, { options }: TextScan): boolean {
  return key.toLowerCase() === options.pathColumn?.toLowerCase();
}

/** A nested value is stored as its JSON, which its scanner has checked. */
export function pageOf({ name, type }: Field, { format, declared }: TextScan): ColumnPage {
  const check = typeof type === "string" ? checkOf(type, format) : undefined;
  if (!check || declared.includes(name) || !String(type).startsWith("DECIMAL")) return new ColumnPage(type, check);
  const holds = holderOf(String(type), "csv");
  // In a sample, a whole number past 64 bits would have made the column text.
  const fitsGuess: Check = (block, start, end) =>
    block.afterMatch(LONG_WHOLE, start) !== end || holds(block.textAt(start, end));
  return new ColumnPage(type, (block, start, end) => check(block, start, end) && fitsGuess(block, start, end));
}
