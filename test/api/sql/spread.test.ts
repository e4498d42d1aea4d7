// Everyday queries whose simplest plan would send a whole table through one task.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { DuckDb } from "../../../lib/data/sql/duckdb.ts";
import { streamRows } from "../../../lib/data/sql/js-values.ts";
import { FORCED, folderOf, observeSql } from "./folder.ts";
import { bindInMemory } from "./stages-in-memory.ts";

const [ROWS, PARTS] = [16_000, 4];
const SETTINGS = { ...FORCED, "sql.shuffle.partitions": PARTS, "files.maxPartitionBytes": "2k" };

let db: DuckDb;
let sources: Parameters<typeof bindInMemory>[2];

beforeAll(async () => {
  db = await DuckDb.open();
  await db.run(`
    create temp table t_parts as select i // ${ROWS / PARTS} as part, i as id, (i % 2)::int as flag, (hash(i) % 1000003)::int as n,
      'name ' || i % 9000 as name, (hash(i, 1) % 99999 / 100)::decimal(9, 2) as price, {a: i % 5000, b: i % 7} as pair,
      timestamp '2026-01-01' + to_seconds(i * 61) as seen
    from range(${ROWS}) r(i);
    create temp view t as select * exclude (part) from t_parts`);
  sources = new Map([["t", { columns: await db.describe("from t"), rows: ROWS, distinct: {}, partitions: PARTS }]]);
});

afterAll(() => db.close());

async function spread(sql: string) {
  let heaviest = 0;
  const rows = await (await bindInMemory(db, sql, sources))(SETTINGS, (load) => {
    heaviest = Math.max(heaviest, load);
  });
  return { rows, heaviest };
}

