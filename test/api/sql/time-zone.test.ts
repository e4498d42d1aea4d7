import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parseConf } from "../../../lib/core/conf/parse-conf.ts";
import { DuckDb } from "../../../lib/data/sql/duckdb.ts";
import { Lake } from "../../data/tables/iceberg/lake.ts";
import { FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const inZone = (zone: string) => ({ "sql.session.timeZone": zone });
const OSLO = inZone("Europe/Oslo");
/** Its offset is no whole hour, and in 1850 was no whole minute. */
const INDIA = inZone("Asia/Kolkata");

test.each(["Mars/Olympus", "BST", "+01:00"])("%s is refused", (zone) => {
  expect(() => parseConf(inZone(zone))).toThrow(/such as Europe\/Oslo/);
});

test("queries in stages match one DuckDB in that zone, on the night that clocks change", async () => {
  const rows = (from: number) => `
    select range id, local, local at time zone 'UTC' instant
    from (select *, timestamp '2026-03-28 20:00' + to_minutes(20 * range) as local from range(${from}, ${from + 3}))`;
  const starts = [6, 9, 15, 19];
  const path = await folderOf(Object.fromEntries(starts.map((from) => [`t/${from}.parquet`, rows(from)])));
  const queries = [
    "select instant::date::varchar d, count(*) from t group by 1",
    "select a.id, b.id from t a join t b on a.local = b.instant",
    "select a.id, b.id from t a join (select id, local::timestamptz instant from t) b on a.local = b.instant",
    "select id from t where instant < '2026-03-29 00:10'",
    "select id from t where instant >= date '2026-03-29' and instant <= timestamp '2026-03-29 03:00'",
    "select id from t where local >= timestamptz '2026-03-29 03:10'",
    "select id from t where id = 6 + hour(timestamptz '2026-03-29 00:00Z')",
    "select epoch_ns(fine) from (select distinct ('1850-01-01 00:00:00.00000000' || id % 2 || 'Z')::timestamptz_ns fine from t)",
  ];
  const answers = await runSql(
    async (db) => {
      const tables = { t: db.parquet(path("t"), { minPartitions: 2 }) };
      const all = await Promise.all(queries.map((sql) => db.query(`from (${sql}) order by all`, { tables }).collect()));
      return all.map((each) => each.map(Object.values));
    },
    { ...FORCED, ...OSLO },
  );
  await DuckDb.use(async (db) => {
    await db.run(`SET SESSION TimeZone = 'Europe/Oslo'; CREATE TEMP TABLE t AS FROM '${path("t")}/*.parquet'`);
    await db.run("PRAGMA disable_optimizer");
    for (const [at, sql] of queries.entries()) {
      expect(answers[at], sql).toEqual(await db.rows(`from (${sql}) order by all`));
      expect(answers[at], sql).not.toEqual([]);
    }
  });
});

test("a Date is an instant, and folders are chosen by the zone's day", async () => {
  const path = await folderOf({
    "t/day=2026-01-05/a.parquet": "select timestamptz '2026-01-05 23:30Z' seen",
    "t/day=2026-01-06/a.parquet": "select timestamptz '2026-01-05 23:30Z' seen",
  });
  const { result, metrics } = await observeSql(
    (db) => {
      const [t, late] = [db.parquet(path("t")), new Date("2026-01-05T23:30Z")];
      return db.sql`select day, seen from ${t} where seen = ${late} and day = ${late}::date::varchar`.collect();
    },
    { conf: OSLO },
  );
  expect([result, metrics.recordsRead]).toEqual([[{ day: "2026-01-06", seen: new Date("2026-01-05T23:30Z") }], 1]);
});

test.each([{}, OSLO])("at time zone takes a Date for an instant: %o", async (conf) => {
  const rows = await runSql((db) => {
    const at = new Date("2024-07-01T00:30Z");
    return db.sql`
      select [${at} at time zone 'America/New_York', timezone(${"Asia/Tokyo"}, ${[at]}[1] + interval 1 hour)]::varchar[] as local
      where timestamp '2024-06-30 20:30' = (${at} at time zone 'America/New_York')`.collect();
  }, conf);
  expect(rows).toEqual([{ local: ["2024-06-30 20:30:00", "2024-07-01 10:30:00"] }]);
});

test("in UTC, a conversion leaves a query's other dates as timestamps", async () => {
  const path = await folderOf({ "t.parquet": "select '2024-07-01 00:30:00.000000001'::timestamp_ns as seen" });
  const rows = await runSql((db) => {
    const [t, at] = [db.parquet(path("t.parquet")), new Date("2024-07-01T00:30Z")];
    const sql = `
      select typeof($at) as type, [
        $at at time zone 'Asia/Tokyo', $at at time zone 'UTC' at time zone 'Asia/Tokyo',
        greatest(seen::timestamp, $at) at time zone 'UTC' at time zone 'Asia/Tokyo']::varchar[] as local
      from t where seen > $at`;
    return db.query(sql, { tables: { t }, params: { at } }).collect();
  });
  expect(rows).toEqual([{ type: "TIMESTAMP", local: new Array(3).fill("2024-07-01 09:30:00") }]);
});

describe("in UTC, a Date that reaches at time zone by another way", () => {
  const AT = new Date("2024-07-01T00:30Z");
  const answer = (sql: string) =>
    runSql((db) => {
      db.function("same", { args: ["int"], returns: "int" }, (n) => n);
      const t = db.sql`select 0 as n, '2024-07-01 00:30:00.000000001'::timestamp_ns as seen`;
      const text = `select (${sql})::varchar as local from t where seen > $at and same(n) = 0`;
      return db
        .query(text, { tables: { t }, params: { at: AT } })
        .collect()
        .catch(String);
    });

  test.each([
    "with p as (select $at as since) select since at time zone 'Asia/Tokyo' from p",
    "select timezone('Asia/Tokyo', day) from generate_series($at, $at, interval 1 day) days(day)",
    "select max(day) at time zone 'Asia/Tokyo' from (select unnest([$at]) as day)",
    "(case when n = 0 then $at end) at time zone 'Asia/Tokyo'",
    "($at + to_hours(n)) at time zone 'Asia/Tokyo'",
    "select a at time zone 'Asia/Tokyo' at time zone 'Asia/Tokyo' at time zone 'Asia/Tokyo' from (values ($at)) v(a)",
    "select first(a) over () at time zone 'Asia/Tokyo' from (unpivot (select $at as x) on x into name k value a)",
    "with recursive r(a) as (select $at union select a from r) select a at time zone 'Asia/Tokyo' from r",
  ])("is refused until it is cast: %s", async (sql) => {
    expect(await answer(sql)).toContain("with ::timestamptz if it is an instant");
    expect(await answer(sql.replaceAll("$at", "$at::timestamptz"))).toEqual([{ local: "2024-07-01 09:30:00" }]);
    expect(await answer(sql.replaceAll("$at", "$at::timestamp"))).toEqual([{ local: "2024-06-30 15:30:00+00" }]);
  });

  test.each([
    "select since at time zone 'Asia/Tokyo' from (select $at as since) where seen > since",
    "greatest(seen, $at) at time zone 'Asia/Tokyo'",
  ])("is refused where it also meets what takes no instant: %s", async (sql) => {
    expect(await answer(sql)).toContain("with ::timestamptz if it is an instant");
  });

  test("is not refused if it only chooses the rows", async () => {
    const sql = "(case when seen > $at then timestamp '2024-07-01 09:00' end) at time zone 'Asia/Tokyo'";
    expect(await answer(sql)).toEqual([{ local: "2024-07-01 00:00:00+00" }]);
  });
});

describe("outside UTC, a Date at midnight in UTC", () => {
  const DAY = new Date("2026-03-29");
  const count = (condition: string, at: unknown = DAY) =>
    runSql((db) => {
      const t = db.sql`select date '2026-03-29' as day, '2026-03-29' as folder, timestamptz '2026-03-29 00:00Z' as seen`;
      return db.query(`from t where ${condition}`, { tables: { t }, params: { at } }).count().catch(String);
    }, OSLO);

  test.each([
    ["day = $at"],
    ["day between $at and $at"],
    ["folder = $at"],
    ["day = $at::date"],
    ["not day not in $at", true],
  ])("is refused where it may stand for its day: %s", async (condition, isList) => {
    expect(await count(condition, isList ? [DAY] : DAY)).toContain("If it stands for its day");
    expect(await count(condition, isList ? ["2026-03-29"] : "2026-03-29")).toBe(1);
  });

  test.each([
    "seen = $at",
    "day < $at::timestamptz",
    "day::timestamptz < $at",
    "folder::timestamp with time zone < $at",
    "day = ($at at time zone 'UTC')",
  ])("is an instant where that is clear: %s", async (condition) => expect(await count(condition)).toBe(1));
});

test("a Date in a pivot's list must be cast, since it is matched as text", async () => {
  const day = new Date("2024-07-01");
  const [refusal, rows] = await runSql(async (db) => {
    const t = db.sql`select date '2024-07-01' as day, 1 as n`;
    return [
      await db.sql`pivot ${t} on day in (${day}) using max(n)`.collect().catch(String),
      await db.sql`pivot ${t} on day in (${day}::date) using max(n)`.collect(),
    ];
  });
  expect(refusal).toContain("needs the column's type");
  expect(rows).toEqual([{ "2024-07-01": 1 }]);
});

test("files are read and written as in UTC", async () => {
  const lines = "2026-03-29 02:30,2026-03-29 02:30\n1850-01-01 00:00:01Z,2026-01-01 12:00+03\n";
  const path = await folderOf({ "in.csv": `zoned,plain\n${lines}` });
  const saved = async (conf, at: number) => {
    await runSql(async (db) => {
      const t = db.csv(path("in.csv"), { schema: { zoned: "timestamptz", plain: "timestamp" } });
      await db.sql`select *, [zoned] list, zoned as key from ${t}`.saveAsJsonl(path(`out${at}`), {
        partitionBy: "key",
      });
    }, conf);
    const names = readdirSync(path(`out${at}`), { recursive: true }).filter((name) => /\.jsonl$/.test(String(name)));
    return names.sort().map((name) => [name, readFileSync(path(`out${at}/${name}`), "utf8")]);
  };
  const files = await saved(INDIA, 1);
  expect(files).toEqual(await saved({}, 2));
  expect(files[1][1]).toContain('{"zoned":"2026-03-29T02:30:00Z","plain":"2026-03-29T02:30:00Z"');
});

test("Iceberg's values and partitions are UTC's, whichever zone writes or reads", async () => {
  const lake = new Lake();
  const partitionBy = ["day(a)", "hour(b)", "c"];
  const write = (db, id: number, type: string, other: string) =>
    db
      .iceberg("t", { partitionBy })
      .append(
        db.query(
          `select ${id} id, x a, x b, x c, '2026-01-05 23:45Z'::${other} d from (select '2026-01-05 23:45Z'::${type} x)`,
        ),
      );
  await lake.sql((db) => write(db, 1, "timestamptz", "timestamp"));
  await lake.sql(
    (db) => Promise.all([write(db, 2, "timestamptz", "timestamp"), write(db, 3, "timestamp", "timestamptz")]),
    undefined,
    INDIA,
  );
  const values = { a: new Date("2026-01-05T23:45Z"), b: "2026-01-05 23:45", d: "2026-01-05T23:45:00Z" };
  await lake.sql((db) => db.iceberg("t").update(values, db.expr`id = 1`), undefined, INDIA);
  const matching = (conf, text: string) =>
    lake.sql(
      (db) =>
        db
          .query(`from t where a = '${text}' and b = '${text}' and c = '${text}' and d = '2026-01-05 23:45'`, {
            tables: { t: db.iceberg("t") },
          })
          .count(),
      undefined,
      conf,
    );
  expect([await matching({}, "2026-01-05 23:45"), await matching(INDIA, "2026-01-06 05:15")]).toEqual([3, 3]);
});
