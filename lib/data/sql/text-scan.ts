// A task's part of a scan of CSV or JSON. A quick scanner reads the splits that it is sure of, and the full parsers the rest.
import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { CsvOptions } from "../formats/options.ts";
import type { Split } from "../formats/splits.ts";
import { keptBySchema, RECORDS_PER_CHECK } from "./declared-check.ts";
import type { TextFormat } from "./guess-types.ts";
import { type Refused, type RowOrigin, RowsFile } from "./rows-file.ts";
import { named } from "./sql-types.ts";
import type { QueryScope, ScanRequest } from "./table-source.ts";
import { declaredColumns, declaredScan, originOf } from "./text-origin.ts";
import { formatOf, type Reading, type TextScan } from "./text-records.ts";

/** Below this, a file of its own for DuckDB costs more than it saves. */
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
    const isLarge = split.end - split.start >= MIN_QUICK_BYTES;
    const rows = isLarge && (await (await import("./quick/quick-read.ts")).quickRead(split, scan, scope));
    if (rows && left.length > 0) await parseLeft();
    if (rows) parts.push(rows);
    else left.push(split);
  }
  if (left.length > 0 || parts.length === 0) await parseLeft();
  return parts.join(" UNION ALL ");
}

export function textScanOf(format: TextFormat, options: CsvOptions, request: ScanRequest, reading: Reading): TextScan {
  const { declared } = reading;
  const asked = request.columns.map((column) => ({
    ...column,
    isChecked: !column.isGiven && !declared.includes(column.name),
  }));
  // Which records are bad must not depend on which columns a query reads.
  const unasked =
    options.onInvalid === "skip" ? declaredColumns(reading).filter(({ name }) => !named(asked, name)) : [];
  const { columns = true, fields: wantsFields = true } = request.wantsOthers ?? {};
  const wantsOthers = { columns: columns && !options.columns, fields: wantsFields };
  return { ...reading, format, options, columns: [...asked, ...unasked], wantsOthers };
}

async function parseRecords(splits: readonly Split[], scan: TextScan, { db, task }: QueryScope): Promise<string> {
  const rows = new RowsFile(scan.columns, task, scan.options.onInvalid === "skip");
  const byKey = new Map(splits.map((split) => [split.file.key, split]));
  const ofDeclared = declaredScan(scan);
  const refused: Refused<unknown>[] = [];
  let current: { split: Split; origin: RowOrigin<unknown> } | undefined;

  async function judgeRefused(): Promise<void> {
    if (!current || refused.length === 0) return;
    const records = refused.map(({ row }) => row);
    const [kept] = await keptBySchema(db, records, ofDeclared.columns, originOf(current.split, ofDeclared));
    if (kept !== undefined) throw new PermanentError(known(refused[kept]).message);
    refused.length = 0;
  }

  for await (const batch of formatOf(scan.format, scan.options).read(splits, task)) {
    const split = known(byKey.get(known(task.inputFile)));
    if (split !== current?.split || refused.length >= RECORDS_PER_CHECK) await judgeRefused();
    if (split !== current?.split) current = { split, origin: originOf(split, scan) };
    for (const each of rows.append(batch, current.origin)) refused.push(each);
  }
  await judgeRefused();
  return rows.query(db);
}
