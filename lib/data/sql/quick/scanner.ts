// What becomes of the values that a scanner finds for a scan's columns. See `quick-read.ts`.
import type { Split } from "../../formats/splits.ts";
import { folderValue } from "../folder-columns.ts";
import type { Field } from "../sql-types.ts";
import type { TextScan } from "../text-records.ts";
import type { Block } from "./block.ts";
import { ColumnPage, checkOf } from "./column-page.ts";
import type { PageFile } from "./page-file.ts";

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

/** A nested value is stored as its JSON, which its scanner has checked. */
export function pageOf({ type }: Field, { format }: TextScan): ColumnPage {
  return new ColumnPage(type, typeof type === "string" ? checkOf(type, format) : undefined);
}
