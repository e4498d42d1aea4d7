import { readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { DuckDb } from "../../../../lib/data/sql/duckdb.ts";
import { rangesIn } from "../../../../lib/data/sql/iceberg/limits.ts";
import { compare } from "../../../../lib/data/tables/iceberg/values.ts";
import { Lake } from "./lake.ts";

/** Each change is `(op, id, lsn, v)`. */
const apply = (db, changes: string, options = {}) =>
  db.iceberg("t").merge(db.query(`from (values ${changes}) t(op, id, lsn, v)`), {
    key: "id",
    sequenceBy: "lsn",
    deleteWhen: db.expr`op = ${"D"}`,
    except: ["op"],
    ...options,
  });
const merge = (lake, changes: string, options = {}) => lake.sql((db) => apply(db, changes, options));

test("it inserts, updates and deletes by key, and the highest sequence value wins in any batch", async () => {
  const lake = new Lake();
  const first =
    "('I', 1, 1, 'a'), ('U', 1, 5, 'b'), ('U', 1, 5, 'b'), ('I', 2, 2, 'c'), ('D', 3, 9, null), ('I', 4, 3, 'd')";
  expect(await merge(lake, first)).toEqual({ inserted: 3, updated: 0, deleted: 0, files: 1 });
  const second = "('U', 1, 4, 'late'), ('D', 2, 7, null), ('I', 3, 8, 'late'), ('U', 4, 6, 'e'), ('I', 5, 1, 'f')";
  expect(await merge(lake, second)).toEqual({ inserted: 1, updated: 1, deleted: 1, files: 1 });
  expect(await merge(lake, `${first}, ${second}, ('U', 2, 6, 'late')`)).toMatchObject({
    inserted: 0,
    updated: 0,
    deleted: 0,
  });
  expect(await lake.operations("t")).toEqual(["append", "overwrite"]);
  await merge(lake, "('I', 3, 10, 'again')");
  expect(await lake.rows("t")).toEqual([
    [1, 5, "b"],
    [3, 10, "again"],
    [4, 6, "e"],
    [5, 1, "f"],
  ]);
});

test("what the program itself deleted or updated is not undone by a change that comes again", async () => {
  const lake = new Lake();
  const changes = "('I', 1, 1, 'a'), ('I', 2, 2, 'b'), ('I', 3, 3, 'c')";
  await lake.sql(async (db) => {
    await apply(db, changes);
    await db.iceberg("t").delete(db.expr`id = 1`);
    await db.iceberg("t").update({ v: "masked" }, db.expr`id = 2`);
    await db.iceberg("t").merge(db.sql`select 3 as id`, { key: "id", deleteWhen: db.expr`true` });
    await apply(db, changes);
  });
  await lake.sql(async (db) => [
    await db.iceberg("t").compact(),
    await db.iceberg("t").expireSnapshots({ keepLast: 1 }),
  ]);
  await merge(lake, changes.replaceAll(/, (\d), (\d)/g, ", $1::bigint, $2::bigint"));
  expect(await lake.rows("t")).toEqual([[2, 2, "masked"]]);
  expect(await lake.operations("t/_deleted_keys")).toEqual(["replace"]);
});

test.each([
  ["('U', null, 2, 'x')", {}, /null in id, which is in its key/],
  ["('U', 2, 2, 'x'), ('U', 3, null, 'x')", {}, /null in lsn/],
  ["('U', 2, 2, 'x'), ('U', 2, 2, 'x'), ('U', 2, 2, 'y')", {}, /two different rows with id = 2 and lsn = 2/],
  ["('U', 2, 2, 'x'), ('U', 2, 3, 'x')", { sequenceBy: undefined }, /two different rows with id = 2.*Give sequenceBy/],
  ["('U', 1, 5, 'other')", {}, /two different rows with id = 1 and lsn = 5/],
  ["('D', 1, 5, null)", {}, /two different rows with id = 1/],
  ["('U', 9, 6, 'x')", {}, /two different rows with id = 9/],
  ["('U', 2, 2, 'x')", { key: "v" }, /has been merged with another key/],
  ["('U', 2, 2, 'x')", { key: "idd" }, /no column "idd"/],
  ["('U', 2, 2, 'x')", { except: ["lsn"] }, /names lsn twice.*can be in only one of them/],
])("it refuses %s with %o", async (changes, options, message) => {
  const lake = new Lake();
  await merge(lake, "('I', 1, 5, 'a'), ('D', 9, 6, null)");
  await expect(merge(lake, changes, options)).rejects.toThrow(message);
  expect(await lake.rows("t")).toEqual([[1, 5, "a"]]);
});

test("text is put in order only if it has one length, and sequenceBy may gain a column", async () => {
  const lake = new Lake();
  await expect(merge(lake, "('U', 1, '9', 'a'), ('U', 1, '10', 'b')")).rejects.toThrow(/differ in length/);
  await merge(lake, "('U', 1, '09', 'a'), ('U', 1, '10', 'b'), ('D', 2, '10', null)");
  await expect(merge(lake, "('U', 1, '9', 'c')")).rejects.toThrow(/differ in length/);
  await merge(lake, "('U', 1, '10', 'c'), ('U', 2, '10', 'x')", { sequenceBy: ["lsn", "v"] });
  expect(await lake.rows("t")).toEqual([[1, "10", "c"]]);
});

test("a column that the rows lack keeps its value, unless their files may mean null", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as id, 'x' as shop, '1.0' as version, 7 as score");
  lake.write(
    "in/1.jsonl",
    '{"id":1,"shop":"x","version":3.10,"email":"a"}\n{"id":1,"shop":"y","version":4,"email":"b"}\n',
  );
  const from = (options) => lake.sql((db) => db.iceberg("t").merge(db.json("in"), { key: ["shop", "id"], ...options }));
  await expect(from({ except: ["email"] })).rejects.toThrow(/have no score.*add "score" to except/);
  await expect(from({ except: ["score", "emial"] })).rejects.toThrow(/Did you mean "email"/);
  await from({ except: ["score", "email", "absent"] });
  await lake.sql((db) => db.iceberg("t").merge(db.sql`select 'y' as shop, true as seen`, { key: "shop" }));
  expect(await lake.rows("t")).toEqual([
    [1n, "x", "3.10", 7, null],
    [1n, "y", "4", null, true],
  ]);
});

