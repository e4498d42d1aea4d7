import { expect, test } from "vitest";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { binarySource, textSource, wholeTextSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "../formats/workspace.ts";

const NAMES = ["a.txt", "b.log", "sub/c.txt", "sub/deep/d.txt", "_SUCCESS", ".hidden", "_temporary/e.txt", "[x].txt"];
const tree = () => new Workspace(Object.fromEntries([...NAMES, "x.txt"].map((name) => [`in/${name}`, name])));

test.each([
  ["in/a.txt", ["a.txt"]],
  ["in", ["[x].txt", "a.txt", "b.log", "sub/c.txt", "sub/deep/d.txt", "x.txt"]],
  ["in/sub/", ["sub/c.txt", "sub/deep/d.txt"]],
  ["./in/*.log", ["b.log"]],
  ["in/sub/../?.{log,csv}", ["b.log"]],
  ["in/**/[a-d].txt", ["a.txt", "sub/c.txt", "sub/deep/d.txt"]],
  ["*/s*", ["sub/c.txt", "sub/deep/d.txt"]],
  ["in/[x].txt", ["[x].txt"]],
  ["in/.hidden", [".hidden"]],
  [
    ["in/b.log", "in/a.txt", "in/*.log"],
    ["b.log", "a.txt"],
  ],
])("the path %j reads %j", async (path, expected) => {
  expect(await tree().read(textSource(path))).toEqual(expected);
});

test("absolute paths, globs and file:// addresses do not depend on the working folder", async () => {
  const space = tree();
  space.cwd = "/elsewhere";
  const paths = [space.path("in/a.txt"), space.path("in/*.log"), `file://${space.path("in/x.txt")}`];
  expect(await space.read(textSource(paths))).toEqual(["a.txt", "b.log", "x.txt"]);
});

test("a path that matches nothing is an error, even among others, unless allowEmpty is set", async () => {
  const space = tree();
  await expect(space.read(textSource(["in/a.txt", "in/*.csv"]))).rejects.toThrow(/matches .*in\/\*\.csv.*allowEmpty/);
  await expect(space.read(textSource("in/a"))).rejects.toThrow("No input file matches");
  await expect(space.read(textSource([]))).rejects.toThrow("empty array");
  expect(await space.read(textSource("nothing", { allowEmpty: true }))).toEqual([]);
});

test("a path that the run cannot reach says what to use instead", async () => {
  const space = tree();
  await expect(space.read(textSource("hdfs://host/x"))).rejects.toThrow("neither a local path nor s3://");
  space.cwd = undefined;
  await expect(space.read(textSource("in"))).rejects.toThrow("Use s3://bucket/key");
});

test("a missing path and a wrong option are refused at the call", () => {
  expect(() => textSource(undefined as never)).toThrow("Is an --arg missing?");
  expect(() => textSource("in", { minPartition: 2 } as never)).toThrow('Did you mean "minPartitions"?');
  expect(() => textSource("in", { charset: "a" } as never)).toThrow(/options are minPartitions, .*encoding/);
  expect(() => textSource("in", 4 as never)).toThrow("not 4. The options are minPartitions");
  expect(() => textSource("in", { minPartitions: 0 })).toThrow("minPartitions must be a whole number from 1");
  expect(() => textSource("in", { encoding: "klingon" })).toThrow("encoding must be");
});

async function bucketOf(keys: string[]) {
  const files = new MemoryBlobs();
  for (const key of keys) await files.put(`s3://b/${key}`, Buffer.from(key));
  return new Workspace({}, files);
}

test("thousands of small files are listed in bounded steps, and share partitions", async () => {
  const keys = Array.from({ length: 3500 }, (_, index) => `in/${index}.txt`);
  const space = await bucketOf(keys);
  const plan = await space.plan(wholeTextSource("s3://b/in"));
  expect(space.stepsRun).toHaveLength(2);
  expect(plan.numPartitions).toBeLessThan(40);
  expect((await space.partitions(plan)).flat()).toEqual(keys.sort().map((key) => [`s3://b/${key}`, key]));
});

test("a glob passes over a large folder that cannot match", async () => {
  const space = await bucketOf([
    "a.csv",
    ...Array.from({ length: 3500 }, (_, index) => `modules/${index}.csv`),
    "z.csv",
  ]);
  expect(await space.read(textSource("s3://b/*.csv"))).toEqual(["a.csv", "z.csv"]);
  expect(space.stepsRun.length).toBeLessThanOrEqual(2);
});

test("a listing that would outgrow memory is refused as it grows", async () => {
  const files = new MemoryBlobs();
  let page = 0;
  files.list = async (prefix, after) => {
    page = after ? Number.parseInt(after.slice(prefix.length), 10) + 1 : 0;
    const keys = Array.from({ length: 100 }, (_, at) => `${prefix}${page}-${at}-${"x".repeat(900)}`);
    return { blobs: keys.map((key) => ({ key, size: 1, etag: "" })), more: page < 249 };
  };
  const [space, conf] = [new Workspace({}, files), { "driver.memory": "64m" }];
  await expect(space.plan(binarySource("s3://b/in/"), conf)).rejects.toThrow(
    /s3:..b.in. has more than \d+ files, and their list does not fit in the 21 MB.* raise driver.memory/,
  );
  expect(page).toBe(200);
});

test("a picture with a _ at its start is not left out unasked, and a marker is", async () => {
  const space = tree();
  await space.plan(binarySource("in"));
  space.write("in/sub/_DSC0001.JPG", "");
  await space.plan(binarySource("in/*/*.txt"));
  await expect(space.plan(binarySource("in"))).rejects.toThrow("_DSC0001.JPG looks like input");
});

test("a file like its neighbours but for the _ at its start is neither read nor left out unasked", async () => {
  const space = new Workspace({
    "in/_north.txt": "a",
    "in/x/south.txt": "b",
    "in/west.txt": "c",
    "in/_notes.json": "{}",
  });
  await expect(space.read(textSource("in"))).rejects.toThrow(/_north.txt looks like input/);
  expect(await space.read(textSource(["in", "in/_north.txt"]))).toEqual(["c", "b", "a"]);
  expect(await space.read(textSource("in/**/[^_]*"))).toEqual(["c", "b"]);
});
