import { gzipSync } from "node:zlib";
import fc from "fast-check";
import Papa from "papaparse";
import { expect, test } from "vitest";
import { z } from "zod";
import type { CsvOptions } from "../../../lib/data/formats/options.ts";
import { csvSink, csvSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "./workspace.ts";

const read = (content: string | Uint8Array, options?: CsvOptions) =>
  new Workspace({ "in.csv": content }).read(csvSource("in.csv", options));

const field = fc.string({
  unit: fc.constantFrom("a", "é", "😀", '"', ",", ";", "\n", "\r\n", "\r", " "),
  maxLength: 6,
});
const rows = fc.array(fc.record({ a: field, b: field, c: field }, { noNullPrototype: true }), { maxLength: 12 });
const splitSize = fc.integer({ min: 1, max: 60 });

test("every row is read exactly once at any split size, whatever its fields hold", async () => {
  const space = new Workspace();
  const dialect = fc.record({
    delimiter: fc.constantFrom(",", ";", "\t"),
    newline: fc.constantFrom("\n", "\r\n", "\r"),
  });
  await fc.assert(
    fc.asyncProperty(rows, dialect, splitSize, fc.constantFrom("", "\uFEFF"), async (some, style, size, bom) => {
      const data = some.map((row) => ({ ...row, b: `${row.b}x` }));
      space.write("in", bom + Papa.unparse({ fields: ["a", "b", "c"], data }, style));
      expect(await space.read(csvSource("in"), size)).toEqual(data);
    }),
    { seed: 3, numRuns: 300 },
  );
});

test("backslash escapes are read exactly at any split size", async () => {
  const space = new Workspace();
  const text = fc.string({ unit: fc.constantFrom("a", "\\", '"', ",", "\n"), maxLength: 6 });
  const written = (value: string) => (/^$|^"|[,\n]/.test(value) ? `"${value.replace(/["\\]/g, "\\$&")}"` : value);
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(text, text)), splitSize, async (pairs, size) => {
      space.write("in", ["x,y", ...pairs.map((pair) => pair.map(written).join(","))].join("\n"));
      expect(await space.read(csvSource("in", { escape: "\\" }), size)).toEqual(pairs.map(([x, y]) => ({ x, y })));
    }),
    { seed: 5, numRuns: 200 },
  );
});

test("quotes that are not standard name the option that reads them", async () => {
  const escaped = String.raw`a,b${"\n"}"say \"hi\" now","C:\tmp"`;
  await expect(read(escaped)).rejects.toThrow(String.raw`set escape: "\\"`);
  expect(await read(escaped, { escape: "\\" })).toEqual([{ a: 'say "hi" now', b: "C:\\tmp" }]);

  const space = new Workspace({ in: 'id\ttitle\n1\t"Heroes" live\n2\t"Open\n3\t"Whole"\n' });
  await expect(space.read(csvSource("in"))).rejects.toThrow('quote: ""');
  for (const size of [undefined, 5]) {
    const titles = (await space.read(csvSource("in", { quote: "" }), size)).map((row) => row.title);
    expect(titles).toEqual(['"Heroes" live', '"Open', '"Whole"']);
  }
});

test("even a malformed file gives the same rows, or fails, at any split size", async () => {
  const space = new Workspace();
  const noise = fc.string({ unit: fc.constantFrom("x", "x,y\n", '"', ",", " ", "\n", "\r"), maxLength: 25 });
  await fc.assert(
    fc.asyncProperty(
      noise,
      splitSize,
      fc.boolean(),
      fc.constantFrom("a,b", "a, b"),
      async (body, size, multiline, header) => {
        space.write("in", `"title\n${header}\n1,2\n${body}`);
        const source = csvSource("in", { skipRows: 1, onInvalid: "keep", multiline });
        const outcome = (bytes?: number) =>
          space.read(source, bytes).then(
            (all) => all.map((row) => (row.ok ? row.value : row.raw)),
            (error) => error.name,
          );
        expect(await outcome(size)).toEqual(await outcome());
      },
    ),
    { seed: 4, numRuns: 300 },
  );
});

test("what is saved reads back the same", async () => {
  const space = new Workspace();
  await fc.assert(
    fc.asyncProperty(rows, fc.constantFrom(",", ";", "\t"), async (data, delimiter) => {
      await space.save(csvSink("out", { delimiter, overwrite: true }), [data]);
      expect(await space.read(csvSource("out"))).toEqual(data);
    }),
    {
      seed: 5,
      numRuns: 100,
      examples: [
        [
          [
            { a: "a", b: "b", c: "c" },
            { a: "", b: "", c: "" },
          ],
          ",",
        ],
      ],
    },
  );
});

test("a large file is cut between rows, and its errors still give the true line", async () => {
  const body = Array.from({ length: 20_000 }, (_, id) => `${id},"one\ntwo"\n`).join("");
  const space = new Workspace({ good: `id,note\n${body}`, bad: `id,note\n${body}ragged\n` });
  const partitions = await space.partitions(await space.plan(csvSource("good", { minPartitions: 4 })));
  expect(partitions.length).toBeGreaterThanOrEqual(4);
  expect(partitions.flat()).toEqual(Array.from({ length: 20_000 }, (_, id) => ({ id: `${id}`, note: "one\ntwo" })));
  await expect(space.read(csvSource("bad", { minPartitions: 4 }))).rejects.toThrow(
    "bad, line 40002: 1 field instead of 2",
  );
});

test("multiline: false cuts without a scan, and refuses a file that breaks the promise", async () => {
  const space = new Workspace({ good: `a,b\n${"1,2\n".repeat(999)}`, bad: 'a,b\n1,"x\ny"\n' });
  const plan = await space.plan(csvSource("good", { multiline: false, minPartitions: 4 }));
  expect((await space.partitions(plan)).map((part) => part.length)).toEqual([249, 250, 250, 250]);
  expect(space.stepsRun.map(({ name }) => name)).not.toContain("scan CSV");
  await expect(space.read(csvSource("bad", { multiline: false }))).rejects.toThrow("remove multiline: false");
});

test.each<[string, string | Uint8Array, CsvOptions?]>([
  ["semicolons", "id;name\n1;a,b\n2;é\n"],
  ["tabs and CRLF", "id\tname\r\n1\ta,b\r\n2\té"],
  ["bars", "id|name\n1|a,b\n2|é\n"],
  ["a delimiter of its own", "id::name\n1::a,b\n2::é\n", { delimiter: "::" }],
  ["Excel's sep= line", "\uFEFFsep=;\nid;name\n1;a,b\n2;é\n"],
  ["blank rows", '\n,\nid,name\n\n1,"a,b"\n,\n  \n2,é\n\n'],
  ["spaces round the names", ' id , name\n1,"a,b"\n2,é\n'],
  ["a space after each comma", 'id, name\n1, "a,b"\n2,é\n'],
  ["empty columns at the right", 'id,name,,\n1,"a,b",,\n2,é\n'],
  ["a title", 'Sales "24\n\nid,name\n1,"a,b"\n2,é\n', { skipRows: 1 }],
  ["no header", '1,"a,b"\n2,é\n', { header: ["id", "name"] }],
  ["another letter case and more columns", 'NAME,x,Id\n"a,b",,1\né,,2\n', { columns: ["id", "name"] }],
  ["UTF-16", Buffer.from("\uFEFFid\tname\n1\ta,b\n2\té\n", "utf16le"), { encoding: "utf-16le" }],
])("a file with %s reads like a clean one", async (_, content, options) => {
  expect(await read(content, options)).toEqual([
    { id: "1", name: "a,b" },
    { id: "2", name: "é" },
  ]);
});

test("spaces after delimiters are dropped only outside quotes, and only if the header has them", async () => {
  expect(await read('a, b\n,  " x"", y\n z"\n')).toEqual([{ a: "", b: ' x", y\n z' }]);
  expect(await read("a,b\n1, x\n")).toEqual([{ a: "1", b: " x" }]);
});

test("each file in a folder has its own column order, delimiter and compression", async () => {
  const space = new Workspace({
    "in/1.csv": "a,b\n1,2\n",
    "in/2.csv.gz": gzipSync("b;a\n2;1\n"),
    "in/3.csv": "",
    "in/4.csv": "a,b\n",
  });
  expect(await space.read(csvSource("in"))).toEqual([
    { a: "1", b: "2" },
    { a: "1", b: "2" },
  ]);
});

test("unnamed columns are numbered, a bare quote is text, and __proto__ is only a name", async () => {
  expect(await read('1,5" nail\n', { header: false })).toEqual([{ _c0: "1", _c1: '5" nail' }]);
  expect(await read(",a\n0,x\n")).toEqual([{ _c0: "0", a: "x" }]);
  expect(JSON.stringify(await read("__proto__,a\n1,2\n"))).toBe('[{"__proto__":"1","a":"2"}]');
});

test.each<[string, string | Uint8Array, RegExp]>([
  ["a title", "Sales\na,b\n1,2\n", /in\.csv, line 1: .*skipRows/],
  ["a title over semicolons", "Sales\na;b\n1;2\n", /line 1: .*skipRows/],
  ["a title with a comma, over semicolons", "Sales, 2024\na;b;c\n1;2;3\n", /line 1: .*skipRows/],
  ["a title padded by a spreadsheet", "Sales,,\na,b,c\n1,2,3\n", /line 1: .*skipRows/],
  ["lines of notes", "# Sales\n# 2024\na,b\n1,2\n3,4\n", /line 1: .*line 3: 2 fields instead of 1.*skipRows/],
  ["notes in two columns", "By,Ann\nOn,Monday\na,b,c\n1,2,3\n", /line 1: .*skipRows/],
  ["a duplicate header", "a,b,a\n1,2,3\n", /line 1: the header has "a" twice.*header: \[/],
  ["two possible delimiters", "a,b;c\n1,2;3\n", /both "," and ";".*set delimiter/],
  ["a quote that swallows rows", 'a,b\n1,2\n3,"4\n5,6\n7,8\n', /line 3: a quote .*multiline: false/],
  ["UTF-16 without a mark", Buffer.from("a,b\n1,2\n", "utf16le"), /utf-16le/],
])("%s is refused even when invalid rows are skipped", async (_, content, message) => {
  await expect(read(content, { onInvalid: "skip" })).rejects.toThrow(message);
});

test("a missing column names the nearest", async () => {
  await expect(read("id,nmae\n1,2\n", { columns: ["name"] })).rejects.toThrow(/no column "name".* is "nmae"/);
});

test("a bad row fails with its place, or is skipped and counted, or is kept", async () => {
  const space = new Workspace({ in: 'n,s\n1,a\n2\n3,"c"d\nn,s\nx,e\n6,f\n' });
  const schema = z.object({ n: z.coerce.number() });
  await expect(space.read(csvSource("in"))).rejects.toThrow(/in, line 3: 1 field instead of 2, in "2".*onInvalid/);
  expect(await space.read(csvSource("in", { schema, onInvalid: "skip" }))).toEqual([{ n: 1 }, { n: 6 }]);
  expect(space.metrics.recordsSkipped).toBe(4);
  const kept = await space.read(csvSource("in", { schema, onInvalid: "keep" }));
  expect(kept.map((row) => (row.ok ? row.value.n : [row.raw, row.error]))).toEqual([
    1,
    ["2", "line 3: 1 field instead of 2"],
    ['3,"c"d', "line 4: a quote is misplaced or never closed"],
    ["n,s", "line 5: the header is repeated"],
    ["x,e", expect.stringMatching(/^line 6: n: /)],
    6,
  ]);
});

test("what is saved with no header reads back the same, whatever delimiters its values hold", async () => {
  const space = new Workspace();
  const value = fc.string({ unit: fc.constantFrom("a", "a|b|", ",", ";", "\t", '"'), minLength: 1, maxLength: 4 });
  const table = fc
    .integer({ min: 1, max: 3 })
    .chain((width) => fc.array(fc.array(value, { minLength: width, maxLength: width }), { minLength: 1 }));
  await fc.assert(
    fc.asyncProperty(table, fc.constantFrom(",", ";", "\t", "|"), async (data, delimiter) => {
      await space.save(csvSink("out", { delimiter, overwrite: true }), [data]);
      expect((await space.read(csvSource("out", { header: false }))).map(Object.values)).toEqual(data);
    }),
    { seed: 6, numRuns: 80 },
  );
});

test.each<[string, CsvOptions, object]>([
  ['1,"a|b|c"\n2,"d|e|f"\n', { header: false }, { _c0: "1", _c1: "a|b|c" }],
  ["1,a|b|c\n2,d|e|f\n", { header: ["n", "s"] }, { n: "1", s: "a|b|c" }],
  ["1,a|b|c\n2,d|e|f\n", { header: ["x", "y", "z"] }, { x: "1,a", y: "b", z: "c" }],
  ["a|b\nc|d\n", { header: ["s"] }, { s: "a|b" }],
  ["id,a|b|c\n1,d|e|f\n", { columns: ["id"] }, { id: "1" }],
  ["1;2,5;x\n2;3,5;y\n", { header: false }, { _c0: "1", _c1: "2,5", _c2: "x" }],
  ["1,2,a|b\n", { header: false }, { _c0: "1", _c1: "2", _c2: "a|b" }],
])("the delimiter of %j follows from its quotes and %j", async (content, options, first) => {
  expect((await read(content, options))[0]).toEqual(first);
});

test("with no header and nothing else to go by, two delimiters that fit are an error", async () => {
  await expect(read("1,a|b|c\n2,d|e|f\n", { header: false })).rejects.toThrow("set delimiter");
});

test("shortRows pads rows that lack their last fields, however many do, but not long ones", async () => {
  await expect(read("a,b,c\n1,2,3\n4,5\n")).rejects.toThrow('shortRows: "pad"');
  expect(await read("a,b,c\n1\n4,5\n", { shortRows: "pad" })).toEqual([
    { a: "1", b: "", c: "" },
    { a: "4", b: "5", c: "" },
  ]);
  await expect(read("a,b\n1,2\n3,4,5\n", { shortRows: "pad" })).rejects.toThrow("3 fields instead of 2");
});

test.each(["|", ";"])("with no header, a comma in an inner field does not rival %j", async (delimiter) => {
  const space = new Workspace({ in: "1|Smith,J|x\n2|Doe,K|y\n".replaceAll("|", delimiter) });
  expect((await space.read(csvSource("in", { header: false })))[0]).toEqual({ _c0: "1", _c1: "Smith,J", _c2: "x" });
});

test("under names that are no words, a row of the same values is a record", async () => {
  expect(await read("0,1,2\n2,0,1\n", { header: true })).toEqual([{ 0: "2", 1: "0", 2: "1" }]);
  expect(await read("a,b\nB,A\n", {})).toEqual([{ a: "B", b: "A" }]);
});

test.each([
  "1,2.5,a\n2,3.5,b\n3,4.5,c\n",
  "Ann;05.01.2026;1,5\nBo;06.01.2026;\n",
  "x,2025-01-05 10:00:00\ny,2025-01-05 11:00:00\n",
  "Oslo,2025\nBergen,2026\n",
  "7,one record alone\n",
  "1,ann,10:30 call back\n2,bob,hello\n",
  "1,widget,1999\n2,gadget,250\n3,bolt,75\n",
  "1,\\N,10001\n2,5,SW1\n3,6,E1\n4,\\N,10002\n5,7,N1\n",
  "ann@example.com,yes\nbo@example.com,no\n",
  "10.0.0.1,10:15,GET\n10.0.0.2,10:16,PUT\n",
])("a first row that is like the others is not lost as a header: %j", async (text) => {
  await expect(read(text)).rejects.toThrow(/line 1: the first row looks like a record.*header: false/);
  const spark = "part-00000-f47ac10b-58cc-4372-a567-0e02b2c3d479-c000.csv";
  await expect(new Workspace({ [spark]: text }).read(csvSource(spark))).rejects.toThrow("looks like a record");
  expect(await read(text, { header: true })).toHaveLength(text.split("\n").length - 2);
});

test.each([
  "city,2025,2026\nOslo,12,2001\nBergen,7,9\nBodø,1,3\n",
  "city,2025,2026\n",
  "item,2026-01-05,2026-01-06\ntea,1,2\n",
  "id,1,2\n7,1,2\n",
  "region,202601,202602\nNorth,100,200\n",
  '"","1","2"\n"1",5,6\n',
  "model,mAP@0.5\n",
  "name,1,2\nAnn,yes,no\n",
  ",0,1\n0,5,6\n",
])("a header may hold numbers and dates: %j", async (text) => {
  expect(await read(text)).toHaveLength(text.split("\n").length - 2);
});

test("a saved file has a header, whatever it looks like", async () => {
  const space = new Workspace({ "out/part-00000.csv": "shop,1,2\nNorth,5,6\n" });
  expect(await space.read(csvSource("out"))).toEqual([{ shop: "North", 1: "5", 2: "6" }]);
});

test("in a file that Spark saved, a row that only looks like the header is a record", async () => {
  const space = new Workspace({ "out/part-00000-f47ac10b-c000.csv": "name,city\nCity,Name\n" });
  expect(await space.read(csvSource("out"))).toEqual([{ name: "City", city: "Name" }]);
});