test("a bookmark with nothing new changes nothing", async () => {
  const lake = new Lake();
  const ingest = () =>
    lake.sql((db) => db.iceberg("t").merge(db.json("in", { bookmark: "b" }), { key: "id", deleteWhen: db.expr`gone` }));
  lake.write("in/1.jsonl", '{"id":1,"gone":false}\n');
  expect([await ingest(), await ingest()]).toMatchObject([{ inserted: 1 }, { inserted: 0, updated: 0 }]);
  expect(await lake.operations("t")).toEqual(["append"]);
});

test.each([
  ["numbers", "i", []],
  ["text", "printf('order-%07d', i)", []],
  ["partitions", "date '2000-01-01' + i::int", ["year(id)"]],
])("it reads only the files that its keys can be in: %s", async (_, id, partitionBy) => {
  const lake = new Lake();
  const rows = (from, to) => `select ${id} as id, 'old' as v from range(${from}, ${to}) t(i)`;
  await lake.append("t", rows(2000, 3000), { partitionBy });
  const [folder] = readdirSync(lake.path("t/data"));
  for (const from of [0, 5000]) await lake.append("t", rows(from, from + 1000));
  rmSync(lake.path(`t/data/${folder}`), { recursive: true });
  const changes = `${rows(5, 6)} union all ${rows(5000, 7000)}`;
  expect(await lake.sql((db) => db.iceberg("t").merge(db.query(changes), { key: "id" }))).toMatchObject({
    inserted: 1000,
    updated: 1001,
  });
});

