// Which exchanges a query gets. That its rows are right is for the differential test.
import { describe, expect, test } from "vitest";
import { bindQuery } from "../../../lib/api/sql/bind/bind-query.ts";
import { planNext } from "../../../lib/api/sql/plan/planner.ts";
import { parseConf } from "../../../lib/core/conf/parse-conf.ts";
import { FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const MB = 2 ** 20;
const SIZES = { big: 900 * MB, other: 600 * MB, medium: 20 * MB, small: MB, scattered: MB };
const columns = ["k", "v"].map((name) => ({ name, type: "INTEGER" }));
const sources = new Map(
  Object.entries(SIZES).map(([name, bytes]) => [name, { columns, rows: bytes / 8, distinct: {} }]),
);

/** Plans a query to its end. `measured` gives the bytes in each bucket of the stages that are run, in turn. */
async function plan(text: string, measured?: number[][]) {
  const tables = new Map([...sources.keys()].map((name) => [name, name]));
  const bound = await bindQuery([{ name: "query", text, tables, params: new Map() }], sources);
  const scans = Object.fromEntries(
    Object.entries(bound.scans).map(([name, { source }]) => [
      name,
      { bytes: SIZES[source], partitions: source === "small" ? 1 : 4, files: source === "scattered" ? 5000 : 4 },
    ]),
  );
  const conf = parseConf({ "default.parallelism": 2, "sql.shuffle.partitions": 4 });
  const submitted = [];
  for (;;) {
    const { stages, measure, result } = planNext(bound.query, scans, conf, submitted, measured !== undefined);
    for (const stage of stages) {
      const byBucket = measure.includes(stage.id) ? measured.shift().map((size) => size * MB) : undefined;
      const byTask = stage.tasks.map(() => (byBucket ?? []).reduce((a, b) => a + b, 0) / stage.tasks.length);
      submitted.push({ stage, sizes: byBucket && { byBucket, byTask } });
    }
    const exchanges = submitted.map(({ stage }) => stage.exchange.description.replace(/_\d+/g, ""));
    if (result) return { exchanges, tasks: result.tasks.length };
  }
}

test.each([
  ["select k + 1 from big where v > 0 union all select k from other", [], 8],
  ["select k, count(*) from small group by k order by 2", [], 1],
  ["from big join small using (k)", [], 4],
  ["from big join medium using (k)", [], 4],
  ["from big join medium using (k) where medium.v = 1", ["copied to every task for a join"], 4],
  ["from medium m where v = 1 and exists (from medium where k = m.k)", ["hashed on k", "hashed on k"], 4],
  ["select count(*) from scattered", ["gathered in one task for an aggregate"], 1],
  ["from small left join big using (k)", ["hashed on k", "hashed on k"], 4],
  ["select k, median(big.v) from big join other using (k) group by k", ["hashed on k", "hashed on k"], 4],
  ["from big where v > (select avg(v) from other o where o.k = big.k)", ["hashed on k", "hashed on k"], 4],
  ["from big where k not in (select k from small)", [], 4],
  ["select count(distinct v) from big", ["hashed on tallied", "gathered in one task for an aggregate"], 1],
  ["from big qualify rank() over (partition by k order by v) = 1", ["hashed on k"], 4],
  ["from big except from other", ["hashed on k, v", "hashed on k, v"], 4],
  ["from big order by v limit 3", ["gathered in one task to merge the first rows of each"], 1],
  ["from (from big order by v) limit 3", ["gathered in one task to merge the first rows of each"], 1],
  ["from big order by v", ["kept, to be sampled for a sort", "gathered in one task as a sample", "ranged on v"], 4],
  ["from big positional join small", ["gathered in one task for a POSITIONAL join"], 1],
])("%s", async (text, exchanges, tasks) => {
  expect(await plan(text)).toEqual({ exchanges, tasks });
});

test("a deep nest of queries that cannot be cut is planned at once", async () => {
  const nest = Array.from({ length: 20 }).reduce((inner) => `(select #1 as k from ${inner} where k > 0)`, "small");
  expect(await plan(`from ${nest}`)).toEqual({ exchanges: [], tasks: 1 });
});

describe("with measured sizes", () => {
  const JOIN = "from big join other using (k)";

  test("small buckets share a task", async () => {
    expect((await plan("select k, sum(v) from big group by k", [[5, 5, 5, 5]])).tasks).toBe(2);
  });

  test("a side that turns out small is copied, and the other never moves", async () => {
    expect(await plan(JOIN, [[1, 1, 1, 1]])).toEqual({ exchanges: ["hashed on k"], tasks: 4 });
  });

  test("a side that turns out large is not copied", async () => {
    const { exchanges } = await plan(`${JOIN} where other.v = 1 and other.k = 2 * other.v and other.k < 9`, [
      [500],
      [99, 99, 99, 99],
      [99, 99, 99, 99],
    ]);
    expect(exchanges).toEqual(["copied to every task for a join", "hashed on k", "hashed on k"]);
  });

  test("a skewed bucket is split, unless the other side's unmatched rows are kept", async () => {
    const sizes = () => [
      [30, 30, 30, 30],
      [30, 600, 30, 30],
    ];
    expect((await plan(JOIN, sizes())).tasks).toBe(3 + 4);
    expect((await plan("from big right join other using (k)", sizes())).tasks).toBe(4);
  });
});

test("a skewed join that is split gives every row once", async () => {
  const skewed = (part: number) => `select if(i % 50 = 0, i % 7, 1) as k, hash(i, ${part}) as v from range(3000) t(i)`;
  const path = await folderOf({
    "a/0.parquet": skewed(0),
    "a/1.parquet": skewed(1),
    "b.parquet": "from range(5) t(k), range(2) u(n)",
  });
  const conf = { "sql.autoBroadcastJoinThreshold": -1, "files.maxPartitionBytes": "30k", "sql.shuffle.partitions": 2 };
  const { result, metrics } = await observeSql(
    (db) =>
      db.sql`select k, count(*)::int as n from ${db.parquet(path("a"))} left join ${db.parquet(path("b.parquet"))} using (k) group by k order by k`.collect(),
    { conf },
  );
  expect(result.map(({ n }) => n)).toEqual([36, 11_796, 36, 36, 32, 16, 16]);
  expect(metrics.shuffleRecordsRead).toBeGreaterThan(metrics.shuffleRecordsWritten);
});

test("a condition that may fail still leaves folders unread, from outside a subquery that drops rows", async () => {
  const path = await folderOf({ "t/day=1/a.parquet": "select 1 as k", "t/day=2/a.parquet": "select 1 as k" });
  const text = await runSql((db) =>
    db.sql`from (from ${db.parquet(path("t"))} where k > 0) where day::int + 1 = 3`.explain(),
  );
  expect(text).toContain("1 of 2 folders");
});

test("a join leaves unread the folders that its copied side has no key for, unless their rows are kept", async () => {
  const days = Object.fromEntries([1, 2, 3, 4].map((day) => [`sales/day=${day}/a.parquet`, "from range(100) r(n)"]));
  const path = await folderOf({
    ...days,
    "days.parquet": "select i::int as day, i % 2 = 0 as is_even from range(1, 1001) r(i)",
  });
  const read = async (sql: string) => {
    const { result, metrics } = await observeSql(
      (db) => {
        const tables = {
          sales: db.parquet(path("sales"), { minPartitions: 2 }),
          days: db.parquet(path("days.parquet")),
        };
        return db.query(sql, { tables }).count();
      },
      { conf: { "sql.session.timeZone": "Asia/Tokyo" } },
    );
    // Each task reads all the thousand days too.
    return { rows: result, read: metrics.recordsRead % 1000 };
  };
  expect(await read("from sales join days using (day) where is_even and days.day < 9")).toEqual({
    rows: 200,
    read: 200,
  });
  expect(await read("from sales where day in (select day from days where day > 3)")).toEqual({ rows: 100, read: 100 });
  expect(await read("from sales semi join (from days where day % 400 = 0) using (day)")).toEqual({ rows: 0, read: 0 });
  const inTokyo = "from days where day = day(timestamptz '2026-01-01 20:00:00+00')";
  expect(await read(`from sales semi join (${inTokyo}) using (day)`)).toEqual({ rows: 100, read: 100 });
  expect(await read("from sales anti join (from days where day > 3) using (day)")).toEqual({
    rows: 300,
    read: 400,
  });
});

test("explain shows each stage's inputs, SQL and exchange", async () => {
  const path = await folderOf({
    "orders/day=1/a.parquet": "select 1 as k, 2 as v",
    "orders/day=2/a.parquet": "select 1 as k, 2 as v",
  });
  const text = await runSql(
    (db) => db.sql`select k, count(*) from ${db.parquet(path("orders"))} where day = '2' group by k`.explain(),
    FORCED,
  );
  expect(text).toMatch(
    /^Stage 1: 1 task\n {2}reads a share of orders as \w+ \(k, day; 1 of 2 folders\)\n {4}SELECT.*hashed on k_\d+, in 2 buckets\n\nStage 2: 2 tasks/s,
  );
});
