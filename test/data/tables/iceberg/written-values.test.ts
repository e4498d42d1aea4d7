// Writes that could store another value than they were given, or mislead another engine.
import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { currentSnapshot } from "../../../../lib/data/tables/iceberg/metadata.ts";
import { partitionersOf } from "../../../../lib/data/tables/iceberg/partitioning.ts";
import { readManifest, readManifestList } from "../../../../lib/data/tables/iceberg/read-manifests.ts";
import { Lake, realIo } from "./lake.ts";

describe("an overwrite whose condition reads the new rows", () => {
  const refresh = (db, rows, keys = rows) =>
    db.iceberg("t").overwrite(rows, { where: db.expr`id in (select id from ${keys})` });

  test("deletes the rows that it adds, or is refused, if they differ each time", async () => {
    const lake = new Lake();
    await lake.append("t", "select range::int as id, 0 as v from range(40)");
    const sampled = (db) => db.sql`select range::int as id, 1 as v from range(40) using sample 10 rows`;
    await expect(lake.sql((db) => refresh(db, sampled(db)))).rejects.toThrow(/cannot read the clock, draw a random/);
    const drawn = (sc) =>
      sc
        .range(0, 40)
        .filter(() => Math.random() < 0.5)
        .map((id) => ({ id, v: 1 }));
    await lake.sql((db, sc) => refresh(db, db.table(drawn(sc), { id: "int", v: "int" })));
    expect(await lake.ids("t")).toEqual([...Array(40).keys()]);
  });

  test.each([
    ["a file", (_, file) => [file, file]],
    ["a query of it", (db, file) => [db.sql`select id, v from ${file} where v > 0`, undefined]],
    ["another query of it", (db, file) => [db.sql`from ${file}`, db.sql`select distinct id from ${file}`]],
  ])("parses %s by the table's types both times", async (_, tablesOf) => {
    const lake = new Lake();
    await lake.append("t", "select unnest(['3.1', '3.10']) as id, 0 as v");
    writeFileSync(lake.path("new.csv"), "id,v\n3.10,1\n");
    await lake.sql((db) => refresh(db, ...tablesOf(db, db.csv("new.csv"))));
    expect(await lake.rows("t")).toEqual([
      ["3.1", 0n],
      ["3.10", 1n],
    ]);
  });
});

test("an overwrite's condition keeps its table's collation, and computes no more of that table than it needs", async () => {
  const lake = new Lake();
  await lake.append("t", "select 'Oslo' as id");
  await lake.sql((db) => {
    const keys = db.sql`select id collate nocase as id from (values ('oslo')) v(id)`;
    const view = db.sql`select id, n::int as n from (values ('x', 'not a number')) v(id, n)`;
    const where = db.expr`id in (from ${keys}) or id in (select id from ${view})`;
    return db.iceberg("t").overwrite(db.sql`select 'oslo' as id`, { where });
  });
  expect(await lake.rows("t")).toEqual([["oslo"]]);
});

test("an overwrite's condition is judged by what it computes, and not by its text", async () => {
  const lake = new Lake();
  await lake.append("t", "select 'Today (EU)' as feed, 0 as v");
  const refresh = (conditionOf) =>
    lake.sql((db) => {
      db.function("uuid_ok", { args: ["varchar"], returns: "boolean" }, () => true);
      const rows = db.sql`select feed, 1 as v from unnest(${["Today (EU)"]}) feeds(feed)`;
      return db.iceberg("t").overwrite(rows, { where: conditionOf(db, rows) });
    });
  for (const unsteady of [
    (db, rows) => db.expr`feed in (select feed from ${rows} using sample 50% (bernoulli))`,
    (db) => db.expr`v < epoch(age(timestamp '2020-01-01'))`,
    (db) => db.expr`v < epoch(age(make_date(2020, 1, 1) + interval (abs(v)) day))`,
    (db) => db.expr`exists (select 1 as "it's") and v < year(now()) and feed collate nocase > 'a'`,
    (db) => db.expr`v < year(current_date)`,
    (db) => db.expr`v < hour(localtimestamp) + 2`,
    (db) => db.expr`v < epoch(current_timestamp)`,
    (db) => db.expr`v < 2 + random()`,
  ]) {
    await expect(refresh(unsteady)).rejects.toThrow("cannot read the clock, draw a random value");
  }
  await refresh((db) => db.expr`feed = 'Today (EU)' and uuid_ok(feed) and {"Age(y)": true}."Age(y)" -- now()`);
  await refresh((db, rows) => db.expr`feed in (select feed from ${rows})`);
  expect(await lake.rows("t")).toEqual([["Today (EU)", 1]]);
});

