import { readdirSync, readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { duck, FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => /part-/.test(name))
    .sort();
const typesOf = async (table) => Object.fromEntries((await table.schema()).map(({ name, type }) => [name, type]));

describe("Parquet", () => {
  test("files whose columns differ are united by name", async () => {
    const path = await folderOf({
      "t/[1]*.parquet": "select 1 as id, {a: 1} as s",
      "t/day=007/2.parquet": "select 'x' as note, 2.5::double as ID, {b: 2} as s",
    });
    const rows = await runSql((db) =>
      db.sql`from ${db.parquet(path("t"), { minPartitions: 2 })} order by id`.collect(),
    );
    expect(rows).toEqual([
      { id: 1, s: { a: 1, b: null }, note: null, day: null },
      { id: 2.5, s: { a: null, b: 2 }, note: "x", day: "007" },
    ]);
  });

  test("files that share a task each keep their own types", async () => {
    const path = await folderOf({
      "t/a.parquet": "select 1.5::decimal(4, 1) as n, {a: 1} as s",
      "t/b.parquet": "select 1.125::decimal(6, 3) as n, {a: 2, b: 3} as s",
      "t/c.parquet": "select 0.1::double as n, {c: 4} as s",
    });
    const { result, jobs } = await observeSql((db) => db.parquet(path("t")).collect());
    expect(jobs.at(-1).partitions).toHaveLength(1);
    expect(result).toEqual([
      { n: 1.5, s: { a: 1, b: null, c: null } },
      { n: 1.125, s: { a: 2, b: 3, c: null } },
      { n: 0.1, s: { a: null, b: null, c: 4 } },
    ]);
  });

  test("a scan reads only the folders, row groups and columns that it needs", async () => {
    const rows = "select i, md5(i::varchar) as text from range(20480) t(i)";
    const files = { "t/y=1/a.parquet": rows, "t/y=2/a.parquet": rows, "t/y=10/a.parquet": new Uint8Array(99) };
    const path = await folderOf(files, ", row_group_size 2048");
    const read = (where: string, from = "t") =>
      observeSql((db) => {
        const t = db.parquet(path("t"), { schema: { y: "int" } });
        return db.query(`select count(i)::int as n from ${from} where ${where}`, { tables: { t } }).collect();
      });
    const { result, metrics } = await read("y < 2 and i between 3000 and 5000");
    expect([result, metrics.recordsRead]).toEqual([[{ n: 2001 }], 4096]);
    expect(metrics.bytesRead).toBeLessThan(readFileSync(path("t/y=1/a.parquet")).length / 10);
    const united = await read("(y = 1 and i = 5) or (y = 2 and i = 6)", "(from t union all from t)");
    expect([united.result, united.metrics.recordsRead]).toEqual([[{ n: 4 }], 4 * 2048]);
    expect((await read("y = 1 and i = '7'::varchar")).result).toEqual([{ n: 1 }]);
    await expect(read("y > 2")).rejects.toThrow(/y=10.a.parquet is not Parquet/);
  });

  test("each row group is read by one task, even beside a column named as DuckDB's row number is", async () => {
    const files = {
      "a.parquet": "select i from range(10000) t(i)",
      "b.parquet": "select i, 5 as file_row_number from range(10000) t(i)",
    };
    const path = await folderOf(files, ", row_group_size 2048");
    const { result, jobs } = await observeSql((db) =>
      db.sql`select count(*) as n, sum(i) as s from ${db.parquet(path(""), { minPartitions: 7 })}`.collect(),
    );
    expect(result).toEqual([{ n: 20000n, s: 99990000n }]);
    expect(jobs[0].rdds[0].numPartitions).toBeGreaterThan(3);
  });
});

describe("CSV and JSON", () => {
  test("a column has one type in all files, however each was saved", async () => {
    const path = await folderOf({
      "t/a.csv": "id,price,zip,day,at\n1,2,10115,2024-01-01,\n",
      "t/b.csv.gz": gzipSync('\uFEFFPrice;ID;zip;at;ok\r\n\r\n2.5;2;01067;2024-01-01T10:00:00+02:00;"TRUE"\r\n'),
      "header.csv": "a,b\n",
    });
    const [types, rows, empty] = await runSql(async (db) => {
      const t = db.csv(path("t"), { minPartitions: 2 });
      return [
        await typesOf(t),
        await t.collect(),
        await db.sql`select count(a) as n from ${db.csv(path("header.csv"))}`.collect(),
      ];
    });
    expect(types).toEqual({
      id: "BIGINT",
      price: "DOUBLE",
      zip: "VARCHAR",
      day: "DATE",
      at: "TIMESTAMP WITH TIME ZONE",
      ok: "BOOLEAN",
    });
    expect(rows).toEqual([
      { id: 1n, price: 2, zip: "10115", day: new Date("2024-01-01"), at: null, ok: null },
      { id: 2n, price: 2.5, zip: "01067", day: null, at: new Date("2024-01-01T08:00Z"), ok: true },
    ]);
    expect(empty).toEqual([{ n: 0n }]);
  });

  test("a value or a column that the sample missed is refused, and never rounded or dropped", async () => {
    const path = await folderOf({
      "t.csv": `n\n${"1\n".repeat(50_000)}1.5\n`,
      "t.jsonl": `${'{"n":1}\n'.repeat(50_000)}{"m":1}\n`,
    });
    const result = await runSql(async (db) => [
      await db.sql`select sum(n) from ${db.csv(path("t.csv"))}`.collect().catch(String),
      await db.sql`select sum(n) as n from ${db.csv(path("t.csv"), { schema: { n: "decimal(9, 1)" } })}`.collect(),
      await db.json(path("t.jsonl")).collect().catch(String),
    ]);
    expect(result).toEqual([
      expect.stringMatching(/t.csv: "n" is '1.5', and does not fit BIGINT/),
      [{ n: 50_001.5 }],
      expect.stringMatching(/"m" was not in the rows that were sampled/),
    ]);
  });

  test("a CSV field whose type is nested holds JSON", async () => {
    const path = await folderOf({ "t.csv": 'doc,list\n"{""a"": 1}","[1, 2]"\n' });
    const rows = await runSql((db) => {
      const t = db.csv(path("t.csv"), { schema: { doc: "json", list: "int[]" } });
      return db.sql`select doc ->> 'a' as a, list from ${t}`.collect();
    });
    expect(rows).toEqual([{ a: "1", list: [1, 2] }]);
  });

  test("JSON keeps its nesting and its long ids, and a folder that is filtered out is not read", async () => {
    const path = await folderOf({
      "t/day=1/a.json":
        '[{"id": 9007199254740993, "user": {"tags": ["a"]}, "any": 1}, {"user": {"age": 3}, "any": "x"}]',
      "t/day=2/a.json": "{broken",
    });
    const rows = await runSql((db) => db.sql`from ${db.json(path("t"))} where day = '1'`.collect());
    expect(rows).toEqual([
      { id: 9007199254740993n, user: { tags: ["a"], age: null }, any: "1", day: 1n },
      { id: null, user: { tags: null, age: 3n }, any: "x", day: 1n },
    ]);
  });
});

test("an RDD's values arrive in the types of its schema, or are refused", async () => {
  const row = {
    id: 2n ** 62n,
    x: Number.NaN,
    at: new Date(5),
    day: new Date(0),
    raw: new Uint8Array([92, 0]),
    list: [1, null],
    doc: { a: "b" },
    text: 'a\n"',
  };
  const schema = {
    id: "int64",
    x: "double",
    at: "timestamp",
    day: "date",
    raw: "bytes",
    list: "int[]",
    doc: "json",
    text: "string",
  };
  const result = await runSql(async (db, sc) => [
    await db.table(sc.parallelize([row]), schema).collect(),
    await db
      .table(sc.parallelize([{ n: 1.5 }]), { n: "int" })
      .collect()
      .catch(String),
    await db.table(sc.emptyRDD(), { n: "int) from x --" }).collect().catch(String),
  ]);
  expect(result).toEqual([
    [row],
    expect.stringMatching(/"n" is 1.5, which does not fit/),
    expect.stringMatching(/type of "n" cannot be/),
  ]);
});

describe("saving", () => {
  test("names folders as an RDD does, and keeps a sum's digits", async () => {
    const path = await folderOf();
    const saved = await runSql(async (db, sc) => {
      const rows = sc.parallelize(
        ["a/b", "é é", null, "NULL"].map((key) => ({ key, n: 2n ** 62n + 1n, at: new Date(1000), x: 2 })),
        1,
      );
      const t = db.table(rows, { key: "varchar", n: "bigint", at: "timestamp", x: "double" });
      const partitionBy = ["key", "at", "x"];
      await rows.saveAsJsonl(path("rdd"), { partitionBy });
      await t.saveAsJsonl(path("sql"), { partitionBy });
      return db.sql`select sum(n) as n from ${t}`.saveAsParquet(path("sum"));
    });
    expect(filesIn(path("sql"))).toEqual(filesIn(path("rdd")));
    expect(saved).toMatchObject({ rows: 1, files: 1 });
    expect(await duck(`select n::varchar from '${path("sum")}/*.parquet'`)).toEqual([[String(2n ** 64n + 4n)]]);
  });

  test("merges or cuts files to a target size", async () => {
    const path = await folderOf();
    const saved = await runSql(
      async (db, sc) => {
        const t = db.table(
          sc.range(0, 40, 1, 4).map((n) => ({ n, odd: n % 2 })),
          { n: "int", odd: "int" },
        );
        const large = db.sql`select md5(i::varchar) as text, i % 2 as odd from range(20000) t(i)`;
        return [
          await t.saveAsParquet(path("one"), { targetFileSize: "1m" }),
          await t.saveAsCsv(path("two"), { targetFileSize: "1m", partitionBy: "odd" }),
          await large.saveAsJsonl(path("many"), { targetFileSize: "100k", partitionBy: "odd" }),
          await sc.jsonl(path("many")).count(),
        ];
      },
      { "sql.autoBroadcastJoinThreshold": -1 },
    );
    expect(saved).toMatchObject([{ rows: 40, files: 1 }, { rows: 40, files: 2 }, { rows: 20000 }, 20000]);
    expect(saved[2].files).toBeGreaterThan(3);
  });

  test.each([
    ["one file for each of a few folders", 5, "64m", 5],
    ["one file for each of many folders", 40, "64m", 40],
    ["a file from each task for folders too large for one", 5, "2k", 20],
  ])("writes %s", async (_, days, most, files) => {
    const part = (at: number) =>
      `select i + ${at} * 4000 as n, md5(n::varchar) as s, i % ${days} as day from range(4000) t(i)`;
    const path = await folderOf(Object.fromEntries([0, 1, 2, 3].map((at) => [`in/${at}.parquet`, part(at)])));
    const saved = await runSql(
      (db) => db.parquet(path("in"), { minPartitions: 4 }).saveAsParquet(path("out"), { partitionBy: "day" }),
      { "sql.autoBroadcastJoinThreshold": -1, "files.maxPartitionBytes": most },
    );
    expect(saved).toMatchObject({ rows: 16_000, files });
    const rows = (folder: string) => duck(`select n, s, day::int from '${path(folder)}/**/*.parquet' order by n`);
    expect(await rows("out")).toEqual(await rows("in"));
  });

  test("appends a bookmark's new files once, in the table's types", async () => {
    const path = await folderOf({ "in/a.csv": "n\n1\n", "out/part-00000.parquet": "select 0::smallint as n" });
    const result = await runSql(async (db) => {
      await db.csv(path("in"), { bookmark: "new" }).saveAsParquet(path("out"), { append: true });
      const refused = await db.sql`select 1.5 as n`.saveAsParquet(path("out"), { append: true }).catch(String);
      return [refused, await db.sql`from ${db.parquet(path("out"))} order by n`.collect()];
    });
    expect(result).toEqual([expect.stringMatching(/"n" is 1.5, which does not fit SMALLINT/), [{ n: 0 }, { n: 1 }]]);
  });

  test("writes sorted parts, text that a spreadsheet will not run, and the columns of an empty table", async () => {
    const path = await folderOf();
    const [sorted, empty] = await runSql(async (db, sc) => {
      const t = db.table(
        sc.range(0, 50).map((n) => ({ n: (n * 7) % 50 })),
        { n: "int" },
      );
      await db.sql`from ${t} order by n`.saveAsParquet(path("sorted"));
      await db.sql`from ${t} where n < 0`.saveAsParquet(path("empty"));
      await db.sql`select '=1+1' as a, '-2' as b, [1] as c, timestamp '2024-01-01' as d`.saveAsCsv(path("csv"), {
        escapeFormulas: true,
      });
      return [
        await sc
          .parquet(path("sorted"))
          .map(({ n }) => n)
          .collect(),
        await typesOf(db.parquet(path("empty"))),
      ];
    }, FORCED);
    expect([sorted, filesIn(path("sorted")).length, empty]).toEqual([[...Array(50).keys()], 2, { n: "INTEGER" }]);
    expect(readFileSync(path("csv/part-00000.csv"), "utf8")).toBe("a,b,c,d\n'=1+1,-2,[1],2024-01-01T00:00:00Z\n");
  });
});

test("a CSV's columns keep its order, though some are named by whole numbers", async () => {
  const path = await folderOf({ "t.csv": "country,2020,2019\nno,5,7\n" });
  const answers = await runSql(async (db) => [
    await db.sql`select name, a::int as a from ${db.csv(path("t.csv"))} t(name, a, b)`.collect(),
    (await db.csv(path("t.csv"), { columns: ["Country", "2019"] }).schema()).map(({ name }) => name),
  ]);
  expect(answers).toEqual([[{ name: "no", a: 5 }], ["Country", "2019"]]);
});

test.each([
  ["t.jsonl", '{"shop":"a\\"9\\":","2026":NaN,"in":{"1":2},"2025":1}\n'],
  ["t.json", '[{"shop": "a", "2026": 2, "in": null, "2025": 1}]'],
  ["one.json", '{\n "shop": "a",\n "2026": 2,\n "in": 3,\n "2025": 1\n}\n'],
])("so do those of %s", async (name, text) => {
  const path = await folderOf({ [name]: text });
  const columns = await runSql((db) => db.json(path(name)).schema());
  expect(columns.map(({ name }) => name)).toEqual(["shop", "2026", "in", "2025"]);
});
