// A CSV or JSON file's records, from the readers that `sc.csv` and `sc.json` use, so that it gives a query the same rows.
import { known } from "../../core/known.ts";
import { fromJsonAsWritten } from "../columns/json.ts";
import { isRow, type Row } from "../columns/rows.ts";
import { isPlain } from "../formats/file-bytes.ts";
import type { CsvOptions } from "../formats/options.ts";
import { mayCut } from "../formats/read-files.ts";
import { cutAndPack, type RecordFormat, splitSize } from "../formats/splits.ts";
import type { InputFile } from "../paths.ts";
import { csvFormat } from "../tables/folder/sources/csv-source.ts";
import { jsonFormat, jsonlFormat } from "../tables/folder/sources/json-sources.ts";
import type { TextFormat } from "./guess-types.ts";
import type { TextColumn } from "./rows-file.ts";
import { type Field, named, readAs } from "./sql-types.ts";
import type { ScanRequest } from "./table-source.ts";

/** What a scan's tasks must know of the table. */
export interface Reading {
  /** All that the files are known to have, with the types that were guessed or given. */
  readonly fields: readonly Field[];
  /** The names of those that were given. */
  readonly declared: readonly string[];
  /** The names of those whose values are the folders'. */
  readonly inFolders: readonly string[];
}

/** One task's scan. */
export interface TextScan extends Reading {
  readonly format: TextFormat;
  readonly options: CsvOptions;
  readonly columns: readonly TextColumn[];
  readonly wantsOthers: NonNullable<ScanRequest["wantsOthers"]>;
}

/** The scan's columns, in the types that their values are held to. */
export function wantedFields({ columns, fields }: TextScan): Field[] {
  return columns.map((column) => (column.isChecked ? known(named(fields, column.name)) : readAs(fields, column)));
}

export function formatOf(format: TextFormat, given: CsvOptions, parse = fromJsonAsWritten): RecordFormat<unknown> {
  const options = { ...given, ownFieldsOnly: true };
  if (format === "csv") return csvFormat(options);
  const [lines, whole] = [jsonlFormat(options, parse), jsonFormat(options, parse)];
  const isCut = (file: InputFile): boolean => isNamedAsLines(file) && mayCut(options) && isPlain(file, options);
  return {
    cut: ({ conf }, files) => cutAndPack(files, splitSize(files, conf, options), isCut),
    async *read(splits, task) {
      // Neighbours of one kind are read together, which lets their reads overlap.
      for (let from = 0, to = 0; from < splits.length; from = to) {
        const isLines = isNamedAsLines(known(splits[from]).file);
        while (to < splits.length && isNamedAsLines(known(splits[to]).file) === isLines) to++;
        yield* (isLines ? lines : whole).read(splits.slice(from, to), task);
      }
    },
  };
}

/** Each file's own name says if it is JSON Lines, whatever lies beside it. */
function isNamedAsLines({ key }: InputFile): boolean {
  return /\.(jsonl|ndjson)(\.\w+)?$/i.test(key);
}

/** A record as a row, with null for an empty field of CSV. */
export function rowOf(record: unknown, format: TextFormat): Row {
  const row = isRow(record) ? record : { value: record };
  if (format === "csv") for (const name in row) if (row[name] === "") row[name] = null;
  return row;
}
