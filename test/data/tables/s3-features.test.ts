// S3 as its documentation describes it, against a store in memory.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bindQuery } from "../../../lib/api/sql/bind/bind-query.ts";
import { bindToFiles } from "../../../lib/api/sql/bind-to-files.ts";
import { explainS3 } from "../../../lib/backends/aws/s3-errors.ts";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { parquetTable } from "../../../lib/data/sql/parquet-table.ts";
import { parquetSink, parquetSource, textSink, textSource } from "../../../lib/data/tables/index.ts";
import { folderOf, runSql } from "../../api/sql/folder.ts";
import { Workspace } from "../formats/workspace.ts";

/** A table with a folder for each day. Reads of the keys that `fails` names get that error of S3's. */
async function lake(days: number, filesEach: number, fails = (_key: string): object | false => false) {
  const bytes = readFileSync((await folderOf({ "a.parquet": "select 1::int n, null::int as day" }))("a.parquet"));
  const files = new MemoryBlobs();
  for (let at = 0; at < days * filesEach; at++)
    await files.put(`s3://b/t/day=${at % days}/part-${at}.parquet`, new Uint8Array(bytes));
  const get = files.get.bind(files);
  const read = new Set<string>();
  files.get = async (key, options) => {
    read.add(key);
    const failure = fails(key);
    if (!failure) return get(key, options);
    throw explainS3(
      Object.assign(new Error(), { $metadata: { httpStatusCode: 403 } }, failure),
      "read",
      { Bucket: "b", Key: key.slice(7) },
      false,
    );
  };
  return { space: new Workspace({}, files), read };
}

/** The keys that a query's tasks would read, once the driver has learnt all that it needs. */
async function scanned(space: Workspace, text: string) {
  const steps = space.steps({});
  const table = await parquetTable("s3://b/t", {}).open(steps);
  const statement = { name: "q", text, tables: new Map([["t", "s"]]), params: new Map() };
  const sources = new Map([["s", { ...table, description: await table.describe(steps) }]]);
  const { scans } = await bindToFiles(steps, sources, (described) => bindQuery([statement], described));
  const [{ request }] = Object.values(scans);
  return (await table.scan(steps, request)).partitions.flat().map(({ file }) => file.key);
}

test("a query of one day reads few footers, however many files the table has", async () => {
  const { space, read } = await lake(1000, 10);
  expect(await scanned(space, "from t where day = 500")).toHaveLength(10);
  expect(read.size).toBeLessThanOrEqual(26);
});

test("a column or a wider type that only the queried day has is found", async () => {
  const days = Array.from({ length: 40 }, (_, day) => [
    `day=${day + 10}/a.parquet`,
    day === 1 ? "select 1.5 n, 'x' late" : "select 1 n",
  ]);
  const path = await folderOf(Object.fromEntries(days));
  const rows = await runSql(async (db) => [
    await db.sql`from ${db.parquet(path(""))} where day = 11`.collect(),
    await db.sql`select late from ${db.parquet(path(""))} where day = 12`.collect(),
  ]);
  expect(rows).toEqual([[{ n: 1.5, late: "x", day: 11n }], [{ late: null }]]);
});

test("an archived file fails only a read of its rows", async () => {
  const { space } = await lake(3, 1, (key) => key.includes("day=0") && { name: "InvalidObjectState" });
  await space.save(parquetSink("s3://b/t", { append: true, partitionBy: "day" }), [[{ day: 3, n: 2 }]]);
  expect(await scanned(space, "from t where day > 1")).toHaveLength(2);
  await expect(space.read(parquetSource("s3://b/t"))).rejects.toThrow(/day=0.* is archived.*Restore it/);
});

test("a denied read gives S3's own reason, and is not taken for another format", async () => {
  const { space } = await lake(1, 1, () => ({
    name: "AccessDenied",
    message: "not authorized to perform: kms:Decrypt",
  }));
  const append = space.save(parquetSink("s3://b/t", { append: true, partitionBy: "day" }), [[{ day: 3, n: 2 }]]);
  await expect(append).rejects.toThrow(/Access denied.*kms:Decrypt/);
  await expect(scanned(space, "from t")).rejects.toThrow("kms:Decrypt");
});

/** A table that was saved and appended to, and its replica, which gets every write and no deletion. */
async function replicated() {
  const files = new MemoryBlobs();
  const [put, move] = [files.put.bind(files), files.move.bind(files)];
  const replicate = async (key: string) => put(key.replace("s3://b/", "s3://copy/"), await files.get(key));
  files.put = (key, bytes) => put(key, bytes).then(() => replicate(key));
  files.move = (from, to) => move(from, to).then(() => replicate(to));
  const space = new Workspace({}, files);
  await space.save(textSink("s3://b/t"), [["a"], ["b"]]);
  await space.save(textSink("s3://b/t", { append: true }), [["c"]]);
  return { space, files, put };
}

test.each([
  [{ append: true }, ["a", "b", "c", "d"]],
  [{ overwrite: true }, ["d"]],
])("a save with %o to a replica changes nothing, until its marks are deleted", async (mode, expected) => {
  const { space, files } = await replicated();
  // A claim says that nothing has changed yet, and any save clears a dead one away.
  const keys = async () => (await files.list("s3://")).blobs.filter(({ key }) => !key.includes(".claim-"));
  const before = await keys();
  const save = () => space.save(textSink("s3://copy/t", mode), [["d"]]);
  await expect(save()).rejects.toThrow(/s3:..copy.t. is a replica of s3:..b.t.*_publishing-/);
  expect(await keys()).toEqual(before);
  await files.delete(before.map(({ key }) => key).filter((key) => key.startsWith("s3://copy/t/_publishing-")));
  await save();
  expect((await space.read(textSource("s3://copy/t"))).sort()).toEqual(expected);
  expect((await space.read(textSource("s3://b/t"))).sort()).toEqual(["a", "b", "c"]);
});

test("a replica that keeps all that was deleted reads, until that would repeat rows", async () => {
  const { space, files, put } = await replicated();
  expect((await space.read(textSource("s3://copy/t"))).sort()).toEqual(["a", "b", "c"]);
  const lagging = await files.get("s3://copy/t/part-00001");
  await files.delete(["s3://copy/t/part-00001"]);
  await expect(space.read(textSource("s3://copy/t"))).rejects.toThrow("does not have part-00001 yet");
  await put("s3://copy/t/part-00001", lagging);
  await space.save(textSink("s3://b/t", { overwrite: true }), [["d"]]);
  await expect(space.read(textSource("s3://copy/t"))).rejects.toThrow("Reading it would repeat rows");
});