/** A number says how many times the query needs each row, if not once. A task may also read a sample of the others. */
test.each([
  ["select count(distinct n), count(distinct name), sum(price) from t", 2],
  ["select flag > 5, count(distinct n) from t group by 1"],
  ["select id, flag, sum(n) from t group by rollup (flag, id)"],
  ["select flag, count(distinct name) from t group by cube (flag)", 2],
  ["select id, sum(n) / sum(sum(n)) over (), (select max(n) from t) from t group by all"],
  ["select id, price / sum(price) over () from t"],
  ["select id, row_number() over (order by n, id), sum(price) over (order by n, id) from t"],
  ["select id, row_number() over () from t"],
  ["select id, seen - lag(seen) over (order by seen), lead(name, 3, 'none') over (order by n desc, id) from t"],
  ["select id, lag(n, -2) over (), lead(n, 0) over (), row_number() over () from t"],
  ["select id, sum(price) over w, list(flag) over w from t window w as (order by n, id rows 2 * 3 preceding)"],
  [
    "select id, first_value(n) over w, median(n) filter (flag = 1) over w from t window w as (order by name, id rows between 2 following and 40 following)",
  ],
  ["select id, max(n) over (order by id rows between 900 preceding and 900 following exclude current row) from t"],
  ["select distinct on (n % 999) id from (from t order by name desc, id)"],
  ["select distinct on (name) id from (from t order by n, id) order by name, flag"],
  ["select distinct on (name) id from t order by name"],
  ["select name.upper(), pair.*, unnest(pair), columns('^(id|n)$') + 1 from t"],
  ["select pair, (flag, name), count(*) from t group by all"],
  ["from t where (id, flag) in (select n, flag from t)", 2],
  ["pivot t on flag using sum(price), count(*) group by name"],
  ["pivot (select id % 365 as day, n % 50 as shop, price from t) on day using sum(price)"],
  ["unpivot (select name, id, n from t) on id, n"],
  ["select column_name, min, max, approx_unique, count, null_percentage from (summarize t)"],
  ["select count(*) from t using sample 100"],
  ["select hash(id), count(*) from t group by 1"],
  ["select count(*) from t using sample 10% (reservoir)"],
  ["select l.id, r.id from t l asof join t r using (name, seen)", 2],
  ["from generate_series((select min(seen) from t), (select max(seen) from t), interval 1 day)"],
  [
    "select any_value(name), last(n), mode(id // 3 * (id > 9)::int), histogram(flag), approx_top_k(id % 3 // 2, 1), regr_slope(n, id)::float from t",
  ],
  ["select median(n), quantile_cont(n, 0.9)::float, quantile_disc(n, [0.1, 0.999]) from t"],
  [
    "select quantile_disc(id, [0, 0.2, 0.21, 0.7, 1]), quantile_disc(id // 3000, -0.3), median(name) filter (id > 7777) from t",
    2,
  ],
  ["select id // 10 as ten, grouping(id // 10), median(n), count(*) from t group by rollup (id // 10)"],
  [
    "select id % 50 as a, n % 50 as b, grouping(b, a, b), median(n), count(distinct flag) from t group by cube (a, b)",
    6,
  ],
  ["select quantile_cont(price, [0.123, 0.9]), quantile_cont(seen, 0.3) from t", 2],
  ["select l.id from t l join t r on l.seen::timestamp_ns = r.seen", 2],
  ["select l.id from t l join t r on l.seen::timestamptz::timestamptz_ns = r.seen::timestamptz", 2],
  ["select seen::timestamptz::timestamptz_ns, count(*) from t group by all"],
  ["select id from t where seen::timestamptz in (select seen from t)", 2],
  ["select mode() within group (order by n desc) from t"],
  ["select mode() within group (order by [if(flag = 0, to_days(n), to_hours(n))] desc) from t"],
  [
    "select first(name order by n desc, id), last(pair order by seen) filter (flag = 1), arbitrary(id order by -id) from t",
  ],
  [
    "select avg(to_seconds(n)), arg_max(name, (n, id)), arg_min(name, to_days(id::int)), arg_max(id::hugeint, id::hugeint) from t",
  ],
  ["select id, rank() over (order by {wait: [if(flag = 0, to_days(n), to_hours(n))]}) from t"],
  ["select flag > 5, mode(id // 3 * (id > 9)::int), histogram(n % 3) from t group by 1"],
  ["select id, n from t order by columns('^(n|id)$') limit 5"],
  ["select any_value(nullif(n % 3, 0) order by n, id), mode(flag order by n desc, id) from t"],
  ["from (select name, flag, n % 3 as m, price from t) pivot (sum(price) for (flag, m) in ((0, 1), (1, 2)))"],
  ["select struct_pack(id, flag), hash(t), count(*) from t group by all"],
  ["select #1, main.upper(name), list_transform([1, 2], lambda n: n + id) from t"],
  ["select id, ntile(4::int) over (order by id) from t"],
  ["select quantile_cont(seen::time, 0.3) from t"],
  ["select distinct name from t order by length(name), name limit 2 + 3"],
  ["select id from t where id not in (select n from t)", 2],
  ["select id, id in (select nullif(n, 5 + n % 1000) from t) from t", 2],
  ["select bin, count from histogram_values(t, flag, technique := 'sample')"],
])("%s", async (query, tables = 1) => {
  const sql = `select count(*) as n, sum(hash(*columns(*)))::varchar as digest from (${query})`;
  const expected = [];
  for await (const batch of streamRows(db, sql, "string")) expected.push(...batch);
  const { rows, heaviest } = await spread(sql);
  expect(rows).toEqual(expected);
  expect(heaviest).toBeLessThan(tables * ROWS * 0.55);
});

test("a histogram that would have one key twice says what to change", async () => {
  await expect(spread("select histogram(name, ['', 'name 5']) from t")).rejects.toThrow(
    "under the key '', which is one of its bins too. Leave that bin out",
  );
  const { rows } = await spread("select histogram(name, ['', 'z']) as counts from t");
  expect(rows).toEqual([{ counts: { "": 0n, z: BigInt(ROWS) } }]);
});