test("JSON that was not guessed keeps its quotes", async () => {
  const lake = new Lake();
  await lake.append("t", `select unnest(['"1"', '1'])::json as j`);
  expect(await lake.rows("t")).toEqual([['"1"'], ["1"]]);
});

test("a float goes to a decimal as the digits that it prints as", async () => {
  const lake = new Lake();
  await lake.append("t", "select 0::decimal(38, 18) as p");
  await lake.append("t", "select unnest([1.1, 100000.07, 1e-7])::double as p");
  await lake.append("t", "select 19.99::float as p");
  const stored = (await lake.rows("t", "p::varchar")).map(([text]) => text.replace(/\.?0+$/, ""));
  expect(stored).toEqual(["0", "0.0000001", "1.1", "100000.07", "19.99"]);
  await lake.append("u", "select 0::decimal(5, 5) as rate, 0::decimal(38, 0) as n, 0::double as d");
  await lake.append("u", "select 0.00005::double as rate, pow(2, 60) as n, 123456789012344992::decimal(38, 0) as d");
  expect((await lake.rows("u", "n::varchar, rate * 100000 = 5, d"))[1]).toEqual([
    "1152921504606846976",
    true,
    Number(123456789012344992n),
  ]);
  await expect(lake.append("t", "select 1e-19::double as p")).rejects.toThrow(/does not fit decimal/);
});

test.each([
  ["select {name: 'a'} as host", `select 'b' as "host.name"`, /two columns or fields called "host.name"/],
  ["select {δ: 1} as s", "select {δ: 2, Δ: 3} as s", /two columns or fields called "s.Δ"/],
  [
    "select 1 as id",
    "select if(range = 129999, 'infinity'::timestamp, null) as d from range(130000)",
    /d has the time infinity/,
  ],
  ["select 1 as id", "select ['-infinity'::date] as d", /d.list.element has the time -infinity/],
  ["select 1 as id", "select '24:00'::time as t", /t has the time 24:00:00/],
])("after %s, %s is refused", async (first, second, message) => {
  const lake = new Lake();
  await lake.append("t", first);
  await expect(lake.append("t", second)).rejects.toThrow(message);
});

test("an update takes no text that an append would refuse", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as zip, 0::double as d");
  for (const values of [{ zip: "007" }, { d: "9007199254740993" }])
    await expect(lake.sql((db) => db.iceberg("t").update(values, db.expr`true`))).rejects.toThrow(/does not fit/);
});

test("no column is taken for a partition's value", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as id, 7 as flintwork_part_0, 'x' as flintwork_part", { partitionBy: "id" });
  expect(await lake.sql((db) => db.sql`from ${db.iceberg("t")} where id = 1`.count())).toBe(1);
});

test("UUIDs get no bounds, since engines order them differently", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as id, repeat(unnest(['1', 'f']), 32)::uuid as u", { partitionBy: "u" });
  const { files } = realIo();
  const metadata = await lake.metadata("t");
  const [manifest] = await readManifestList(files, currentSnapshot(metadata));
  expect(manifest.partitions).toBeNull();
  const entries = await readManifest(files, manifest, partitionersOf(metadata));
  expect(entries.map(({ data_file }) => data_file.lower_bounds.map(({ key }) => key))).toEqual([[1], [1]]);
  expect(await lake.ids("t")).toEqual([1, 1]);
});
