import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const UUID = "f47ac10b-58cc-4372-a567-0e02b2c3d479";

test.each([
  [`'${UUID}'::uuid`, [UUID], true],
  ["date '2026-03-27'", ["2026-03-26", "2026-03-27"], true],
  ["date '2026-03-27'", [new Date("2026-03-27")], true],
  ["1234567890123456.78::decimal(18, 2)", ["1234567890123456.78"], true],
  ["1234567890123456.78::decimal(18, 2)", ["1234567890123456.79"], false],
  ["7", ["7"], true],
  ["'true'", [true], true],
  ["''", [""], true],
  ["-2147483648", [-(2 ** 31), -1, -0], true],
  ["7", new Set([1, 7n]), true],
  ["7", [7.4], false],
  ["7", [], false],
  ["7", [1, null], false],
  ["null::int", [1], null],
  ["'b'", "abc", true],
  ["[1]", [[1], [2]], true],
])("%s in %o is %s", async (value, list, expected) => {
  const sql = `select x in $list as yes, x not in $list as no from (select ${value} as x)`;
  const rows = await runSql((db) => db.query(sql, { params: { list } }).collect());
  expect(rows).toEqual([{ yes: expected, no: expected === null ? null : !expected }]);
});

test("an array's values rule out the files that have none of them", async () => {
  const path = await folderOf({ "t/a.parquet": "from range(100)", "t/b.parquet": "from range(100, 150)" });
  const { result, metrics } = await observeSql(
    (db) => db.sql`select range::int as n from ${db.parquet(path("t"))} where range in ${[101, 120]}`.collect(),
    { conf: FORCED },
  );
  expect([result, metrics.recordsRead]).toEqual([[{ n: 101 }, { n: 120 }], 50]);
});

test.each([
  [[1, "2.5"], /would be rounded/],
  [[2n ** 53n + 1n, 0.5], /would be rounded/],
  [2n ** 128n, /too large/],
  [-(2n ** 127n) - 1n, /too large/],
])("%o is refused, and not changed", async (value, message) => {
  await expect(runSql((db) => db.sql`select ${value}`.collect())).rejects.toThrow(message);
});

test("the largest integers are exact", async () => {
  const [least, most] = [-(2n ** 127n), 2n ** 128n - 1n];
  expect(await runSql((db) => db.sql`select ${least} as least, ${most} as most`.collect())).toEqual([{ least, most }]);
});

test.each([
  [{ append: true }, "2026-03-29", ["day=2026-03-28", "day=2026-03-29"], 2],
  [{ overwrite: "all" }, "2026-03-29", ["day=2026-03-29T00%3A00%3A00.000Z"], 0],
  [{ overwrite: true }, "2026-03-29", ["day=2026-03-28", "day=2026-03-29"], 1],
  [{ append: true }, "2026-03-30T10:00Z", ["day=2026-03-28", "day=2026-03-29", "day=2026-03-30T10%3A00%3A00.000Z"], 1],
])("a Date's folder is spelt as the table's days are, unless it has a time: %o %s", async (mode, day, folders, n) => {
  const path = await folderOf({
    "t/day=2026-03-28/part-0.parquet": "select 1 as id",
    "t/day=2026-03-29/part-0.parquet": "select 2 as id",
  });
  await runSql((db) =>
    db.sql`select 3 as id, ${new Date(day)} as day`.saveAsParquet(path("t"), { partitionBy: "day", ...mode }),
  );
  expect(readdirSync(path("t")).filter((name) => name.startsWith("day"))).toEqual(folders);
  expect(await runSql((db) => db.sql`from ${db.parquet(path("t"))} where day = '2026-03-29'`.count())).toBe(n);
});
