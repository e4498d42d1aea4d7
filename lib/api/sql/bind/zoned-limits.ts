// A scan compares its limits with files' statistics in UTC. In another zone, their values are worked out beforehand.
import { PermanentError } from "../../../core/errors.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import type { ScanRequest } from "../../../data/sql/table-source.ts";
import { usesClock } from "../../../data/sql/task-database.ts";
import { UTC } from "../../../data/sql/time-zone.ts";

type Limits = ScanRequest["limits"];

const ZONED = /TZ|ZONE/;

/** Leaving a limit out is safe: it only means that more is read. */
export async function limitsInUtc(db: DuckDb, limits: Limits): Promise<Limits> {
  if (db.timeZone === UTC) return limits;
  const kept: Limits[number][] = [];
  for (const limit of limits) {
    const values = limit.values.some(usesClock) ? [] : await constantsOf(db, limit);
    if (values.length > 0) kept.push({ ...limit, values });
  }
  return kept;
}

async function constantsOf(db: DuckDb, { type, values }: Limits[number]): Promise<string[]> {
  const items = values.map((sql) =>
    ZONED.test(type)
      ? `[typeof(${sql}), CAST(epoch_us(CAST(${sql} AS TIMESTAMPTZ)) AS VARCHAR)]`
      : `[typeof(${sql}), CAST(${sql} AS VARCHAR)]`,
  );
  const rows = await db.rows<[[string, string | null]]>(`SELECT unnest([${items}])`).catch((error) => {
    if (error instanceof PermanentError) return [];
    throw error;
  });
  const constants = rows.flatMap(([[own, text]]) => {
    if (text === null) return [];
    if (ZONED.test(type)) return `make_timestamptz(CAST(${text} AS BIGINT))`;
    // Where clocks change, local times are not in the order of their instants.
    if (ZONED.test(own)) return [];
    return own === "VARCHAR" ? quoteText(text) : `CAST(${quoteText(text)} AS ${own})`;
  });
  return constants.length === values.length ? constants : [];
}
