import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { FORCED, observeSql, runSql } from "../../../api/sql/folder.ts";
import { Lake } from "./lake.ts";

const typesOf = async (table) => Object.fromEntries((await table.schema()).map(({ name, type }) => [name, type]));

describe("append", () => {
  test("values of every type come back as they went in", async () => {
    const lake = new Lake();
    const rows = `select 1 as id, true as yes, 9223372036854775807 as big, 0.1::float as f, 'nan'::double as x,
      -12.34 as d, 123456789012345678901234.5 as wide, date '1500-01-01' as day, time '23:59:59.999999' as t,
      timestamp '1969-12-31 23:59:59.999999' as local, timestamptz '2026-01-05 10:00:00+02' as "at", repeat('😀', 20) as text,
      '\\x00\\xff'::blob as bytes, 'f79c3e09-677c-4bbd-a479-3f349cb785e7'::uuid as u, {a: [{b: 1}, null], "c.""d": 'x'} as s,
      map {'k': {v: [1]}} as m
      union all by name select 2 as id`;
    expect(await lake.append("t", rows)).toEqual({ inserted: 2, updated: 0, deleted: 0, files: 1 });
    await lake.sql(async (db) => {
      const [table, query] = [db.iceberg("t"), db.query(rows)];
      expect(await table.schema()).toEqual(await query.schema());
      expect(await table.collect({ decimals: "string" })).toEqual(await query.collect({ decimals: "string" }));
    });
  });

  test("a type that Iceberg lacks is stored in one that holds it, or refused", async () => {
    const lake = new Lake();
    await lake.append(
      "t",
      "select 1::tinyint a, 2::uinteger b, sum(3) c, 'x'::enum('x') d, [1, 2]::int[2] e, '2026-01-01'::timestamp_ns f",
    );
    expect(await lake.sql((db) => typesOf(db.iceberg("t")))).toEqual({
      ...{ a: "INTEGER", b: "BIGINT", c: "DECIMAL(38,0)" },
      ...{ d: "VARCHAR", e: "INTEGER[]", f: "TIMESTAMP" },
    });
    for (const [rows, message] of [
      ["select interval 1 day as g", /g is INTERVAL, which an Iceberg table cannot hold/],
      ["select [] as g", /new column g.element is all null/],
      ["select '2026-01-01 00:00:00.000000001'::timestamp_ns as f", /f has the timestamp_ns .* does not fit timestamp/],
      ["select 'infinity'::timestamp as f", /f has the time infinity/],
    ])
      await expect(lake.append("t", rows)).rejects.toThrow(message);
  });

  test("columns are matched by name, added and widened, at any depth", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id, 1.5::decimal(4, 1) as price, 0.5::float as f, [{a: 1, b: 'x'}] as items");
    await lake.append(
      "t",
      "select [{c: true, A: 5000000000}] as items, 'new' as note, 2::bigint as ID, 2.5::decimal(9, 1) as price, 0.1::double as f",
    );
    await lake.append("t", "select 3::double as id, 3 as price, null::varchar as f");
    await lake.sql(async (db) => {
      expect(await typesOf(db.iceberg("t"))).toEqual({
        ...{ id: "BIGINT", price: "DECIMAL(9,1)", f: "DOUBLE", note: "VARCHAR" },
        items: "STRUCT(a BIGINT, b VARCHAR, c BOOLEAN)[]",
      });
      expect(await db.sql`from ${db.iceberg("t")} where id >= 1 order by id`.collect()).toEqual([
        { id: 1n, price: 1.5, f: 0.5, items: [{ a: 1n, b: "x", c: null }], note: null },
        { id: 2n, price: 2.5, f: 0.1, items: [{ a: 5000000000n, b: null, c: true }], note: "new" },
        { id: 3n, price: 3, f: null, items: null, note: null },
      ]);
    });
  });

  test("a value that would change is an error, and nothing is committed", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id, 1.5 as price, date '2026-01-01' as day, {a: 1} as s");
    for (const [rows, message] of [
      ["select 1.5::double as id", /id has the double 1.5, which does not fit int/],
      ["select 1.25 as price", /price has the decimal\(3, 2\) 1.25/],
      ["select timestamp '2026-01-01 10:00' as day", /day has the timestamp/],
      ["select '7' as id", /id has the string 7/],
      ["select true as id", /id is int in the table, and boolean in the rows/],
      ["select {a: [1]} as s", /s.a is int in the table, and list in the rows/],
    ])
      await expect(lake.append("t", rows)).rejects.toThrow(message);
    expect((await lake.metadata("t")).snapshots).toHaveLength(1);
  });

  test("text is parsed by the table's types, where its own sample suggests less", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id, 'v1' as release, 1.5::double as price, [1] as sizes");
    lake.write("in.csv", "id,release,price,sizes\n2,3.10,2,\n");
    await lake.sql((db) => db.iceberg("t").append(db.csv("in.csv")));
    expect(await lake.sql((db) => db.sql`select * exclude id from ${db.iceberg("t")} where id = 2`.collect())).toEqual([
      { release: "3.10", price: 2, sizes: null },
    ]);
  });

  test("a required column must have a value", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id, {a: 1} as s");
    const file = lake.path("t/metadata/v1.metadata.json");
    writeFileSync(file, readFileSync(file, "utf8").replace(/("name":"(id|a)","required":)false/g, "$1true"));
    await expect(lake.append("t", "select {a: 1} as s")).rejects.toThrow(/requires the column id/);
    await expect(lake.append("t", "select null::int as id")).rejects.toThrow(/requires a value in id/);
    await expect(lake.append("t", "select 2 as id, {a: null::int} as s")).rejects.toThrow(/requires a value in s.a/);
    await lake.append("t", "select 2 as id, null::struct(a int) as s");
    expect(await lake.ids("t")).toEqual([1, 2]);
  });

  test("no rows make a new table, and leave one that exists alone", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id where false");
    await lake.append("t", "select 1 as id, 2 as other where false");
    expect(await lake.sql(async (db) => [await typesOf(db.iceberg("t")), await db.iceberg("t").count()])).toEqual([
      { id: "INTEGER" },
      0,
    ]);
    expect(lake.files("t", ".json")).toHaveLength(1);
  });

  test("rows are brought together by partition, and stay spread over tasks", async () => {
    const lake = new Lake();
    const { result, jobs } = await observeSql(
      (db, sc) => {
        const rows = db.table(
          sc.range(0, 600, 1, 3).map((id) => ({ id, s: { a: `k${id % 2}` } })),
          { id: "int", s: "struct(a varchar)" },
        );
        return db.iceberg(lake.path("t"), { partitionBy: ["bucket(3, id)", "bucket(64, s.a)"] }).append(rows);
      },
      { conf: FORCED },
    );
    expect(result).toMatchObject({ inserted: 600, files: 6 });
    expect(jobs.at(-1).partitions).toHaveLength(2);
  });

  test("a partition that is far larger than the others is written by several tasks", async () => {
    const lake = new Lake();
    const conf = { "files.maxPartitionBytes": "64k", "sql.autoBroadcastJoinThreshold": -1 };
    const result = await runSql((db, sc) => {
      const rows = db.table(
        sc.range(0, 30_000, 1, 3).map((id) => ({ id })),
        { id: "int" },
      );
      return db
        .iceberg(lake.path("t"), { partitionBy: "day" })
        .append(db.sql`select id, md5(id::varchar) as text, 1 as day from ${rows}`);
    }, conf);
    expect(result).toMatchObject({ inserted: 30_000, files: 3 });
    expect(
      await lake.sql((db) => db.sql`select count(distinct id)::int as n from ${db.iceberg("t")}`.collect()),
    ).toEqual([{ n: 30_000 }]);
  });

  test("a partitionBy that cannot be met says why", async () => {
    const lake = new Lake();
    const rows = "select 1 as id, 'x' as text, now() as placed";
    for (const [partitionBy, message] of [
      ["day(plced)", /no column "plced". Did you mean "placed"/],
      ["day(text)", /text is string, and day takes date, timestamp, timestamptz/],
      ["bucket(id)", /must be a column, or year\(column\)/],
      ["bucket(0, id)", /must be a column/],
      [["day(placed)", "hour(placed)"], /repeats an earlier entry for placed/],
    ])
      await expect(lake.append("t", rows, { partitionBy })).rejects.toThrow(message);
    await lake.append("t", rows, { partitionBy: ["days(placed)", "truncate(text, 2)"] });
    const { warnings } = await observeSql((db) =>
      db.iceberg(lake.path("t"), { partitionBy: "id" }).append(db.query(rows)),
    );
    expect(warnings).toEqual([expect.stringContaining("is partitioned in another way")]);
  });

  test("a folder that holds something else, a copy of a table, and other versions are refused", async () => {
    const lake = new Lake();
    lake.write("plain/part-0.parquet", "rows");
    await expect(lake.append("plain", "select 1 as id")).rejects.toThrow(
      /is not an Iceberg table, and is not empty: it has part-0/,
    );
    await lake.append("t", "select 1 as id");
    cpSync(lake.path("t"), lake.path("copy"), { recursive: true });
    await expect(lake.append("copy", "select 2 as id")).rejects.toThrow(/was copied or moved/);
    await expect(lake.append("t/metadata/v1.metadata.json", "select 2 as id")).rejects.toThrow(/can only be read/);
    const file = lake.path("t/metadata/v1.metadata.json");
    writeFileSync(file, readFileSync(file, "utf8").replace('"format-version":2', '"format-version":3'));
    await expect(lake.append("t", "select 2 as id")).rejects.toThrow(/version 3. Flintwork writes only to version 2/);
    expect(await lake.ids("t")).toEqual([1]);
  });

  test("the readers and saves of plain folders leave a table alone", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    await expect(lake.sql((db) => db.parquet("t").count())).rejects.toThrow(/Read it with db.iceberg/);
    await expect(lake.run((sc) => sc.parquet("t/data").count())).rejects.toThrow(/Read it with db.iceberg/);
    for (const mode of [{ append: true }, { overwrite: true }, { overwrite: "all" }])
      await expect(lake.sql((db) => db.sql`select 2 as id`.saveAsParquet("t", mode))).rejects.toThrow(
        /Choose another path/,
      );
    expect(await lake.ids("t")).toEqual([1]);
  });
});

