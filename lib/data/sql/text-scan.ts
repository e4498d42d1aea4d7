// A task's part of a scan of CSV or JSON.
import { known } from "../../core/known.ts";
import { preview } from "../../core/preview.ts";
import { fromJsonAsWritten } from "../columns/json.ts";
import type { CsvOptions } from "../formats/options.ts";
import type { Split } from "../formats/splits.ts";
import type { TextFormat } from "./guess-types.ts";
import { type RowOrigin, RowsFile, type TextColumn } from "./rows-file.ts";
import { type Field, named, readAs, typeText } from "./sql-types.ts";
import { folderValue, type QueryScope, type ScanRequest } from "./table-source.ts";
import { formatOf, ownFields } from "./text-records.ts";
import { type Encode, encoderOf, fieldReader, Unfit } from "./value-encoder.ts";

/** What a scan's tasks must know of the table. */
export interface Reading {
  readonly isLines: boolean;
  /** All that the files are known to have, with the types that were guessed or given. */
  readonly fields: readonly Field[];
  /** The names of those that were given. */
  readonly declared: readonly string[];
}

/** One task's scan. */
export interface TextScan extends Reading {
  readonly format: TextFormat;
  readonly options: CsvOptions;
  readonly columns: readonly TextColumn[];
  readonly wantsOthers: NonNullable<ScanRequest["wantsOthers"]>;
}

export async function loadText(
  format: TextFormat,
  options: CsvOptions,
  splits: readonly Split[],
  scope: QueryScope,
  reading: Reading,
): Promise<string> {
  const { request } = scope;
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
  return parseRecords(splits, { ...reading, format, options, columns: [...asked, ...unasked], wantsOthers }, scope);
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
  const wanted = columns.map((column) =>
    column.isChecked ? known(named(fields, column.name)) : readAs(fields, column),
  );
  const own = ownFields(file, format);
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
