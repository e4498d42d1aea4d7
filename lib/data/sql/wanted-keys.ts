// What a task can leave unread of Parquet files, given the keys that a join wants.
import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Split } from "../formats/splits.ts";
import { isS3 } from "../paths.ts";
import { folderValue } from "./folder-columns.ts";
import { ruledOut } from "./row-groups.ts";
import { quoteText } from "./sql-text.ts";
import type { QueryScope, ScanRequest } from "./table-source.ts";
import { UTC } from "./time-zone.ts";

/** More keys than this count as one range. */
const MAX_LISTED = 100;

/** The splits whose folders may hold a wanted key, and the limits for their row groups. */
export async function narrowToKeys<S extends Split>(
  splits: readonly S[],
  scope: QueryScope,
  inFolders: readonly string[],
): Promise<{ splits: readonly S[]; limits: ScanRequest["limits"] }> {
  const limits: ScanRequest["limits"][number][] = [];
  let left = splits;
  for (const { as, keys, zone = UTC } of scope.wanted ?? []) {
    const { name, type } = known(scope.request.columns.find((column) => column.as === as));
    const isFolders = inFolders.includes(name) && /^(\w*INT|INTEGER|VARCHAR|DATE)$/.test(type);
    // In files on its own disk, DuckDB skips row groups by a join's keys itself.
    if (!left.some(({ file }) => isFolders || isS3(file.key))) continue;
    await scope.db.setTimeZone(zone);
    const own = (await rangeOf(scope, keys)).map((limit) => ({ name, type, ...limit }));
    await scope.db.setTimeZone(UTC);
    if (!isFolders) limits.push(...own);
    // A folder is like a row group that has one value.
    const folders = (isFolders ? left : []).map(({ file }) => {
      const value = folderValue(file, name) ?? null;
      return { rows: 0, chunks: [{ leaf: name, start: 0, bytes: 0, range: [value, value] as const }] };
    });
    const skipped = await ruledOut(scope.db, folders, own);
    left = left.filter((_, index) => !isFolders || !skipped.has(known(folders[index])));
  }
  return { splits: left, limits };
}

async function rangeOf({ db }: QueryScope, keys: string): Promise<{ operator: string; values: string[] }[]> {
  const texts = `
    SELECT any_value(typeof(key)), CAST(min(key, ${MAX_LISTED + 1}) AS VARCHAR[]), CAST(max(key) AS VARCHAR)
    FROM (SELECT DISTINCT key FROM (${keys}))`;
  const [row] = await db.rows<[string, string[] | null, string]>(texts).catch((error) => {
    // Give up on narrowing, since the query itself may never reach the row that fails.
    if (error instanceof PermanentError) return [];
    throw error;
  });
  if (!row) return [];
  const [type, least, greatest] = row;
  const values = [...(least ?? [])].map((text) => `CAST(${quoteText(text)} AS ${type})`);
  if (values.length <= MAX_LISTED) return [{ operator: "=", values }];
  return [
    { operator: ">=", values: values.slice(0, 1) },
    { operator: "<=", values: [`CAST(${quoteText(greatest)} AS ${type})`] },
  ];
}
