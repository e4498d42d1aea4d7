import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { toJson } from "../../../../lib/data/tables/iceberg/metadata.ts";
import { gate } from "../home.ts";
import { holders } from "./holders.ts";
import { Lake } from "./lake.ts";

const one = (id) => `select ${id} as id`;
const compact = (lake, where?) => lake.sql((db) => db.iceberg("t").compact({ where: where?.(db) }));
const expire = (lake, options = { keepLast: 1 }) => lake.sql((db) => db.iceberg("t").expireSnapshots(options));

describe("compact", () => {
  test("joins each partition's small files, applies deletes, and then has nothing to do", async () => {
    const lake = new Lake();
    for (const id of [0, 3, 6])
      await lake.append("t", `select ${id} + i as id, i as day from range(3) t(i)`, { partitionBy: "day" });
    await lake.append("t", "select i as id, 3 as day from range(9, 12) t(i)");
    await lake.sql((db) => db.iceberg("t").delete(db.expr`id = 10`));
    expect(await compact(lake, (db) => db.expr`day = 0`)).toEqual({ inserted: 0, updated: 0, deleted: 0, files: 1 });
    expect([await compact(lake), await compact(lake)]).toMatchObject([{ files: 3 }, { files: 0 }]);
    const { snapshots } = await lake.metadata("t");
    expect(snapshots.slice(5).map(({ summary }) => summary)).toMatchObject([
      { operation: "replace", "total-data-files": "8", "total-delete-files": "1" },
      { operation: "replace", "total-data-files": "4", "total-delete-files": "0", "total-records": "11" },
    ]);
    expect(await lake.ids("t")).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11]);
  });
});

describe("expireSnapshots", () => {
  async function history(count = 4) {
    const lake = new Lake();
    for (let id = 0; id < count; id++) await lake.sql((db) => db.iceberg("t").overwrite(db.query(one(id))));
    return [lake, await lake.sql((db) => db.iceberg("t").history())];
  }

  test("keeps five days, or what it is told to, and whatever a tag or a branch has", async () => {
    const [lake, versions] = await history(6);
    const { file, metadata } = await lake.catalog("t").load();
    const refs = {
      kept: { "snapshot-id": BigInt(versions[0].version), type: "tag" },
      side: { "snapshot-id": BigInt(versions[2].version), type: "branch" },
    };
    writeFileSync(file, toJson({ ...metadata, refs: { ...metadata.refs, ...refs } }));
    const left = async (options) => {
      await expire(lake, options);
      return [
        (await lake.metadata("t")).snapshots.map((each) => each["sequence-number"] - 1),
        lake.files("t", ".parquet").length,
      ];
    };
    expect(await left({})).toEqual([[0, 1, 2, 3, 4, 5], 6]);
    expect(await left({ olderThan: versions[5].committedAt, keepLast: 2 })).toEqual([[0, 1, 2, 4, 5], 5]);
    expect(await left({ keepLast: 1 })).toEqual([[0, 2, 5], 3]);
    expect([
      await lake.ids("t"),
      await lake.ids("t", { version: "kept" }),
      await lake.ids("t", { version: "side" }),
    ]).toEqual([[5], [0], [2]]);
    await expect(lake.ids("t", { asOf: versions[3].committedAt })).rejects.toThrow(/has expired/);
  });

  test("does nothing in a run that fails, or in a dry run", async () => {
    const [lake] = await history(2);
    const body = (db) => db.iceberg("t").expireSnapshots({ keepLast: 1 });
    await expect(lake.sql((db) => body(db).then(() => Promise.reject(new Error("no"))))).rejects.toThrow("no");
    await lake.sql(body, "dry", { "run.dryRun": "true" });
    expect(await lake.operations("t")).toHaveLength(2);
  });

  test("leaves the files that a run under way reads, or has written", async () => {
    const [lake] = await history(2);
    const [written, done] = [gate(), gate()];
    const running = lake.sql(async (db, sc) => {
      const pause = sc.once("pause", () => done.opened);
      const seen = db.sql`from ${db.iceberg("t", { version: "main" })}`;
      await seen.schema();
      await db.iceberg("t").append(db.query(one(8)));
      written.open();
      await pause;
      return seen.collect();
    });
    await written.opened;
    await lake.sql(async (db) => [
      await db.iceberg("t").overwrite(db.query(one(7))),
      await db.iceberg("t").expireSnapshots({ keepLast: 1 }),
    ]);
    expect(await lake.operations("t")).toHaveLength(2);
    done.open();
    expect([await running, await lake.ids("t")]).toEqual([[{ id: 1 }], [7, 8]]);
  });

  test("a stored commit whose files it has taken is made anew, and damages nothing", async () => {
    const [lake] = await history(1);
    lake.write("in/1.jsonl", '{"id":5}\n');
    const ingest = (db) => db.iceberg("t").append(db.json("in", { bookmark: "b" }));
    const mend = lake.atCommit("t", () => new Promise(() => lake.kill("dying")));
    expect(await lake.sql(ingest, "dying")).toBe("killed");
    mend();
    await expect(lake.sql(ingest, "dry", { "run.dryRun": "true" })).rejects.toThrow(
      /Run dying has begun to commit a batch/,
    );
    await expire(lake);
    expect(lake.files("t", ".parquet")).toHaveLength(1);
    await lake.sql(ingest);
    expect(await lake.ids("t")).toEqual([0, 5]);
  });

  test("leaves files that are not its table's", async () => {
    const [lake] = await history(2);
    const others = ["t/data/00000-1-spark.parquet", "t/data/12345678-1234-4234-a234-123456789012/00000-a-0.parquet"];
    for (const name of others) lake.write(name, "");
    await expire(lake);
    expect(lake.files("t", ".parquet")).toHaveLength(3);
  });
});

test.each([
  ["in one run", [], false],
  ["in three, from a table with a partition for each", ["name"], true],
])("a customer is erased from every file: %s", async (_, partitionBy, commits) => {
  const lake = new Lake();
  const people = (...names) =>
    `select name, length(name) as lsn from unnest([${names.map((name) => `'${name}'`)}]) t(name)`;
  const merge = (db, ...names) =>
    db.iceberg("t", { partitionBy }).merge(db.query(people(...names)), { key: "name", sequenceBy: "lsn" });
  const failing = async (db) => {
    await db.iceberg("t", { partitionBy }).append(db.query(people("Zebedee")));
    throw new Error("failed");
  };
  await expect(lake.sql(failing)).rejects.toThrow("failed");
  await lake.sql((db) => merge(db, "Ann", "Zebedee"));
  await lake.append("t", people("Zebedee"));
  await expect(lake.sql(failing)).rejects.toThrow("failed");
  await expect(lake.sql(failing, "dry", { "run.dryRun": "true" })).rejects.toThrow("failed");
  const before = await holders(lake.path("t"), "Zebedee");
  expect([".avro", ".parquet"].map((ending) => before.filter((path) => path.endsWith(ending)).length >= 4)).toEqual([
    true,
    true,
  ]);

  await lake.sql(async (db, sc) => {
    const [t, olderThan] = [db.iceberg("t"), new Date()];
    await t.delete(db.expr`name = 'Zebedee'`);
    if (commits) await sc.commit();
    await t.compact();
    if (commits) await sc.commit();
    await t.expireSnapshots(commits ? { keepLast: 1 } : { olderThan });
  });
  expect(await holders(lake.path("t"), "Zebedee")).toEqual([]);
  await lake.sql((db) => merge(db, "Zebedee"));
  expect(await lake.rows("t", "name")).toEqual([["Ann"]]);
});
