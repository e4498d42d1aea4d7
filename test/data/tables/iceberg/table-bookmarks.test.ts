import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { Lake } from "./lake.ts";

const ids = (...values) => `select unnest([${values}]) as id`;
const change = (lake, act) => lake.sql((db) => act(db.iceberg("t"), db));

/** The ids of the bookmark's next batch. */
const next = (lake, bookmark = "b") =>
  lake.sql(async (db) =>
    (await db.sql`from ${db.iceberg("t", { bookmark })} order by id`.collect()).map(({ id }) => id),
  );

test("the first batch is the whole table, and the rest are what was appended, whatever was compacted", async () => {
  const lake = new Lake();
  await lake.append("t", ids(1, 2, 3), { partitionBy: "truncate(15, id)" });
  await change(lake, (t, db) => t.delete(db.expr`id = 2`));
  expect([await next(lake), await next(lake)]).toEqual([[1, 3], []]);
  const added = Array.from({ length: 10 }, (_, at) => 10 + at);
  for (const id of added) await lake.append("t", ids(id));
  await change(lake, async (t, db) => [await t.append(db.query(ids(20))), await t.compact()]);
  expect(await next(lake)).toEqual([...added, 20]);
  await lake.append("t", `${ids(21)}, 'x' as note`);
  expect(await next(lake)).toEqual([21]);
  await change(lake, async (t) => [await t.compact(), await t.expireSnapshots({ keepLast: 1 })]);
  expect(await next(lake)).toEqual([]);
});

test("it sees only what is committed, and a failed run's batch comes again", async () => {
  const lake = new Lake();
  await lake.append("t", ids(1));
  const copy = (db) => db.iceberg("copy").append(db.iceberg("t", { bookmark: "b" }));
  await expect(lake.sql((db) => copy(db).then(() => Promise.reject(new Error("no"))))).rejects.toThrow("no");
  await lake.append("t", ids(2));
  await lake.sql(async (db, sc) => {
    await db.iceberg("t").append(db.query(ids(3)));
    expect(await copy(db)).toMatchObject({ inserted: 2 });
    await sc.commit();
    expect(await copy(db)).toMatchObject({ inserted: 1 });
  });
  await lake.sql(copy);
  expect(await lake.ids("copy")).toEqual([1, 2, 3]);
  await lake.append("t", ids(4));
  await expect(lake.sql((db) => db.iceberg("copy").overwrite(db.iceberg("t", { bookmark: "b" })))).rejects.toThrow(
    /without its older rows/,
  );
});

test("it feeds a folder too, which another home can take over", async () => {
  const lake = new Lake();
  const save = (home) => home.sql((db) => db.iceberg("t", { bookmark: "b" }).saveAsJsonl("out", { append: true }));
  await lake.append("t", ids(1));
  await save(lake);
  await lake.append("t", ids(2));
  const other = lake.stranger();
  await other.bookmarks.takeOver("b", "out");
  await save(other);
  expect(lake.lines("out")).toEqual(['{"id":1}', '{"id":2}']);
});

test("a delete or an overwrite is refused by name, or skipped without the appends beside it", async () => {
  const lake = new Lake();
  await lake.append("t", ids(1, 2));
  await next(lake);
  await change(lake, async (t, db) => [await t.append(db.query(ids(3))), await t.update({ id: 9 }, db.expr`id = 1`)]);
  await expect(next(lake)).rejects.toThrow(/snapshot \d+ of .*t is an overwrite.*skipChanges: true/);
  expect([await next(lake, { name: "b", skipChanges: true }), await next(lake)]).toEqual([[3], []]);
});

test("it stops if snapshots have expired, or the table is another", async () => {
  const lake = new Lake();
  await lake.append("t", ids(1));
  await next(lake);
  for (const id of [2, 3]) await lake.append("t", ids(id));
  await change(lake, (t) => t.expireSnapshots({ keepLast: 1 }));
  await expect(next(lake)).rejects.toThrow(/has expired snapshots.*bookmarks reset b/);
  await lake.bookmarks.reset("b");
  expect(await next(lake)).toEqual([1, 2, 3]);
  await lake.append("u", ids(1));
  await expect(lake.sql((db) => db.iceberg("u", { bookmark: "b" }).collect())).rejects.toThrow(/a bookmark of its own/);
  rmSync(lake.path("t"), { recursive: true });
  await lake.append("t", ids(1));
  await expect(next(lake)).rejects.toThrow(/dropped and created again/);
});

test("a batch that only one of two tables got comes again just as it was", async () => {
  const lake = new Lake();
  await lake.append("t", ids(1));
  await lake.append("z", ids(0));
  const body = async (db) => {
    const batch = db.iceberg("t", { bookmark: "b" });
    await db.iceberg("a").append(batch);
    await db.iceberg("z").append(db.sql`from ${batch} where id not in (from ${db.iceberg("z")})`);
  };
  const mend = lake.atCommit("z", async (commit) => {
    mend();
    await lake.stranger().append("z", ids(-1));
    return commit();
  });
  await expect(lake.sql(body)).rejects.toThrow(/Only .*a got them/);
  await lake.append("t", ids(2));
  for (const _ of [1, 2]) await lake.sql(body);
  expect([await lake.ids("a"), await lake.ids("z")]).toEqual([
    [1, 2],
    [-1, 0, 1, 2],
  ]);
});

test("it passes over expired snapshots that appended nothing, as those of an erasure", async () => {
  const lake = new Lake();
  await lake.append("t", ids(1, 2));
  await next(lake);
  await change(lake, async (t, db) => [
    await t.delete(db.expr`id = 1`),
    await t.compact(),
    await t.expireSnapshots({ keepLast: 1 }),
  ]);
  await lake.append("t", ids(3));
  await change(lake, (t) => t.expireSnapshots({ keepLast: 1 }));
  await expect(next(lake)).rejects.toThrow(/an expired snapshot .* is a delete or an overwrite/);
  expect(await next(lake, { name: "b", skipChanges: true })).toEqual([3]);
});
