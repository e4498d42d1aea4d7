import fc from "fast-check";
import { expect, test } from "vitest";
import { transformSql } from "../../../../lib/data/sql/iceberg/transforms.ts";
import { duck, observeSql } from "../../../api/sql/folder.ts";
import { Lake } from "./lake.ts";

const apply = async (transform, sql, type) => (await duck(`select ${transformSql(transform, `(${sql})`, type)}`))[0][0];

// The hashes are those that the specification gives.
test.each([
  ["int", "34", 2017239379],
  ["long", "34::bigint", 2017239379],
  ["decimal(4, 2)", "14.20", -500754589],
  ["date", "date '2017-11-16'", -653330422],
  ["time", "time '22:31:08'", -662762989],
  ["timestamp", "timestamp '2017-11-16 22:31:08.000001'", -1207196810],
  ["timestamptz", "timestamptz '2017-11-16 14:31:08-08:00'", -2047944441],
  ["string", "'iceberg'", 1210000089],
  ["uuid", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'::uuid", 1488055340],
  ["binary", "from_hex('00010203')", -188683207],
  ["string", "''", 0],
])("bucket hashes the %s %s", async (type, sql, hash) => {
  const buckets = 2 ** 31 - 1;
  expect(await apply(`bucket[${buckets}]`, sql, type)).toBe(BigInt(hash & buckets));
  expect(await apply("bucket[7]", `if(false, ${sql}, null)`, type)).toBeNull();
});

test.each([
  ["truncate[10]", "-1", "int", -10n],
  ["truncate[50]", "-10.65", "decimal(4, 2)", -1100n],
  ["truncate[2]", "'😀' || 'e' || chr(769)", "string", Buffer.from("😀e")],
  ["truncate[2]", "from_hex('010203')", "binary", Buffer.of(1, 2)],
  ["year", "date '1969-12-31'", "date", -1n],
  ["month", "timestamp '1969-12-31 23:59:59.999999'", "timestamp", -1n],
  ["day", "timestamptz '1970-01-01 00:30:00+01'", "timestamptz", -1n],
  ["hour", "timestamp '1969-12-31 23:59:59.999999'", "timestamp", -1n],
])("%s rounds %s down", async (transform, sql, type, value) => {
  expect(await apply(transform, sql, type)).toEqual(value);
});

const COLUMNS = {
  n: (i) => `((${i}) * 7)::int`,
  d: (i) => `((${i}) * 0.35)::decimal(9, 2)`,
  s: (i) => `repeat(['a', 'é', 'Ａ', '😀', chr(1114111)][abs(${i}) % 5 + 1], abs(${i}) % 3 * 9) || (${i})`,
  day: (i) => `date '1970-01-01' + ((${i}) * 20)::int`,
  ts: (i) => `timestamp '1970-01-01' + to_minutes((${i}) * 500)`,
};

test.each([
  ["n", "day"],
  ["truncate(20, n)", "truncate(1, s)", "month(day)"],
  ["bucket(3, s)", "day(ts)"],
  ["bucket(4, d)", "truncate(200, d)", "year(ts)"],
  ["bucket(5, n)", "hour(ts)"],
])("a filter gives the same rows when the table is partitioned by %s and %s", async (...partitionBy) => {
  const lake = new Lake();
  const items = Object.entries(COLUMNS).map(([name, sql]) => `if(i = 12, null, ${sql("i")}) as ${name}`);
  const rows = `select i as id, ${items} from range(-12, 13) t(i)`;
  await lake.append("t", rows, { partitionBy });
  const filter = fc
    .tuple(
      fc.constantFrom(...Object.keys(COLUMNS)),
      fc.constantFrom("=", "<", "<=", ">", ">=", "in"),
      fc.integer({ min: -13, max: 13 }),
    )
    .map(([name, operator, i]) => [name, operator, operator === "in" ? [i, -i] : [i]]);
  const filters = [
    "n >= 6.5",
    "n <= 7.5",
    "n = 7.0::double",
    "day >= timestamp '1970-01-20 12:00'",
    "ts < date '1970-01-01'",
    "d = 0.351",
  ];
  for (const [name, operator, places] of fc.sample(filter, { numRuns: 14, seed: partitionBy.join().length })) {
    const [texts] = await duck(`select ${places.map((i) => `(${COLUMNS[name](i)})::varchar`)}`);
    filters.push(`${name} ${operator} (${texts.map((text) => `'${text}'`)})`);
  }
  const found = await lake.sql(async (db) => {
    const tables = { t: db.iceberg("t") };
    const ids = async (where) =>
      (await db.query(`select id from t where ${where} order by id`, { tables }).collect()).map(({ id }) => id);
    return Promise.all(filters.map(async (where) => [where, await ids(where)]));
  });
  for (const [where, ids] of found)
    expect(ids, where).toEqual((await duck(`select id from (${rows}) where ${where} order by id`)).flat());
});

test("a scan reads only the partitions, files and row groups that may match", async () => {
  const lake = new Lake();
  const rows = (from) =>
    `select i as id, i % 10 as shop, 'x' || (i % 7) as tag from range(${from}, ${from + 700}) t(i)`;
  for (const from of [0, 700]) await lake.append("t", rows(from), { partitionBy: "bucket(1000, tag)" });
  await lake.append("large", "from range(250000) t(id)");
  const read = async (table, where) => {
    const { metrics } = await observeSql((db) =>
      db.query(`from t where ${where}`, { tables: { t: db.iceberg(lake.path(table)) } }).count(),
    );
    return metrics.recordsRead;
  };
  expect(await read("t", "shop = 3")).toBe(1400);
  expect(await read("t", "id > 800")).toBe(700);
  expect(await read("t", "tag = 'x3' and id < 5")).toBe(100);
  await lake.append("days", "select now() - to_days(i::int * 10) as placed from range(3) t(i)", {
    partitionBy: "day(placed)",
  });
  expect(await read("days", "placed > now() - interval 1 day")).toBe(1);
  const edges = "from (values ('01 23:59:59.999999'), ('02 00:00:00'), ('02 23:59:59.999999'), ('03 00:00:00')) t(own)";
  for (const type of ["timestamp", "timestamptz"]) {
    await lake.append(type, `select ('2026-01-' || own)::${type} as placed ${edges}`, { partitionBy: "hour(placed)" });
    const found = [];
    for (const test of ["= '2026-01-02'", "in (date '2026-01-03', null)", ">= '2026-01-02'", "<= '2026-01-02'"]) {
      found.push(await read(type, `placed::date ${test}`));
    }
    expect(found).toEqual([2, 1, 3, 3]);
  }
  expect(await read("large", "id > 249000")).toBeLessThan(10_000);
});