test.each([
  ["long", "(hash(i) >> 1)::bigint - 4e18::bigint", "v"],
  ["decimal(38, 2)", "(i * i - 99999)::decimal(38, 2)", "(v * 100)::hugeint"],
  ["string", "repeat('é', i % 30) || md5(i::varchar)", "encode(v)"],
])("a few ranges cover every key of the type %s", async (type, value, asValue) => {
  const query = `select ${value} as v from range(3000) t(i)`;
  const [ranges, values] = await DuckDb.use(async (db) => [
    await rangesIn(db, query, { name: "v", type }, "identity"),
    (await db.rows(`select ${asValue} from (${query})`)).flat(),
  ]);
  const isCovered = (each) =>
    ranges.some(([least, greatest]) => compare(least, each) <= 0 && compare(each, greatest) <= 0);
  expect([ranges.length, values.filter((each) => !isCovered(each))]).toEqual([256, []]);
});

test.each([
  ["('I', 2, 3, 'late')", "('D', 2, 4, null)"],
  ["('D', 2, 4, null)", "('I', 2, 3, 'late')"],
])("a merge of %s sees a rival's %s, though the table has no such row", async (own, rival) => {
  const lake = new Lake();
  await merge(lake, "('I', 1, 1, 'a')");
  const body = async (db, _, pause) => {
    await db.iceberg("t").schema();
    await pause();
    await apply(db, own);
  };
  await lake.interleaved(body, (other) => merge(other, rival));
  expect(await lake.ids("t")).toEqual([1]);
});

test("deleted keys are forgotten when the table is loaded anew, and only then", async () => {
  const lake = new Lake();
  lake.write("in/1.csv", "id,lsn\n1,1\n2,2\n");
  const load = (bookmark?) =>
    lake.sql((db) => db.iceberg("t").merge(db.csv("in", { bookmark }), { key: "id", sequenceBy: "lsn" }));
  const change = (act) => lake.sql((db) => act(db.iceberg("t"), db));
  await load("b");
  await change(async (t, db) => [
    await t.delete(db.expr`id = 1`),
    await t.overwrite(db.sql`from ${t}`),
    await t.delete(db.expr`true`),
  ]);
  expect(await load()).toMatchObject({ inserted: 0 });
  await lake.bookmarks.reset("b");
  expect(await load("b")).toMatchObject({ inserted: 2 });
  await change(async (t, db) => [
    await t.update({ lsn: 2 }, db.expr`true`),
    await t.overwrite(db.sql`from ${t} where false`),
  ]);
  const byTime = (t, db) =>
    t.merge(db.sql`select 7 as id, now() as seen`, { key: "id", sequenceBy: "seen", deleteWhen: db.expr`true` });
  await change(async (t, db) => [await byTime(t, db), await t.overwrite(db.sql`select 9 as id`)]);
  expect(
    await change((t, db) => t.merge(db.sql`select unnest([1, 2]) as id, 1 as lsn`, { key: "id", sequenceBy: "lsn" })),
  ).toMatchObject({ inserted: 2 });
});

test("the deleted keys of a run that failed between its two commits do not count", async () => {
  const lake = new Lake();
  await merge(lake, "('I', 1, 1, 'a'), ('D', 7, 3, null)");
  const mend = lake.atCommit("t/metadata", async () => false);
  await expect(merge(lake, "('D', 1, 9, null), ('D', 2, 9, null)")).rejects.toThrow(/refuses the commit/);
  mend();
  await merge(lake, "('U', 1, 5, 'b'), ('D', 8, 3, null)");
  await merge(lake, "('I', 2, 5, 'c'), ('I', 7, 1, 'late'), ('I', 8, 1, 'late')");
  expect(await lake.rows("t")).toEqual([
    [1, 5, "b"],
    [2, 5, "c"],
  ]);
});

test("a key that is deleted and inserted again in one batch keeps nothing of the old row", async () => {
  const lake = new Lake();
  await merge(lake, "('I', 1, 1, 'secret'), ('I', 2, 5, 'kept')");
  await merge(lake, "('D', 1, 2, null), ('I', 1, 3, 'x'), ('D', 2, 4, null), ('U', 2, 6, 'x')", {
    except: ["op", "v"],
  });
  expect(await lake.rows("t")).toEqual([
    [1, 3, null],
    [2, 6, "kept"],
  ]);
});
