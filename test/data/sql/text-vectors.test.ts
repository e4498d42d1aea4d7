import { expect, test } from "vitest";
import { DuckDb } from "../../../lib/data/sql/duckdb.ts";
import { folderOf } from "../../api/sql/folder.ts";

const TEXT = (n: string) => `if(${n} % 11 = 0, null, chr(65279) || repeat('é', ${n} % 23) || ${n})`;
const textOf = (n: number) => (n % 11 === 0 ? null : `\uFEFF${"é".repeat(n % 23)}${n}`);

test.each([
  ["computed", `select n, ${TEXT("n")} as own, ${TEXT("(n % 40)")} as few from (select range n from range(5000))`],
  ["read from Parquet", "from 'FILE'"],
  ["filtered", "from 'FILE' where n % 7 > 2"],
  ["sorted", "from 'FILE' order by hash(n)"],
])("text arrives whole when it is %s", async (_, query) => {
  const rows = `select range n, ${TEXT("range")} as own, ${TEXT("(range % 40)")} as few from range(5000)`;
  const path = await folderOf({ "t.parquet": rows });
  const sql = `select n::int, own, few, [few, own] from (${query.replace("FILE", path("t.parquet"))})`;
  const found = await DuckDb.use((db) => db.rows(sql));
  expect(found.length).toBeGreaterThan(2048);
  expect(found).toEqual(found.map(([n]) => [n, textOf(n), textOf(n % 40), [textOf(n % 40), textOf(n)]]));
});
