// A task's part of a scan of CSV or JSON. DuckDB parses the splits that it can be trusted with, and JavaScript the rest.
import { known } from "../../core/known.ts";
import { preview } from "../../core/preview.ts";
import { fromJsonAsWritten } from "../columns/json.ts";
import { isRow } from "../columns/rows.ts";
import type { CsvOptions } from "../formats/options.ts";
import type { Split } from "../formats/splits.ts";
import type { TextFormat } from "./guess-types.ts";
import { quickRead } from "./quick-read.ts";
import { type RowOrigin, RowsFile } from "./rows-file.ts";
import { type Field, named, typeText } from "./sql-types.ts";
import { folderValue, type QueryScope, type ScanRequest } from "./table-source.ts";
import { formatOf, ownFields, type Reading, type TextScan, wantedFields } from "./text-records.ts";
import { type Encode, encoderOf, fieldReader, Unfit } from "./value-encoder.ts";

/** Below this, starting DuckDB's reader costs more than it saves. */
const MIN_QUICK_BYTES = 64 * 1024;

export async function loadText(
  format: TextFormat,
  options: CsvOptions,
  splits: readonly Split[],
  scope: QueryScope,
  reading: Reading,
): Promise<string> {
  const scan = textScanOf(format, options, scope.request, reading);
  const parts: string[] = [];
  const left: Split[] = [];
  const parseLeft = async (): Promise<unknown> => parts.push(await parseRecords(left.splice(0), scan, scope));
  for (const split of splits) {
    const rows = split.end - split.start >= MIN_QUICK_BYTES && (await quickRead(split, scan, scope));
    if (rows && left.length > 0) await parseLeft();
    if (rows) parts.push(rows);
    else left.push(split);
  }
  if (left.length > 0 || parts.length === 0) await parseLeft();
  return parts.join(" UNION ALL ");
}

export function textScanOf(format: TextFormat, options: CsvOptions, request: ScanRequest, reading: Reading): TextScan {
  const { fields, declared } = reading;
  const asked = request.columns.map((column) => ({
    ...column,
    isChecked: !column.isGiven && !declared.includes(column.name),
  }));
  // Which records are bad must not depend on which columns a query reads.
  const unasked = (options.onInvalid === "skip" ? declared : [])
    .filter((name) => !named(asked, name))
    .map((name, at) => ({ name, type: typeText(known(named(fields, name)).type), as: `unasked_${at}` }));
  const { columns = true, fields: wantsFields = true } = request.wantsOthers ?? {};
  const wantsOthers = { columns: columns && !options.columns, fields: wantsFields };
  return { ...reading, format, options, columns: [...asked, ...unasked], wantsOthers };
}

async function parseRecords(splits: readonly Split[], scan: TextScan, { db, task }: QueryScope): Promise<string> {
  const rows = new RowsFile(scan.columns, task, scan.options.onInvalid === "skip");
  const byKey = new Map(splits.map((split) => [split.file.key, split]));
  let origin: RowOrigin<unknown> | undefined;
  for await (const batch of formatOf(scan.format, scan.isLines, scan.options).read(splits, task)) {
    if (origin?.place !== `${task.inputFile}: `) origin = originOf(known(byKey.get(known(task.inputFile))), scan);
    rows.append(batch, origin);
  }
  return rows.query(db);
}

function originOf({ file, start, end }: Split, scan: TextScan): RowOrigin<unknown> {
  const { format, fields, declared, columns, wantsOthers } = scan;
  const isPartOfFile = format === "json" && end - start < file.size;
  const wanted = wantedFields(scan);
  const own = ownFields(file, format);
  const hasRecords = fields.some(({ name }) => name !== "value" && folderValue(file, name) === null);
  const read = fieldReader(wanted, fields, "", { refusesOthers: wantsOthers.columns, isPartOfFile });
  const inFolders = columns.flatMap(({ name }, at) => {
    const value = folderValue(file, name);
    // It is text, whatever the format.
    return value === null ? [] : [{ at, value: new FolderValue(value) }];
  });

  function encoderAt({ name, type }: Field, at: number): Encode {
    const isChecked = columns[at]?.isChecked;
    const refusesOthers = wantsOthers.fields && !declared.includes(name);
    const encode = encoderOf(type, name, { guessedFrom: isChecked ? format : undefined, refusesOthers, isPartOfFile });
    // In CSV, a list, a struct or a document is JSON in a field, which is how it is saved.
    const holdsJson = format === "csv" && (typeof type === "object" || type === "JSON");
    const ofOwn: Encode = holdsJson ? (value) => encode(parseField(name, value)) : encode;
    if (!inFolders.some((each) => each.at === at)) return ofOwn;
    const ofFolder = encoderOf(type, name, { guessedFrom: isChecked ? "csv" : undefined });
    return (value) => (value instanceof FolderValue ? ofFolder(value.text) : ofOwn(value));
  }

  return {
    place: `${file.key}: `,
    encoders: wanted.map(encoderAt),
    valuesOf(record) {
      if (hasRecords && Array.isArray(record) && record.some(isRow)) {
        throw new Unfit(
          `${preview(record)} is an array of records among records. Put each on a line of its own.`,
          true,
        );
      }
      const values = read(own(record));
      for (const { at, value } of inFolders) {
        if (values[at] === undefined || (values[at] === null && format === "json")) values[at] = value;
      }
      return values;
    },
  };
}

class FolderValue {
  constructor(readonly text: string) {}
}

function parseField(name: string, value: unknown): unknown {
  try {
    return fromJsonAsWritten(String(value));
  } catch {
    throw new Unfit(`"${name}" is ${preview(value)}, which is not JSON, as its type in schema needs.`, false);
  }
}
