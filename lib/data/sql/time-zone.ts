// Only a query's own expressions run in `sql.session.timeZone`. What files hold must not depend on that setting, and
// DuckDB has one zone for a whole statement. So in another zone, rows are read and written by statements of their own.
import type { DuckDb } from "./duckdb.ts";

export const UTC = "UTC";

let tables = 0;

/** Call it before the zone is set. Gives a query of a scan's rows that means the same in any zone. */
export async function readInUtc(db: DuckDb, scan: string, zone: string): Promise<string> {
  const mayConvertInstants = /TIMESTAMP|AS VARCHAR|json/i.test(scan);
  return zone !== UTC && mayConvertInstants ? computed(db, scan) : scan;
}

/** Gives a query of the same rows, and leaves the database in UTC. */
export async function leaveZone(db: DuckDb, query: string): Promise<string> {
  if (db.timeZone === UTC) return query;
  const rows = await computed(db, query);
  await db.setTimeZone(UTC);
  return rows;
}

async function computed(db: DuckDb, query: string): Promise<string> {
  const name = `"$rows ${++tables}"`;
  await db.run(`CREATE TEMP TABLE ${name} AS ${query}`);
  return `SELECT * FROM ${name}`;
}
