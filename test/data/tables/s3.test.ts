import { afterAll, beforeAll, expect, test } from "vitest";
import { S3Blobs, s3Client } from "../../../lib/backends/aws/s3-blobs.ts";
import { type Emulators, startEmulators } from "../../../lib/backends/local-cluster/emulators.ts";
import {
  csvSink,
  csvSource,
  parquetSink,
  parquetSource,
  textSink,
  textSource,
} from "../../../lib/data/tables/index.ts";
import { Workspace } from "../formats/workspace.ts";

let emulators: Emulators;

beforeAll(async () => {
  emulators = await startEmulators();
  await emulators.createBucket("data");
});

afterAll(() => emulators.close());

function onS3() {
  const space = new Workspace({}, new S3Blobs(s3Client(emulators.connection)));
  space.cwd = undefined;
  return space;
}

test("a file of many ranges is read once, whole or cut", async () => {
  const space = onS3();
  const lines = Array.from({ length: 18_000 }, (_, index) => `${index}`.padEnd(1000, "."));
  await space.save(textSink("s3://data/large"), [lines]);
  const fetched = space.countFetches();
  expect((await space.read(textSource("s3://data/large"), 2 ** 26)).join()).toBe(lines.join());
  expect((await space.read(textSource("s3a://data/lar*/part-*"), 5_000_000)).join()).toBe(lines.join());
  expect(fetched.bytes).toBeLessThan(2.05 * space.metrics.bytesWritten);
});

test("partitioned CSV and Parquet are saved, overwritten and read back, leaving nothing staged", async () => {
  const space = onS3();
  const rows = [
    { key: "a b+c/é", text: "x\ny" },
    { key: "d", text: "z" },
  ];
  await space.save(csvSink("s3://data/out/", { compression: "gzip" }), [rows, rows]);
  expect(await space.read(csvSource("s3://data/out"))).toEqual([...rows, ...rows]);
  await space.save(csvSink("s3://data/out", { overwrite: true }), [rows], [rows]);
  expect(await space.read(csvSource("s3://data/out"), 8)).toEqual(rows);
  await space.save(parquetSink("s3://data/out2", { partitionBy: "key" }), [rows]);
  expect(await space.read(parquetSource("s3://data/out2"))).toEqual(rows);
  expect((await space.files.list("s3://data/out")).blobs.map(({ key }) => key.slice("s3://data/".length))).toEqual([
    "out/_rewritten",
    "out/_SUCCESS",
    "out/part-00000.csv",
    "out2/_SUCCESS",
    "out2/key=a b+c%2Fé/part-00000.parquet",
    "out2/key=d/part-00000.parquet",
  ]);
});

test("an append takes the table's types, also where a task's file must be written again, in zstd", async () => {
  const space = onS3();
  const options = { append: true, partitionBy: "day", compression: "zstd" } as const;
  const schema = { price: "decimal(9,2)", tags: { list: "date" } } as const;
  const first = { day: "1", price: "1.50", tags: [new Date("2024-03-01")] };
  await space.save(parquetSink("s3://data/table", { ...options, schema }), [[first]]);
  await space.save(parquetSink("s3://data/table", options), [[{ day: "2", price: 2, n: null }], [{ day: "3", n: 1n }]]);
  await expect(space.save(parquetSink("s3://data/table", options), [[{ day: "4", n: 0.5 }]])).rejects.toThrow("int64");
  expect(await space.read(parquetSource("s3://data/table", { decimals: "string" }))).toEqual([
    first,
    { day: "2", price: "2.00", tags: null, n: null },
    { day: "3", price: null, tags: null, n: 1n },
  ]);
});

test("overwrite refuses the root of a bucket that is in use", async () => {
  const space = onS3();
  await space.files.put("s3://data/keep.txt", Buffer.from("mine"));
  await expect(space.save(textSink("s3://data", { overwrite: true }), [["a"]])).rejects.toThrow("not a part file");
});

test("an object that changes after it was listed is an error", async () => {
  const space = onS3();
  await space.files.put("s3://data/changing", Buffer.from("a"));
  const plan = await space.plan(textSource("s3://data/changing"));
  await space.files.put("s3://data/changing", Buffer.from("b"));
  await expect(space.partitions(plan)).rejects.toThrow("s3://data/changing was changed or removed during the run");
});
