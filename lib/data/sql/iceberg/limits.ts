import { PermanentError } from "../../../core/errors.ts";
import type { Metadata } from "../../tables/iceberg/metadata.ts";
import { partsOf, TRANSFORMS } from "../../tables/iceberg/partitioning.ts";
import type { Limit, ValueRange } from "../../tables/iceberg/pruning.ts";
import { type Field, kindOf } from "../../tables/iceberg/schema.ts";
import { compare, holdsBytes, type Value } from "../../tables/iceberg/values.ts";
import type { DuckDb } from "../duckdb.ts";
import { quoteName } from "../sql-text.ts";
import type { ScanRequest } from "../table-source.ts";
import { transformSql } from "./transforms.ts";
import { sqlTypeOf } from "./types.ts";

const TIME_UNITS = ["year", "month", "day", "hour"];
/** For each task. */
const MAX_RANGES = 256;

/**
 * Has DuckDB work out a limit's values, and their partitions. A cast that rounds is safe, as limits include their ends.
 * It gives nothing if it is unsure that the column is compared in its own type's order.
 */
export async function limitOf(
  db: DuckDb,
  { operator, values }: ScanRequest["limits"][number],
  { id, type }: Field,
  metadata: Metadata,
): Promise<Limit | undefined> {
  const transforms = transformsOf({ id, type }, metadata).filter(
    (each) => operator === "=" || !each.startsWith("bucket"),
  );
  // Float values give no limit, because neighbouring large integers can compare equal to the same float.
  const casts = values.map(
    (sql) => `(CASE WHEN typeof(${sql}) NOT IN ('FLOAT', 'DOUBLE') THEN TRY_CAST(${sql} AS ${sqlTypeOf(type)}) END)`,
  );
  const items = transforms.map((transform) => transformSql(transform, "v", type));
  const rows = await db
    .rows<(Value | null)[]>(`SELECT ${items.join(", ")} FROM (VALUES ${casts}) t(v)`)
    .catch((error) => {
      if (error instanceof PermanentError) return [];
      throw error;
    });
  if (rows.length === 0 || rows.flat().includes(null)) return undefined;
  const entries = transforms.map((transform, index) => {
    const found = rows.map((row) => row[index] as Value);
    return [transform, [...found, ...found.flatMap((value) => misplacedAs(value, transform) ?? [])]];
  });
  return { fieldId: id, type, operator, values: Object.fromEntries(entries) };
}

/** `identity`, and those by which the table has ever partitioned a field. */
export function transformsOf({ id, type }: Pick<Field, "id" | "type">, metadata: Metadata): string[] {
  const used = metadata["partition-specs"].flatMap(({ fields }) => fields.filter((each) => each["source-id"] === id));
  return [...new Set(["identity", ...used.map(({ transform }) => transform)])].filter((transform) => {
    const { name } = partsOf(transform);
    return Object.hasOwn(TRANSFORMS, name) && TRANSFORMS[name]?.includes(kindOf(type));
  });
}

/** Ranges that hold a transform of one column's values. They leave out the widest gaps, so that a stray value stays apart. */
export async function rangesIn(
  db: DuckDb,
  query: string,
  { name, type }: Field,
  transform: string,
): Promise<ValueRange[]> {
  const values = `SELECT DISTINCT ${transformSql(transform, quoteName(name), type)} AS v FROM (${query})`;
  const starts = await db.rows<[before: Value | null, least: Value, last: Value]>(`
    FROM (SELECT lag(v) OVER (ORDER BY v) AS before, v, max(v) OVER () FROM (${values}) WHERE v IS NOT NULL)
    ORDER BY ${gapSql("before", "v", holdsBytes(type) && !transform.startsWith("bucket"))} DESC NULLS FIRST LIMIT ${MAX_RANGES}`);
  starts.sort((a, b) => compare(a[1], b[1]));
  return starts.map(([, least, last], at) => {
    const greatest = starts[at + 1]?.[0] ?? last;
    return [least, misplacedAs(greatest, transform) ?? greatest];
  });
}

/** About how far apart two values are. Their first 36 bytes are taken for the digits of a fraction. */
function gapSql(lower: string, upper: string, areBytes: boolean): string {
  if (!areBytes) return `CAST(${upper} AS DOUBLE) - CAST(${lower} AS DOUBLE)`;
  const word = (sql: string, at: number): string =>
    `CAST('0x' || rpad(substr(hex(${sql}), ${12 * at + 1}, 12), 12, '0') AS BIGINT)`;
  return Array.from({ length: 6 }, (_, at) => `(${word(upper, at)} - ${word(lower, at)}) / pow(2, ${48 * at})`).join(
    " + ",
  );
}

/** Early releases of Iceberg put some times before 1970 in the next partition. */
function misplacedAs(value: Value, transform: string): Value | undefined {
  return TIME_UNITS.includes(transform) && Number(value) < 0 ? BigInt(Number(value) + 1) : undefined;
}