describe("overwrite", () => {
  const DAYS = "select i as id, nullif(i // 3, 2) as day from range(9) t(i)";

  test("replaces every row, and earlier states can still be read", async () => {
    const lake = new Lake();
    await lake.append("t", DAYS, { partitionBy: "day" });
    const result = await lake.sql(
      (db) => db.iceberg("t").overwrite(db.sql`from ${db.iceberg("t")} where id > 6`),
      "second",
    );
    expect(result).toEqual({ inserted: 2, updated: 0, deleted: 9, files: 1 });
    const [first, second] = await lake.sql((db) => db.iceberg("t").history());
    expect(second).toMatchObject({ parent: first.version, operation: "overwrite", runId: "second", isInMain: true });
    expect(second.summary).toMatchObject({ "added-records": "2", "deleted-records": "9", "total-records": "2" });
    expect(await lake.ids("t")).toEqual([7, 8]);
    expect(await lake.ids("t", { version: first.version })).toHaveLength(9);
    expect(await lake.ids("t", { version: BigInt(first.version) })).toHaveLength(9);
    expect(await lake.ids("t", { asOf: new Date(second.committedAt.getTime() - 1) })).toHaveLength(9);
    await expect(lake.ids("t", { asOf: new Date(0) })).rejects.toThrow(/no snapshot as of 1970/);
    await expect(lake.ids("t", { version: "constructor" })).rejects.toThrow(/no snapshot, tag or branch "constructor"/);
  });

  test("with a condition keeps the other rows, and those for which it is null", async () => {
    const lake = new Lake();
    await lake.append("t", DAYS, { partitionBy: "day" });
    const replace = (rows, where) => lake.sql((db) => db.iceberg("t").overwrite(db.query(rows), { where: where(db) }));
    expect(await replace("select 10 as id, 0 as day", (db) => db.expr`day = ${0}`)).toEqual({
      inserted: 1,
      updated: 0,
      deleted: 3,
      files: 1,
    });
    expect(
      await replace("select 11 as id, 1 as day, 'new' as note", (db) => db.expr`day >= 1 and id > 3 -- a part`),
    ).toMatchObject({ inserted: 1, deleted: 2 });
    expect(await lake.ids("t")).toEqual([3, 6, 7, 8, 10, 11]);
    await replace("select 1 as id where false", (db) => db.expr`id in (from ${db.sql`values (3), (7)`})`);
    expect(await lake.ids("t")).toEqual([6, 8, 10, 11]);
    await expect(replace("select 12 as id, 5 as day", (db) => db.expr`day = 0`)).rejects.toThrow(
      /new row is outside the condition/,
    );
    await expect(replace("select 12 as id", (db) => db.expr`day = 0`)).rejects.toThrow(
      /new row is outside the condition/,
    );
    await expect(replace(DAYS, () => "day = 0")).rejects.toThrow(/where must be a db.expr template/);
    await expect(replace(DAYS, () => undefined)).rejects.toThrow(/where must be a db.expr template/);
    await expect(replace(DAYS, (db) => db.expr`day < year(now())`)).rejects.toThrow(/cannot read the clock/);
    await expect(replace(DAYS, (db) => db.expr`dya = 0`)).rejects.toThrow(/dya/);
    expect(await lake.ids("t")).toEqual([6, 8, 10, 11]);
  });

  test("applies to what the run has itself written", async () => {
    const lake = new Lake();
    await lake.append("t", "select 100 as id, 0 as day");
    await lake.sql(async (db) => {
      const t = db.iceberg("t");
      await t.append(db.query(DAYS));
      await t.overwrite(db.sql`select 20 as id, 0 as day`, { where: db.expr`day = 0` });
      await t.overwrite(db.sql`select 21 as id, 1 as day`, { where: db.expr`day = 1` });
    });
    expect(await lake.ids("t")).toEqual([6, 7, 8, 20, 21]);
    const { snapshots } = await lake.metadata("t");
    expect(snapshots.map(({ summary }) => summary.operation)).toEqual(["append", "append", "overwrite", "overwrite"]);
    expect(snapshots[2].summary).toMatchObject({ "deleted-records": "1", "added-position-deletes": "3" });
    await lake.sql(async (db) => {
      await db.iceberg("t").append(db.sql`select 30 as id`);
      expect(await db.iceberg("t").overwrite(db.sql`select 31 as id`)).toMatchObject({ deleted: 6 });
    });
    expect(await lake.ids("t")).toEqual([31]);
  });
});

