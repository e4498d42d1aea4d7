import { symlinkSync, utimesSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { PermanentError } from "../../../lib/core/errors.ts";
import { binarySource, jsonlSink, jsonlSource, listingSource, textSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "../formats/workspace.ts";

/** Each object holds its own key, unless that is among `empty`. */
async function bucketOf(keys: string[], empty: string[] = []) {
  const files = new MemoryBlobs();
  for (const key of keys) await files.put(`s3://b/${key}`, Buffer.from(key));
  for (const key of empty) await files.put(`s3://b/${key}`, Buffer.alloc(0));
  return new Workspace({}, files);
}

test("an empty object neither hides the folder of its name nor counts as a file", async () => {
  const space = await bucketOf(["t/a", "t/day=1/b"], ["t", "t/day=1", "t/empty", "alone"]);
  const paths = async (path: string) => (await space.read(listingSource(path))).map((file) => file.path.slice(7));
  expect(await paths("s3://b/t")).toEqual(["t/a", "t/day=1/b", "t/empty"]);
  expect(await paths("s3://b/t*")).toEqual(["t/a", "t/day=1/b", "t/empty"]);
  expect(await paths("s3://b/alone")).toEqual(["alone"]);
});

test.each([
  ["a Delta Lake", "_delta_log/00000000000000000000.json"],
  ["a Hudi", ".hoodie/hoodie.properties"],
  ["an Iceberg", "metadata/00001-ab.metadata.json"],
])("%s table is refused, from above, from inside and through a glob", async (format, log) => {
  const data = "lake/t/data/day=1/a.parquet";
  const space = await bucketOf([`lake/t/${log}`, data, "lake/u/b.parquet"]);
  for (const path of ["", "lake/t", "lake/t/data/day=1", "lake/*/data/*/*.parquet", "lake/t/data/day=1/*.parquet"]) {
    for (const options of [{}, { partitionFilter: { day: "1" } }]) {
      await expect(space.plan(textSource(`s3://b/${path}`, options))).rejects.toThrow(
        `s3://b/lake/t/ is ${format} table`,
      );
    }
  }
  expect(await space.read(textSource("s3://b/lake/[u-z]"))).toEqual(["lake/u/b.parquet"]);
  expect(await space.read(textSource(`s3://b/${data}`))).toEqual([data]);
  expect(await space.read(textSource(`s3://b/lake/t/${log.split("/")[0]}`))).toEqual([`lake/t/${log}`]);
  expect(await space.read(listingSource("s3://b/lake/t/data"))).toHaveLength(1);
});

test("a table is found on a disk too, and a folder that is only named metadata is not one", async () => {
  const space = new Workspace({ "t/_delta_log/0.json": "", "t/d=1/a.parquet": "", "u/metadata/a.json": "1" });
  await expect(space.plan(textSource("t/d=1"))).rejects.toThrow("is a Delta Lake table");
  expect(await space.read(textSource("u"))).toEqual(["1"]);
});

test("a folder can be read by someone who may not list what is round it", async () => {
  const space = await bucketOf(["a/b/c.parquet"]);
  const list = space.files.list.bind(space.files);
  space.files.list = (prefix, ...rest) =>
    prefix.startsWith("s3://b/a/b/") ? list(prefix, ...rest) : Promise.reject(new PermanentError("Access denied"));
  expect(await space.read(textSource("s3://b/a/b"))).toEqual(["a/b/c.parquet"]);
});

test("basePath makes fields of the folders that the paths name", async () => {
  const space = new Workspace({ "t/day=1/a": "{}", "t/day=2/h=5/a": "{}", "t/day=3/a": "{}", "u/a": "{}" });
  const rows = [{ day: "1" }, { day: "2", h: "5" }];
  expect(await space.read(jsonlSource(["t/day=1/a", "t/day=2"], { basePath: "t" }))).toEqual(rows);
  expect(
    await space.read(jsonlSource(["t/day=1/a", "t/day=3"], { basePath: "t", partitionFilter: { day: "3" } })),
  ).toEqual([{ day: "3" }]);
  await expect(space.plan(jsonlSource("u", { basePath: "t" }))).rejects.toThrow("is not inside basePath");
});

test("partitionFilter chooses by value, and does not list what it leaves out", async () => {
  const folders = ["y=1/c=A%20B", "y=1/c=C", "y=2/c=A B", "y=2/c=__HIVE_DEFAULT_PARTITION__", "y=3/c=C"];
  const space = await bucketOf(folders.map((folder) => `t/${folder}/f`));
  const read = async (partitionFilter) =>
    (await space.read(textSource("s3://b/t", { partitionFilter }))).map((key) => folders.indexOf(key.slice(2, -2)));
  expect(await read({ c: "A B" })).toEqual([0, 2]);
  expect(await read({ c: ["C", null], y: (y) => y < "3" })).toEqual([1, 3]);
  expect(await read({ y: "9" })).toEqual([]);
  await expect(read({ year: "1" })).rejects.toThrow("is in no year=… folder");

  const list = vi.spyOn(space.files, "list");
  expect(await read({ y: "3" })).toEqual([4]);
  const inTable = list.mock.calls.filter(([prefix]) => prefix.startsWith("s3://b/t/"));
  expect([...new Set(inTable.map(([prefix, , shallow]) => `${prefix} ${shallow}`))]).toEqual([
    "s3://b/t/ true",
    "s3://b/t/y=3/ false",
  ]);
});

test("partitionFilter misses nothing among more folders and files than a page holds, on S3 or a disk", async () => {
  const keys = Array.from({ length: 1100 }, (_, at) => [`t/n=${at}/f`, `t/n=7/g${at}`]).flat();
  const disk = new Workspace(Object.fromEntries(keys.map((key) => [key, "x"])));
  symlinkSync(disk.path("t"), disk.path("t/loop"));
  const options = { partitionFilter: { n: (n: string) => n.endsWith("7") } };
  expect(await (await bucketOf(keys)).read(listingSource("s3://b/t", options))).toHaveLength(110 + 1100);
  expect(await disk.read(listingSource("t", options))).toHaveLength(110 + 1100);
  expect(new Set((await disk.read(listingSource("t"))).map(({ path }) => path)).size).toBe(2200);
});

test("listFiles describes files without reading them, and binaryFiles gives them as they are stored", async () => {
  const space = new Workspace({ "in/a.gz": Buffer.from([0, 255, 10]), "in/b": "" });
  utimesSync(space.path("in/a.gz"), 0, new Date("2024-03-01T10:00:00Z"));
  const [first] = await space.read(listingSource("in"));
  expect(first).toEqual({
    path: space.path("in/a.gz"),
    size: 3,
    modified: new Date("2024-03-01T10:00:00Z"),
    etag: expect.stringMatching(/./),
  });
  expect(space.metrics.bytesRead).toBe(0);
  const pairs = await space.read(binarySource("in"));
  expect(pairs).toEqual([
    [space.path("in/a.gz"), new Uint8Array([0, 255, 10])],
    [space.path("in/b"), new Uint8Array()],
  ]);
  expect(pairs[0]?.[1].buffer.byteLength).toBe(3);
});

test.each([
  ["a day", true, 1, 5000],
  ["a month", { partitions: { month: 7 } }, 30, 8000],
  ["a day of every month", { partitions: { day: 5 } }, 12, 17_000],
])("an overwrite of %s empties it in any spelling, and lists little else", async (_, overwrite, folders, most) => {
  const pad = (n: number) => String(n).padStart(2, "0");
  const keyAt = (n: number) => `t/month=${pad(1 + (n % 12))}/day=${pad(Math.floor(n / 12) % 30)}/part-${n}.jsonl`;
  const keys = Array.from({ length: 36_000 }, (_, n) => keyAt(n));
  const space = await bucketOf(keys);
  const list = vi.spyOn(space.files, "list");
  const remove = vi.spyOn(space.files, "delete");
  await space.save(jsonlSink("s3://b/t", { partitionBy: ["month", "day"], overwrite }), [[{ month: 7, day: 5, n: 1 }]]);
  const deleted = remove.mock.calls.flatMap(([each]) => each).filter((key) => key.includes("/part-"));
  expect(new Set(deleted).size).toBe(100 * folders);
  expect(deleted.filter((key) => !/month=07|day=05/.test(key))).toEqual([]);
  const listed = (await Promise.all(list.mock.results.map(({ value }) => value))).flatMap(({ blobs }) => blobs);
  // A workspace takes every step twice.
  expect(listed.length / 2).toBeLessThan(most);
});
