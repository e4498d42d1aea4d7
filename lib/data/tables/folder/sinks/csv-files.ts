// What the CSV files of a folder have in common, whichever API saves them.
import { PermanentError } from "../../../../core/errors.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { Steps } from "../../../../core/runtime.ts";
import { NO_HEADER, readLayout } from "../../../formats/csv/csv-layout.ts";
import { recordLimit } from "../../../formats/line-cutter.ts";
import type { CsvSaveOptions } from "../../../formats/options.ts";
import { LineReader } from "../../../formats/read-lines.ts";
import { wholeFile } from "../../../formats/splits.ts";

/** Text that a spreadsheet would run, unless it is only a signed number. */
export const FORMULA = String.raw`^(\s*[=+\-@]|[\t\r])`;
export const SIGNED_NUMBER = String.raw`^[+-]\d*\.?\d+([eE][+-]?\d+)?$`;

/** JavaScript's `\s`, spelt so that DuckDB means the same by it. */
const SPACE = "[\\s\v\u00A0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000]";

/** Quotes every common delimiter, not only the one in use, so that a reader cannot detect the wrong one. */
export const NEEDS_QUOTES = `[",;\t|\r\n\uFEFF]|^${SPACE}|${SPACE}$`;

export function quoted(text: string): string {
  return `"${text.replaceAll('"', '""')}"`;
}

export function csvExtension({ delimiter, header }: CsvSaveOptions): string {
  return (header === false ? NO_HEADER : "") + (delimiter === "\t" ? ".tsv" : ".csv");
}

/** The header of the files that a save appends to. Some tools read a folder's columns by their position. */
export async function headerOf(
  steps: Steps,
  kept: readonly BlobInfo[],
  options: CsvSaveOptions,
): Promise<readonly string[]> {
  const [first] = kept;
  if (!first || options.columns || options.header === false) return [];
  return steps.step("read CSV header", [], async ({ files }) => {
    const split = wholeFile({ ...first, rootLength: 0 });
    try {
      for await (const { lines } of new LineReader(split, {}, { files, metrics: { bytesRead: 0 } }, recordLimit())) {
        return readLayout(lines, first.key, { header: true, delimiter: options.delimiter ?? "," })?.names ?? [];
      }
    } catch (error) {
      if (!(error instanceof PermanentError)) throw error;
    }
    return [];
  });
}

/** In the order of `header`, and then those that it lacks. */
export function inOrderOf(header: readonly string[], names: readonly string[]): string[] {
  return [...header.filter((name) => names.includes(name)), ...names.filter((name) => !header.includes(name))];
}
