import { appendFileSync, rmSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { type LineBytes, LineCutter } from "../../../lib/data/formats/line-cutter.ts";
import { jsonlSink, jsonlSource, textSource, wholeTextSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "./workspace.ts";

const texts = fc.string({ unit: fc.constantFrom("a", "bc", "é", "😀", "\n", "\r\n", "\r", "\uFEFF"), maxLength: 40 });

function linesOf(text: string) {
  return (
    text
      .replace(/^\uFEFF/, "")
      .match(/[^\r\n]*(?:\r\n?|\n)|[^\r\n]+$/g)
      ?.map((line) => line.replace(/[\r\n]/g, "")) ?? []
  );
}

test("every line is read exactly once at any split size, on disk and on S3", async () => {
  const disk = new Workspace();
  const s3 = new Workspace({}, new MemoryBlobs());
  await fc.assert(
    fc.asyncProperty(texts, fc.integer({ min: 1, max: 30 }), async (text, size) => {
      disk.write("in", text);
      await s3.files.put("s3://b/in", Buffer.from(text));
      expect(await disk.read(textSource("in"), size)).toEqual(linesOf(text));
      expect(await s3.read(textSource("s3://b/in"), size)).toEqual(linesOf(text));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("a line that takes several reads is whole, though each read overwrites the last", async () => {
  const lines = [300_000, 7, 1_000_000, 0, 500_000].map((length, at) => `${at}é`.repeat(length / 3));
  const disk = new Workspace({ in: lines.join("\r\n") });
  expect(await disk.read(textSource("in"))).toEqual(lines);
});

test("the bytes that a file's splits read add up to its size", async () => {
  const text = `${"x".repeat(63)}\n`.repeat(832);
  const [disk, s3] = [new Workspace({ in: text }), new Workspace({}, new MemoryBlobs())];
  await s3.files.put("s3://b/in", Buffer.from(text));
  await disk.read(textSource("in"), 13_000);
  await s3.read(textSource("s3://b/in"), 13_000);
  expect([disk.metrics.bytesRead, s3.metrics.bytesRead]).toEqual([52 * 1024, 52 * 1024]);
});

test("the lines do not depend on where the reads end", () => {
  fc.assert(
    fc.property(texts, fc.integer({ min: 1, max: 30 }), fc.integer({ min: 1, max: 9 }), (text, size, step) => {
      const bytes = Buffer.from(text);
      const file = { key: "in", size: bytes.length, etag: "", rootLength: 0 };
      const lines: string[] = [];
      for (let start = 0; start < bytes.length; start += size) {
        const cutter = new LineCutter({ file, start, end: Math.min(start + size, bytes.length) }, Infinity);
        const take = (cut?: LineBytes) => lines.push(...(cut ? cutter.decode(cut).lines : []));
        for (let at = cutter.firstByte; at < bytes.length && !cutter.done; at += step) {
          take(cutter.cut(bytes.subarray(at, at + step)));
        }
        take(cutter.cutLast());
      }
      expect(lines).toEqual(linesOf(text));
    }),
    { seed: 2, numRuns: 3000 },
  );
});

test("a line longer than many splits and reads is read whole, and the file not much more than once", async () => {
  const lines = ["a", "é".repeat(1_500_000), "b"];
  const space = new Workspace({}, new MemoryBlobs());
  await space.files.put("s3://b/in", Buffer.from(lines.join("\n")));
  const fetched = space.countFetches();
  expect(await space.read(textSource("s3://b/in"), 500_000)).toEqual(lines);
  expect(fetched.bytes).toBeLessThan(7_000_000);
  expect(space.metrics.recordsRead).toBe(3);
});

test("minPartitions is met, and plain local files are read synchronously", async () => {
  const space = new Workspace({ in: "line\n".repeat(1000) });
  const plan = await space.plan(textSource("in", { minPartitions: 8 }));
  expect((await space.partitions(plan)).map((lines) => lines.length)).toEqual(new Array(8).fill(125));
  expect(Symbol.iterator in (await plan.read(0, space.task(0)))).toBe(true);
});

test("files of nearly equal size stay whole when there are minPartitions of them", async () => {
  const sizes = [97, 103, 100, 102];
  const space = new Workspace(Object.fromEntries(sizes.map((size, at) => [`in/${at}`, "line\n".repeat(size)])));
  const counts = async (minPartitions: number) =>
    (await space.partitions(await space.plan(textSource("in", { minPartitions })))).map((lines) => lines.length);
  expect(await counts(4)).toEqual(sizes);
  expect((await counts(5)).length).toBeGreaterThanOrEqual(5);
});

test("gzip is unpacked, with all of its members, and never cut", async () => {
  const space = new Workspace({ "in.gz": Buffer.concat([gzipSync("a\n".repeat(200_000)), gzipSync("b")]) });
  const lines = await space.read(textSource("in.gz"), 10);
  expect([lines.length, lines.at(-1)]).toEqual([200_001, "b"]);
});

test.each([
  ["cut short", gzipSync("a\nb\n".repeat(1000)).subarray(0, -6)],
  ["not gzip", Buffer.from("plain text")],
  ["empty", Buffer.alloc(0)],
])("a .gz file that is %s is an error", async (_, bytes) => {
  const read = new Workspace({ "in.gz": bytes }).read(textSource("in.gz"));
  await expect(read).rejects.toThrow(/in\.gz, near byte \d+: the gzip data is truncated or corrupt/);
});

test("invalid bytes name their line and the encoding option, which then reads them", async () => {
  const space = new Workspace({
    windows: Buffer.from("ok\r\nok\r\ncaf\xe9 \x80\r\n", "latin1"),
    wide: Buffer.from("\uFEFFa😀\r\nb", "utf16le"),
    odd: Buffer.from("a\0b"),
  });
  await expect(space.read(textSource("windows"))).rejects.toThrow(/windows, line 3: this is not UTF-8.*encoding/);
  await expect(space.read(textSource("windows"), 3)).rejects.toThrow("line 1 counting from byte 8");
  await expect(space.read(wholeTextSource("windows"))).rejects.toThrow("windows, line 3");
  await expect(space.read(textSource("odd", { encoding: "utf-16le" }))).rejects.toThrow("is not utf-16le");
  expect(await space.read(textSource("windows", { encoding: "windows-1252" }), 3)).toEqual(["ok", "ok", "café €"]);
  expect(await space.read(textSource("wide", { encoding: "utf-16le" }), 3)).toEqual(["a😀", "b"]);
});

test.each([
  ["grows", (path: string) => appendFileSync(path, "more\n")],
  ["is removed", (path: string) => rmSync(path)],
])("an input that %s while it is being read is a permanent error", async (_, change) => {
  const space = new Workspace({ in: "line\n".repeat(500_000) });
  const batches = await (await space.plan(textSource("in"))).read(0, space.task(0));
  const read = async () => {
    let first = true;
    for await (const _ of batches) {
      if (first) change(space.path("in"));
      first = false;
    }
  };
  await expect(read()).rejects.toMatchObject({
    name: "PermanentError",
    message: expect.stringMatching(/in was changed/),
  });
});

test("a record past the limit is refused with its place", async () => {
  const space = new Workspace({ in: `a\n${"x".repeat(3 * 2 ** 20)}\n` });
  space.memory = 16 * 2 ** 20;
  await expect(space.read(textSource("in"))).rejects.toThrow(/in, line 2: .* limit of 2 MiB.*executor\.memory/);
  await expect(space.read(wholeTextSource("in"))).rejects.toThrow("limit of 2 MiB");
});

test("wholeTextFiles pairs each path with its content", async () => {
  const space = new Workspace({ "in/a": "\uFEFF1\r\n2\n", "in/b.gz": gzipSync("3"), "in/c": "" });
  expect(await space.read(wholeTextSource("in"))).toEqual([
    [space.path("in/a"), "1\r\n2\n"],
    [space.path("in/b.gz"), "3"],
    [space.path("in/c"), ""],
  ]);
});

test("JSON Lines passes over blank lines, and fails on, skips or keeps bad ones", async () => {
  const space = new Workspace({ in: '{"n":1}\n\n  \n{"n":\n{"n":"x"}\n' });
  const schema = z.object({ n: z.number() });
  await expect(space.read(jsonlSource("in"))).rejects.toThrow(/in, line 4: invalid JSON.*onInvalid/);
  expect(await space.read(jsonlSource("in", { schema, onInvalid: "skip" }))).toEqual([{ n: 1 }]);
  expect(space.metrics.recordsSkipped).toBe(2);
  expect(await space.read(jsonlSource("in", { schema, onInvalid: "keep" }))).toEqual([
    { ok: true, value: { n: 1 } },
    { ok: false, raw: '{"n":', file: space.path("in"), error: expect.stringMatching(/^line 4: invalid JSON/) },
    { ok: false, raw: '{"n":"x"}', file: space.path("in"), error: expect.stringMatching(/^line 5: n: .*number/) },
  ]);
});

test("JSON keeps every digit of a long whole number, when read and when written again", async () => {
  const line =
    '{"id":-1234567890123456789,"ids":[9007199254740991,9007199254740993],"s":"\\" 12345678901234567890","x":1e+30}\n';
  const space = new Workspace({ in: line });
  const rows = await space.read(jsonlSource("in"));
  expect(rows).toEqual([
    { id: -1234567890123456789n, ids: [9007199254740991, 9007199254740993n], s: '" 12345678901234567890', x: 1e30 },
  ]);
  await space.save(jsonlSink("out"), [rows]);
  expect(space.tree("out")["part-00000.jsonl"]).toBe(line);
});

test("small objects are fetched several at a time, and read in order", async () => {
  const files = new MemoryBlobs();
  const names = Array.from({ length: 40 }, (_, index) => `${100 + index}`);
  for (const name of names) await files.put(`s3://b/in/${name}`, Buffer.from(name));
  const space = new Workspace({}, files);
  const plan = await space.plan(textSource("s3://b/in"), { "default.parallelism": "1" });
  const get = vi.spyOn(files, "get");
  await (await plan.read(0, space.task(0)))[Symbol.asyncIterator]().next();
  expect(get).toHaveBeenCalledTimes(17);
  expect(await space.partitions(plan)).toEqual([names]);
});
