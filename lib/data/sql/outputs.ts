// How DuckDB is to write each format.
import { checkOptions, flag, oneOf } from "../../core/checks.ts";
import { positiveSize } from "../../core/conf/value-types.ts";
import { FlintworkError } from "../../core/errors.ts";
import type { CsvSaveOptions, ParquetSaveOptions, SaveOptions } from "../formats/options.ts";
import { checkPath } from "../paths.ts";
import type { SaveMode } from "../tables/folder/publishing/save-files.ts";
import { delimiter, names, SAVE_RULES } from "../tables/option-rules.ts";
import { savedTypeOf } from "./carriers.ts";
import { type Column, quoteName, quoteText } from "./sql-text.ts";

export interface Output {
  readonly path: string;
  readonly mode: SaveMode;
  readonly extension: string;
  /** The options of `COPY`. */
  readonly format: string;
  readonly fileBytes: number | undefined;
  /** The only columns to write, in order. */
  readonly columns?: readonly string[];
  sqlOf(column: Column): string;
}

/** Text that a spreadsheet would run. A signed number is only a number. */
const FORMULA = quoteText(String.raw`^(\s*[=+\-@]|[\t\r])`);
const NUMBER = quoteText(String.raw`(?i)[+-]\d*\.?\d+(e[+-]?\d+)?`);

export function parquetOutput(path: string, options: Omit<ParquetSaveOptions, "schema">): Output {
  checkPath(path);
  if (Object.hasOwn(Object(options), "schema")) {
    throw new FlintworkError("A table's types are its query's, so saveAsParquet takes no schema. Cast in the query.");
  }
  checkOptions(options, { ...SAVE_RULES, compression: oneOf("snappy", "gzip", "zstd", "none") });
  const { compression = "snappy" } = options;
  return {
    path,
    mode: options,
    fileBytes: positiveSize.parse(options.targetFileSize ?? ""),
    extension: ".parquet",
    format: `FORMAT parquet, COMPRESSION ${compression === "none" ? "uncompressed" : compression}`,
    sqlOf: ({ name, type }) => `CAST(${quoteName(name)} AS ${savedTypeOf(type)})`,
  };
}

export function csvOutput(path: string, options: CsvSaveOptions): Output {
  checkOptions(options, { ...SAVE_RULES, columns: names, header: flag, delimiter, escapeFormulas: flag });
  const { delimiter: separator = ",", header = true, escapeFormulas, columns } = options;
  const format = `FORMAT csv, HEADER ${header}, DELIMITER ${quoteText(separator)}`;
  return {
    ...textOutput(path, options, separator === "\t" ? ".tsv" : ".csv", format),
    columns,
    sqlOf({ name, type }) {
      const value = quoteName(name);
      if (/^(STRUCT|MAP)\(|\]$/.test(type)) return `to_json(${value})`;
      if (!escapeFormulas || !/^(VARCHAR|ENUM)/.test(type)) return asText({ name, type });
      const isFormula = `regexp_matches(${value}, ${FORMULA}) AND NOT regexp_full_match(${value}, ${NUMBER})`;
      return `CASE WHEN ${isFormula} THEN '''' || ${value} ELSE ${value} END`;
    },
  };
}

export function jsonlOutput(path: string, options: SaveOptions): Output {
  checkOptions(options, SAVE_RULES);
  return textOutput(path, options, ".jsonl", "FORMAT json");
}

function textOutput(path: string, options: SaveOptions, extension: string, format: string): Output {
  checkPath(path);
  const isPacked = options.compression === "gzip";
  return {
    path,
    mode: options,
    fileBytes: positiveSize.parse(options.targetFileSize ?? ""),
    extension: isPacked ? `${extension}.gz` : extension,
    format: `${format}, COMPRESSION ${isPacked ? "gzip" : "none"}`,
    sqlOf: asText,
  };
}

/** An instant is written as ISO 8601, which `new Date` reads alike in every time zone. */
function asText({ name, type }: Column): string {
  if (!/^TIMESTAMP[\w ]*$/.test(type)) return quoteName(name);
  const text = `CAST(${type.includes("ZONE") ? `CAST(${quoteName(name)} AS TIMESTAMP)` : quoteName(name)} AS VARCHAR)`;
  return String.raw`regexp_replace(${text}, '^(\S+) (\S+)$', '\1T\2Z')`;
}