test("a new field with only nulls waits for a value, and none may take a partition field's name", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 id, date '2026-01-05' placed, null coupon, {a: 1, b: null} s", {
    partitionBy: "day(placed)",
  });
  await lake.append("t", "select 2 id, null coupon, {a: 2, c: null} s");
  await lake.append("t", "select 3 id, 5 coupon, {b: 'x'} s");
  await expect(lake.append("t", "select 4 id, 1 placed_day")).rejects.toThrow(/has a partition field "placed_day"/);
  expect(await lake.sql((db) => db.sql`select coupon, s from ${db.iceberg("t")} order by id`.collect())).toEqual([
    { coupon: null, s: { a: 1, b: null } },
    { coupon: null, s: { a: 2, b: null } },
    { coupon: 5, s: { a: null, b: "x" } },
  ]);
});

test("an overwrite's condition may read a random table only through a cache", async () => {
  const lake = new Lake();
  await lake.append("t", "select range::int id, 'x' localtime_zone from range(200)");
  const remove = (prepare) =>
    lake.sql((db) => {
      const half = prepare(db.sql`from range(200) where random() < 0.5`);
      const where = db.expr`id in (from ${half}) and localtime_zone = 'x'`;
      return db.iceberg("t").overwrite(db.sql`select 1 id where false`, { where });
    });
  await expect(remove((half) => half)).rejects.toThrow(/draw a random value/);
  const { inserted, deleted } = await remove((half) => half.cache());
  expect([inserted, (await lake.ids("t")).length]).toEqual([0, 200 - deleted]);
});

test("text with an offset, beside an instant, rules out no file that it matches", async () => {
  const lake = new Lake();
  await lake.append("t", "select timestamp '2020-01-01 23:30' c");
  const since = "2020-01-02T01:00:00+02:00";
  expect(await lake.sql((db) => db.sql`from ${db.iceberg("t")} where c between ${since} and now()`.count())).toBe(1);
});

test("a dry run does not read a table as though it had not committed to it", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 id");
  const body = async (db, sc) => {
    await db.iceberg("t").append(db.sql`select 2 id`);
    await sc.commit();
    return db.iceberg("t").count();
  };
  await expect(lake.sql(body, "dry", { "run.dryRun": "true" })).rejects.toThrow(/A dry run cannot go on to read/);
});
