import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { csvSource, jsonlSource, jsonSource, textSource, wholeTextSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "./workspace.ts";

/** 40,000 lines of {"a":1}, packed by pyarrow. */
const ZSTD = Buffer.from("KLUv/aAA4gQAhAAAQHsiYSI6MX0KAQD1/8sLF0wAAAh7AQD8/zkQAk0AAAh7AQD8YR0IAQ==", "base64");

const latin1 = (text: string) => Buffer.from(text, "latin1");

test("zstd is unpacked, with all of its frames, and is an error wherever it is cut short", async () => {
  const space = new Workspace({ "in.zst": Buffer.concat([ZSTD, ZSTD]) });
  expect(await space.read(jsonlSource("in.zst"), 10)).toHaveLength(80_000);
  for (let length = 0; length < ZSTD.length; length++) {
    space.write("cut.zst", ZSTD.subarray(0, length));
    await expect(space.read(wholeTextSource("cut.zst"))).rejects.toThrow("zstd data is truncated or corrupt");
  }
});

test.each([
  ["gzip", gzipSync('{"a":1}\n')],
  ["zstd", ZSTD],
] as const)(
  "%s with no suffix names the option that reads it, and is never skipped as bad records",
  async (compression, bytes) => {
    const space = new Workspace({ in: bytes });
    for (const source of [jsonlSource, jsonSource, csvSource, textSource]) {
      await expect(space.read(source("in", { onInvalid: "skip" }))).rejects.toThrow(
        `set compression: "${compression}"`,
      );
    }
    expect((await space.read(jsonlSource("in", { compression }), 5))[0]).toEqual({ a: 1 });
  },
);

test("a bad byte spoils only its record, at any split size", async () => {
  const space = new Workspace({
    jsonl: latin1('"a"\n"b\xff"\n"\xef\xbf\xbd"\n'),
    csv: latin1('x,y\n1,a\n2,"b\nc\xe9"\n3,\xef\xbf\xbd\n'),
    wide: Buffer.from('"a"\n"\uD800"\n"b"\n', "utf16le"),
  });
  const skip = { onInvalid: "skip" } as const;
  for (const size of [undefined, 4]) {
    expect(await space.read(jsonlSource("jsonl", skip), size)).toEqual(["a", "\uFFFD"]);
    expect(await space.read(jsonSource("jsonl", skip), size)).toEqual(["a", "\uFFFD"]);
    expect(await space.read(textSource("jsonl", skip), size)).toEqual(['"a"', '"\uFFFD"']);
    expect((await space.read(csvSource("csv", skip), size)).map((row) => row.x)).toEqual(["1", "3"]);
    expect(await space.read(jsonlSource("wide", { ...skip, encoding: "utf-16le" }), size)).toEqual(["a", "b"]);
  }
  expect(space.metrics.recordsSkipped).toBe(10);
  const [, kept] = await space.read(jsonlSource("jsonl", { onInvalid: "keep" }));
  expect(kept).toMatchObject({ ok: false, raw: '"b\uFFFD"', error: "line 2: this is not UTF-8 text" });
});

test("a bad byte in a header is not a bad record", async () => {
  const read = new Workspace({ in: latin1("caf\xe9,b\n1,2\n") }).read(csvSource("in", { onInvalid: "skip" }));
  await expect(read).rejects.toThrow(/line 1: this is not UTF-8.*encoding/);
});

test.each([2 ** 30, 2 ** 16])("a skipped file gives no row and is named, with %i bytes of memory", async (memory) => {
  const lines = (length: number) => Array.from({ length }, (_, at) => `${at}\n`).join("");
  const flipped = gzipSync(lines(5000), { level: 0 });
  flipped.write("{", 100);
  const space = new Workspace({
    "in/a.gz": gzipSync(lines(5000)),
    "in/b.gz": gzipSync(lines(60_000)).subarray(0, -100),
    "in/c": latin1(`${lines(30_000)}\xff\n`),
    "in/d.gz": Buffer.concat([flipped, gzipSync(lines(60_000))]),
    "in/e": "7\n",
  });
  space.memory = memory;
  await expect(space.read(jsonlSource("in"))).rejects.toThrow(/b\.gz.*onCorruptFile: "skip"/);
  space.metrics.recordsRead = 0;
  const rows = await space.read(jsonlSource("in", { onCorruptFile: "skip" }), 50_000);
  expect([rows.length, rows.at(-2), rows.at(-1), space.metrics.recordsRead]).toEqual([5001, 4999, 7, 5001]);
  expect(space.warnings.map((warning) => /in\/([\w.]+)/.exec(warning)?.[1])).toEqual(["b.gz", "c", "d.gz"]);
  expect(space.metrics.filesSkipped).toBe(3);
});

test("onCorruptFile leaves a bad record in a sound file to onInvalid", async () => {
  const read = new Workspace({ "in.gz": gzipSync("1\nx\n") }).read(jsonlSource("in.gz", { onCorruptFile: "skip" }));
  await expect(read).rejects.toThrow("line 2: invalid JSON");
});

test("zstd's checksum is verified, in each frame", async () => {
  const frame = Buffer.from("KLUv/QRYeQAAeyJhbW91bnQiOjEwMH0K+xaMDA==", "base64");
  const flipped = Buffer.from(frame.toString("latin1").replace("100", "900"), "latin1");
  const skippable = Buffer.from("502a4d1801000000ff", "hex");
  const space = new Workspace({
    "good.zst": Buffer.concat([frame, skippable, frame]),
    "bad.zst": Buffer.concat([frame, flipped]),
  });
  expect(await space.read(jsonlSource("good.zst"))).toEqual([{ amount: 100 }, { amount: 100 }]);
  await expect(space.read(jsonlSource("bad.zst"))).rejects.toThrow("incorrect checksum");
});