test("a window that cannot be spread does send every row through one task", async () => {
  expect(
    (await spread("select max(previous) from (select lag(n ignore nulls) over (order by id) as previous from t)"))
      .heaviest,
  ).toBe(ROWS);
});

test("windows with one order agree on the order of rows that tie", async () => {
  const { rows } = await spread(`
    select id, row_number() over w as place, lag(id) over w as before, lead(id) over w as after
    from t window w as (order by n % 40) order by place`);
  const ids = rows.map(({ id }) => id);
  expect(new Set(ids).size).toBe(ROWS);
  expect(rows.map(({ before }) => before)).toEqual([null, ...ids.slice(0, -1)]);
  expect(rows.map(({ after }) => after)).toEqual([...ids.slice(1), null]);
});

test("a lag in the order of the rows leaves them in that order", async () => {
  const { rows } = await spread("select (id - lag(id, 1, -1) over ())::int as step, id::int as id from t");
  expect(rows).toEqual(Array.from({ length: ROWS }, (_, id) => ({ step: 1, id })));
});

test.each(["10% (bernoulli, 7)", "10% (system, 7)", "reservoir(1600 rows) repeatable (7)"])(
  "a sample with a seed is repeatable, and draws each task's rows apart: %s",
  async (clause) => {
    const sql = `select count(*)::int as n, count(distinct id % ${ROWS / PARTS})::int as places, avg(id) as mean from t using sample ${clause}`;
    const [{ rows }, again] = [await spread(sql), await spread(sql)];
    expect(again.rows).toEqual(rows);
    const [{ n, places, mean }] = rows;
    // Four standard deviations. Tasks that all drew alike would have a quarter as many places as rows.
    expect(Math.abs(n - 1600)).toBeLessThan(152);
    expect(Math.abs(mean - ROWS / 2)).toBeLessThan(440);
    expect(places).toBeGreaterThan(n * 0.75);
  },
);

// One DuckDB ignores the filter, unless the pivot has many values.
test("a pivot's aggregate keeps its filter", async () => {
  const { rows } = await spread("pivot (select flag, id from t) on flag in (0, 1) using max(id) filter (id < 10)");
  expect(rows).toEqual([{ 0: 8n, 1: 9n }]);
});

test("a sample with a seed draws rows that are alike one by one", async () => {
  const [{ n }] = (await spread("select count(*)::int as n from (select flag from t) using sample 10% (bernoulli, 7)"))
    .rows;
  expect(Math.abs(n - 1600)).toBeLessThan(152);
});

test("a sample of a sample with the same seed is smaller", async () => {
  const sql = "select count(*)::int as n from (from t using sample 20% (bernoulli, 7)) using sample 50% (bernoulli, 7)";
  expect(Math.abs((await spread(sql)).rows[0].n - 1600)).toBeLessThan(152);
});

