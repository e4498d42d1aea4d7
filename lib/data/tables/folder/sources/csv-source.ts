import { checkOptions, either, flag, oneOf, wholeFrom } from "../../../../core/checks.ts";
import { type CsvSplit, csvParser } from "../../../formats/csv/csv-parser.ts";
import { cutCsv } from "../../../formats/csv/cut-csv.ts";
import { isPlain } from "../../../formats/file-bytes.ts";
import type { CsvOptions, CsvRow, InputPath, ParserOptions } from "../../../formats/options.ts";
import { mayCut } from "../../../formats/read-files.ts";
import { readLines } from "../../../formats/read-lines.ts";
import { packSplits, type RecordFormat, splitSize, totalBytes, wholeFile } from "../../../formats/splits.ts";
import type { RecordSource } from "../../contract.ts";
import { delimiter, names, RECORD_RULES, TEXT_RULES } from "../../option-rules.ts";
import { folderSource } from "./folder-source.ts";

export const CSV_RULES = {
  ...TEXT_RULES,
  ...RECORD_RULES,
  header: either(flag, names),
  columns: names,
  delimiter,
  quote: oneOf('"', ""),
  escape: oneOf('"', "\\"),
  skipRows: wholeFrom(0),
  multiline: flag,
  shortRows: oneOf("invalid", "pad"),
  nullValues: { ...names, expected: 'an array of markers, such as ["NA"]' },
};

/** A larger file might not be read within one executor's lifetime. */
const MAX_UNCUT_BYTES = 2 * 2 ** 30;

export function csvSource<const O extends CsvOptions = CsvOptions>(
  path: InputPath,
  options: O = {} as O,
): RecordSource<CsvRow<O>> {
  checkOptions<CsvOptions>(options, CSV_RULES);
  return folderSource(path, options, csvFormat(options)) as RecordSource<CsvRow<O>>;
}

export function csvFormat(options: ParserOptions): RecordFormat<unknown, CsvSplit> {
  return {
    async cut(steps, files) {
      const size = splitSize(files, steps.conf, options);
      // The driver scans one file at a time, which is slower than giving each of many files a task.
      const eager = options.multiline === false || (options.minPartitions ?? 0) > files.length;
      const cutAbove = eager ? size : Math.max(size, Math.min(MAX_UNCUT_BYTES, totalBytes(files) / 4));
      const splits: CsvSplit[][] = [];
      for (const file of files) {
        const isCut = file.size > cutAbove && mayCut(options) && isPlain(file, options);
        splits.push(isCut ? await cutCsv(steps, file, size, options) : [wholeFile(file)]);
      }
      return packSplits(splits.flat(), size);
    },
    read: (splits, task) => readLines(splits, options, task, (scope) => csvParser(options, scope)),
  };
}
