import { checkOptions, flag } from "../../../../core/checks.ts";
import { FlintworkError, PermanentError } from "../../../../core/errors.ts";
import { preview } from "../../../../core/preview.ts";
import type { Steps } from "../../../../core/runtime.ts";
import { toText } from "../../../columns/json.ts";
import { checkNamed } from "../../../columns/misspelling.ts";
import { asRow } from "../../../columns/rows.ts";
import { NO_HEADER } from "../../../formats/csv/csv-layout.ts";
import type { CsvSaveOptions } from "../../../formats/options.ts";
import type { RecordSink } from "../../contract.ts";
import { delimiter, names, SAVE_RULES } from "../../option-rules.ts";
import type { StagedFile } from "../publishing/destination.ts";
import { csvExtension, FORMULA, headerOf, inOrderOf, NEEDS_QUOTES, quoted, SIGNED_NUMBER } from "./csv-files.ts";
import { fileSink } from "./file-sink.ts";
import { type LineEncoder, lineFormat } from "./line-format.ts";
import type { WrittenFile } from "./write-partition.ts";

const RULES = { ...SAVE_RULES, columns: names, header: flag, delimiter, escapeFormulas: flag };

const [IS_FORMULA, IS_NUMBER, IS_QUOTED] = [new RegExp(FORMULA), new RegExp(SIGNED_NUMBER), new RegExp(NEEDS_QUOTES)];

const MAX_SEEN = 200;

/** What one file was written with. */
interface Written {
  readonly columns: readonly string[] | undefined;
  /** With the option `columns`: the fields that its records had, until they had had all of those. */
  readonly seen: readonly string[];
}

/** Records are objects or, for a file with no header unless `columns` names one, arrays. */
export function csvSink<T>(path: string, options: CsvSaveOptions = {}): RecordSink<T> {
  checkOptions(options, RULES);
  return fileSink(
    path,
    options,
    async (steps, kept) => {
      const header = await headerOf(steps, kept, options);
      const format = lineFormat(csvExtension(options), options, () => csvEncoder(options, header));
      return { ...format, writesEmpty: options.columns !== undefined };
    },
    (files, steps) => settle(files, steps, path, options),
  );
}

/** A task sees only its own records, so only the driver can tell whether the files agree. */
function settle(
  files: WrittenFile<Written | undefined>[],
  steps: Steps,
  path: string,
  options: CsvSaveOptions,
): StagedFile[] {
  const [header, other] = new Set(files.map(({ signature }) => JSON.stringify(signature?.columns) ?? "no names"));
  if (other) {
    throw new FlintworkError(
      `${path}: some files would have the columns ${header}, and others ${other}. ` +
        "Tools that read columns by position would mix them up. Set columns to the list that you want.",
    );
  }
  const seen = new Set(files.flatMap(({ signature }) => signature?.seen ?? []));
  if (seen.size > 0) checkNamed(steps, path, files[0]?.signature?.columns ?? [], [...seen]);
  return files.map(({ signature, ...file }) =>
    signature?.columns || options.header === false
      ? file
      : { ...file, name: file.name.replace(/\.[ct]sv(\.gz)?$/, `${NO_HEADER}$&`) },
  );
}

function csvEncoder(options: CsvSaveOptions, order: readonly string[]): LineEncoder<Written> {
  const { delimiter = ",", escapeFormulas = false } = options;
  const inFolders = [options.partitionBy ?? []].flat();
  let columns = options.columns?.filter((column) => !inFolders.includes(column));
  let isFirst = true;
  let unseen = columns ?? [];
  const seen = new Set<string>();

  function toField(value: unknown, at: number): string {
    const plain = toText(value ?? "", columns?.[at]);
    const isFormula = escapeFormulas && typeof value === "string" && IS_FORMULA.test(plain) && !IS_NUMBER.test(plain);
    const text = isFormula ? `'${plain}` : plain;
    return IS_QUOTED.test(text) || text.includes(delimiter) ? quoted(text) : text;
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
    const known = columns ?? inOrderOf(order, Object.keys(row));
    columns = known;
    if (unseen.length > 0) {
      for (const key in row) if (seen.size < MAX_SEEN || known.includes(key)) seen.add(key);
      unseen = unseen.filter((name) => !seen.has(name));
    }
    const extra = !options.columns && Object.keys(row).find((key, at) => key !== known[at] && !known.includes(key));
    if (extra) {
      throw new PermanentError(
        `${preview(row)} has a field "${extra}" that the first record lacks. Set columns to the list that you want.`,
      );
    }
    if (known.length === 0) throw new PermanentError("saveAsCsv needs at least one field that is not in partitionBy");
    return known.map((column) => (Object.hasOwn(row, column) ? row[column] : undefined));
  }

  const encode = (records: readonly unknown[]): string[] => {
    const lines = records.map((record) => toLine(valuesOf(record)));
    const header = options.header !== false && columns && toLine(columns);
    // Quotes tell a record whose values are the columns' names from a repeated header.
    const rows = lines.map((line) => (line === header ? (columns ?? []).map(quoted).join(delimiter) : line));
    if (header && isFirst) rows.unshift(header);
    isFirst = false;
    return rows;
  };
  return Object.assign(encode, { signature: () => ({ columns, seen: [...seen] }) });
}
