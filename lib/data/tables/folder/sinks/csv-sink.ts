import { checkOptions, flag } from "../../../../core/checks.ts";
import { PermanentError } from "../../../../core/errors.ts";
import { preview } from "../../../../core/preview.ts";
import { toText } from "../../../columns/json.ts";
import { asRow } from "../../../columns/rows.ts";
import type { CsvSaveOptions } from "../../../formats/options.ts";
import type { RecordSink } from "../../contract.ts";
import { delimiter, names, SAVE_RULES } from "../../option-rules.ts";
import { fileSink } from "./file-sink.ts";
import { type LineEncoder, lineFormat } from "./line-format.ts";

const RULES = { ...SAVE_RULES, columns: names, header: flag, delimiter, escapeFormulas: flag };

/** Text that a spreadsheet would run. A signed number is only a number. */
const FORMULA = /^(?![+-]\d*\.?\d+(e[+-]?\d+)?$)(\s*[=+\-@]|[\t\r])/i;

/** Every delimiter that a reader might take for the file's is quoted, whichever is in use. */
const NEEDS_QUOTES = /[",;\t|\r\n\uFEFF]|^\s|\s$/;

/** Records are objects or, for a file with no header unless `columns` names one, arrays. */
export function csvSink<T>(path: string, options: CsvSaveOptions = {}): RecordSink<T> {
  checkOptions(options, RULES);
  const format = lineFormat(options.delimiter === "\t" ? ".tsv" : ".csv", options, () => csvEncoder(options));
  return fileSink(path, options, { ...format, writesEmpty: options.columns !== undefined });
}

function csvEncoder(options: CsvSaveOptions): LineEncoder {
  const { delimiter = ",", escapeFormulas = false } = options;
  const inFolders = [options.partitionBy ?? []].flat();
  let columns = options.columns?.filter((column) => !inFolders.includes(column));
  let isFirst = true;

  function toField(value: unknown, at: number): string {
    const plain = toText(value ?? "", columns?.[at]);
    const text = escapeFormulas && typeof value === "string" && FORMULA.test(plain) ? `'${plain}` : plain;
    return NEEDS_QUOTES.test(text) || text.includes(delimiter) ? quoted(text) : text;
  }

  function toLine(values: readonly unknown[]): string {
    const fields = values.map(toField);
    // Bare delimiters would read back as a blank row.
    if (!fields.some(Boolean)) fields[0] = '""';
    return fields.join(delimiter);
  }

  function valuesOf(record: unknown): readonly unknown[] {
    if (Array.isArray(record)) {
      if (!columns || record.length === columns.length) return record;
      throw new PermanentError(`${preview(record)} does not fit the columns ${columns.join(", ")}`);
    }
    const row = asRow(record, "saveAsCsv");
    const known = columns ?? Object.keys(row);
    columns = known;
    const extra = !options.columns && Object.keys(row).find((key, at) => key !== known[at] && !known.includes(key));
    if (extra) {
      throw new PermanentError(`${preview(row)} has a field "${extra}" that the first record lacks. Set columns.`);
    }
    if (known.length === 0) throw new PermanentError("saveAsCsv needs at least one field that is not in partitionBy");
    return known.map((column) => (Object.hasOwn(row, column) ? row[column] : undefined));
  }

  return (records) => {
    const lines = records.map((record) => toLine(valuesOf(record)));
    const header = options.header !== false && columns && toLine(columns);
    // Quotes tell a record whose values are the columns' names from a repeated header.
    const rows = lines.map((line) => (line === header ? (columns ?? []).map(quoted).join(delimiter) : line));
    if (header && isFirst) rows.unshift(header);
    isFirst = false;
    return rows;
  };
}

function quoted(text: string): string {
  return `"${text.replaceAll('"', '""')}"`;
}