describe("through files and the scheduler", () => {
  test.each([
    ["with s as (from t using sample 100) select count(*) from s a join s b using (id)", 100],
    ["with s as (from t using sample 100) select count(*) from (from s union from s)", 100],
    ["with s as (from t using sample 100) select count(*) from s a positional join s b where a.id = b.id", 100],
    ["with s as (select id, random() r from t) select count(*) from s natural join s b", 10_000],
    ["select sum(id) from (select distinct on (id % 100) id from (from t order by id desc))", 994_950],
    ["select sum(id) from (select distinct on (id % 100) id from t)", 4950],
    ["select sum(id) from (select distinct on (id % 3) id from t order by id % 3, id % 2, id // 5000)", 6],
  ])("in one task and in many, %s gives %d", async (sql, expected) => {
    const path = await folderOf({ "t.parquet": "select n as id from range(10000) r(n)" });
    for (const conf of [{}, FORCED]) {
      const { result } = await observeSql(
        (db) => db.query(`select (${sql})::int as n`, { tables: { t: db.parquet(path("t.parquet")) } }).collect(),
        { conf },
      );
      expect(result).toEqual([{ n: expected }]);
    }
  });

  test.each(["10% (bernoulli, 42)", "100 rows (reservoir, 42)"])(
    "a sample of %s has the same rows in every query",
    async (clause) => {
      const path = await folderOf({ "t.parquet": "select n as id, md5(n::varchar) as note from range(2000) r(n)" });
      const answers = [];
      for (const conf of [{}, FORCED]) {
        const { result } = await observeSql(
          async (db) => {
            const t = db.sql`select id, max(note) as note from ${db.parquet(path("t.parquet"))} group by id`;
            const sample = db.query(`from t using sample ${clause}`, { tables: { t } });
            const ids = (await sample.collect()).map(({ id }) => id);
            const rest = await db.sql`select id from ${t} anti join ${sample} using (id)`.collect();
            expect(new Set([...ids, ...rest.map(({ id }) => id)]).size).toBe(2000);
            expect([ids.length + rest.length, await sample.count()]).toEqual([2000, ids.length]);
            return ids.sort();
          },
          { conf },
        );
        answers.push(result);
      }
      expect(answers[0].length).toBeGreaterThan(99);
      expect(answers[1]).toEqual(answers[0]);
    },
  );

  test("summarize and describe take another query", async () => {
    const { result } = await observeSql(async (db) => {
      const query = db.sql`select range as id from range(3)`;
      return [await db.sql`summarize ${query}`.collect(), await db.sql`describe ${query}`.collect()];
    });
    expect(result).toMatchObject([[{ column_name: "id", max: "2" }], [{ column_name: "id", column_type: "BIGINT" }]]);
  });

  test("a total has its row even if every folder is left unread, and rows are numbered in their order", async () => {
    const path = await folderOf({
      "t/day=1/a.parquet": "from range(2) r(n)",
      "t/day=2/a.parquet": "from range(2, 4) r(n)",
    });
    const { result } = await observeSql(
      async (db) => {
        const t = db.parquet(path("t"));
        return [
          await db.sql`select n, count(distinct n)::int as c from ${t} where day = '3' group by rollup (n)`.collect(),
          await db.sql`select (row_number() over () - n)::int as gap from ${t}`.collect(),
        ];
      },
      { conf: { ...FORCED, "files.maxPartitionBytes": "200b" } },
    );
    expect(result).toEqual([[{ n: null, c: 0 }], [1, 1, 1, 1].map((gap) => ({ gap }))]);
  });

  test("what is gathered and too large fails once, and says what to write", async () => {
    const path = await folderOf({ "0.parquet": "from range(1000) r(n)", "1.parquet": "from range(1000) r(n)" });
    const { result, failures } = await observeSql(
      (db) =>
        db.sql`select len(list(repeat(n::varchar, 30000))) from ${db.parquet(path(""))}`
          .collect()
          .catch((error) => error.message),
      { conf: FORCED, memory: 64 * 2 ** 20 },
    );
    expect(result).toMatch(/Too many rows are gathered in one task for the aggregate list\. Give it a group by/);
    expect([failures.length, result.includes("SET ")]).toEqual([1, false]);
  });

  test.each([
    ["select len(median(text)) from t group by k", /for the aggregate median, .* Use approx_quantile/],
    ["select len(list(text)) from t group by k", /for the aggregate list, .* Add a key to its group by/],
    ["select len(list(text) over (partition by k)) from t", /for the window list, .* Add a key to its partition by/],
  ])("so does a group that is too large: %s", async (query, advice) => {
    const rows = "select 1 as k, n from range(1000) r(n)";
    const path = await folderOf({ "0.parquet": rows, "1.parquet": rows });
    const sql = query.replace("text", "repeat(n::varchar, 30000)");
    const { result, failures } = await observeSql(
      (db) =>
        db
          .query(sql, { tables: { t: db.parquet(path("")) } })
          .collect()
          .catch((error) => error.message),
      { conf: FORCED, memory: 64 * 2 ** 20 },
    );
    expect(result).toMatch(advice);
    expect(failures).toHaveLength(1);
  });
});
