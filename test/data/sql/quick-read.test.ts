import fc from "fast-check";
import { expect, test } from "vitest";
import { wholeFile } from "../../../lib/data/formats/splits.ts";
import { DuckDb } from "../../../lib/data/sql/duckdb.ts";
import { settled, UNSEEN } from "../../../lib/data/sql/guess-types.ts";
import { quickRead } from "../../../lib/data/sql/quick/quick-read.ts";
import { parseType, typeText } from "../../../lib/data/sql/sql-types.ts";
import { loadText, textScanOf } from "../../../lib/data/sql/text-scan.ts";
import { runSql } from "../../api/sql/folder.ts";
import { Workspace } from "../formats/workspace.ts";

const RUNS = Number(process.env.QUICK_RUNS ?? 200);
const SEED = Number(process.env.QUICK_SEED ?? 1);
const LIMIT = { timeout: 120_000 + RUNS * 500 };

/** Good values of each type, as CSV spells them. */
const GOOD = {
  VARCHAR: ["a", "é 😀", " b ", "007", "null"],
  BIGINT: ["0", "-12", "8999999999999999999"],
  INTEGER: ["5", "-999999999"],
  DOUBLE: ["1.5", "-0.25", "7", "0.30000000000000004", "1e-7", "10.0"],
  "DECIMAL(9,2)": ["1.10", "-3", "9999999.99"],
  "DECIMAL(38,18)": ["0.1", "123456.789012"],
  BOOLEAN: ["true", "false"],
  DATE: ["2024-02-29", "0001-12-31"],
  TIMESTAMP: ["2026-01-05 10:00:00.000001", "2026-01-05T10:00", "2026-01-05"],
  "TIMESTAMP WITH TIME ZONE": ["2026-01-05T10:00:00+0530", "2026-01-05 10:00:00.5Z", "2026-01-05T10:00:00-08"],
  [UNSEEN]: ["word"],
};
const ODD = [
  ...Object.values(GOOD).flat(),
  ...["", " ", "\u00a0", "NA", "-0", "+1", "1_000", "5 ", "0x10", "1.005", ".5", "5.", "1e400", "inf", "NaN", "TRUE"],
  ...["1.000000000000000001", "9007199254740993", "9223372036854775808", "2026-02-30", "2100-02-29", "01/02/03"],
  ...['"', '""', '"a""b"', ' "q"', '"q" ', '"x\ny"', '"x\r\ny"', "a\rb", 'a"b', ",", '"1"', '"NA"', "\0", "\uFEFF"],
  ...["[1]", "[1,]", '{"a":1,}', '{"x":{"y":[1,"]"]}}', '"\\ud800"', '"\\u0041\\n"', "nan", "01", "{}"],
];

const rarely = <T>(usual: fc.Arbitrary<T>, odd: fc.Arbitrary<T>) =>
  fc.oneof({ arbitrary: usual, weight: 11 }, { arbitrary: odd, weight: 1 });
const leaf = fc.constantFrom(...Object.keys(GOOD));

/** Reads a file both ways. A scanner may decline, and must if the full parser refuses or skips anything. */
async function compare(format, text: string, types: string[], how): Promise<boolean> {
  const space = new Workspace({ "k=7/in": text });
  const file = { ...(await space.files.head(space.path("k=7/in"))), rootLength: space.dir.length };
  const named = [...types, "BIGINT"].map((type, at) => ({ name: ["a", "b", "c", "k"][at], type: parseType(type) }));
  const isDeclared = ({ type }) =>
    /INTEGER|9,2/.test(typeText(type)) || (how.declares && !typeText(type).includes(UNSEEN));
  const fields = named.map((field) => ({ ...field, spellings: [field.name] }));
  const reading = {
    fields,
    inFolders: how.fromFiles ? [] : ["k"],
    declared: named.filter(isDeclared).map(({ name }) => name),
  };
  const columns = named.slice(how.unread).map(({ name, type }) => ({ name, as: name, type: typeText(settled(type)) }));
  const request = { columns, limits: [], wantsOthers: { columns: how.wantsOthers, fields: how.wantsOthers } };
  const task = { ...space.task(0), context: { signal: new AbortController().signal } };
  return DuckDb.use(async (db) => {
    const rowsOf = (query: string) => db.rows(`select ${columns.map(({ as }) => `[${as}]::varchar`)} from (${query})`);
    const scope = { db, task, request };
    const quick = await quickRead(wholeFile(file), textScanOf(format, how.options, request, reading), scope);
    if (!quick) return false;
    const counted = space.metrics.recordsRead;
    const expected = await rowsOf(await loadText(format, how.options, [wholeFile(file)], scope, reading));
    expect([await rowsOf(quick), counted, space.metrics.recordsSkipped]).toEqual([expected, expected.length, 0]);
    return true;
  });
}

const ways = (options: object) =>
  fc.record({
    declares: fc.boolean(),
    fromFiles: fc.boolean(),
    wantsOthers: fc.boolean(),
    unread: fc.nat(2),
    options: fc.record({ onInvalid: fc.constant("skip"), ...options }, { requiredKeys: [] }),
  });

async function check(format: string, files: fc.Arbitrary<[types: string[], text: string]>, options = {}, share = 0.25) {
  const taken: boolean[] = [];
  await fc.assert(
    fc.asyncProperty(files, ways(options), async ([types, text], how) => {
      taken.push(await compare(format, text, types, how));
    }),
    { seed: SEED, numRuns: RUNS },
  );
  expect(taken.filter(Boolean).length / RUNS).toBeGreaterThan(share);
  expect(taken).toContain(false);
}

test("what a scanner takes of CSV, it reads as the full parser does", LIMIT, async () => {
  const files = fc.tuple(leaf, leaf, leaf).chain((types) => {
    const fields = types.map((type) => rarely(fc.constantFrom("", ...GOOD[type]), fc.constantFrom(...ODD)));
    const row = rarely(fc.tuple(...fields).map(String), fc.constantFrom("", ",,", '"",,', "a,b,c", " , ,", "1,2"));
    const parts = fc.tuple(fc.array(row, { minLength: 1, maxLength: 4 }), fc.constantFrom("\n", "\r\n"), fc.boolean());
    return parts.map(([rows, end, ends]): [string[], string] => [
      types,
      ["a,b,c", ...rows].join(end) + (ends ? end : ""),
    ]);
  });
  const options = {
    nullValues: fc.constant(["NA", "-12"]),
    multiline: fc.constant(false),
    quote: rarely(fc.constant('"'), fc.constant("")),
  };
  await check("csv", files, options);
});

test("what a scanner takes of JSON Lines, it reads as the full parser does", LIMIT, async () => {
  const spelt = (type: string) => GOOD[type].map((text) => (/INT|DOUBLE|DEC|BOOL/.test(type) ? text : `"${text}"`));
  const value = (type: string) =>
    rarely(fc.constantFrom("null", ...spelt(type)), fc.constantFrom(...ODD.flatMap((text) => [text, `"${text}"`])));
  const key = (name: string) =>
    rarely(fc.constant(name), fc.constantFrom(name.toUpperCase(), "a", "x", "k", "\\u0061"));
  const files = fc.tuple(leaf, leaf, leaf).chain(([a, b, c]) => {
    const row = fc
      .tuple(key("a"), value(a), value(b), key("x"), value(c), fc.constantFrom("", " "))
      .map(
        ([first, one, two, inner, three, gap]) =>
          `{"${first}":${gap}${one},${gap}"b":[${two}],"c":{"${inner}":${three}}}`,
      );
    const lines = fc.array(rarely(row, fc.constantFrom("", "{}", "5", "{}{}", '{"a":null,}')), {
      minLength: 1,
      maxLength: 3,
    });
    return lines.map((rows): [string[], string] => [[a, `${b}[]`, `STRUCT(x ${c})`], `${rows.join("\n")}\n`]);
  });
  await check("json", files);
});

test.each(["csv", "json"])("a scanner gives numbers and days of every size exactly, from %s", async (format) => {
  const digits = fc
    .bigInt(1n, 10n ** 19n)
    .chain((most) => fc.integer({ min: 1, max: 19 }).map((n) => `${most}`.slice(0, n)));
  const sign = fc.constantFrom("", "-");
  const edges = [2n ** 31n, 2n ** 32n, 2n ** 53n, 2n ** 62n].flatMap((edge) => [edge - 1n, edge, edge + 1n]);
  const whole = fc.tuple(
    sign,
    fc.oneof(
      digits.filter((text) => BigInt(text) < 9e18),
      fc.constantFrom(...edges),
    ),
  );
  const short = fc.tuple(sign, digits, fc.nat(15)).map(([minus, all, point]) => {
    const [before, after] = [all.slice(0, point), all.slice(point, 15)];
    return `${minus}${before || 0}${after && `.${after}`}`;
  });
  const fraction = fc.oneof(short, fc.double({ min: 1e-20, max: 1e14, noNaN: true }).map(String));
  const day = fc.integer({ min: -719_162, max: 2_932_896 }).map((n) => new Date(n * 864e5).toISOString().slice(0, 10));
  const cells = [whole.map((parts) => parts.join("")), fraction, day.map((text) => `"${text}"`)];
  const rows = fc.sample(fc.tuple(...cells.map((cell) => rarely(cell, fc.constant("")))), {
    seed: SEED,
    numRuns: 25 * RUNS,
  });
  const lineOf = ([a, b, c]) =>
    format === "csv" ? `${a},${b},${c}` : `{"a":${a || null},"b":${b || null},"c":${c || null}}`;
  const text = (format === "csv" ? "a,b,c\n" : "") + rows.map(lineOf).join("\n");
  expect(await compare(format, text, ["BIGINT", "DOUBLE", "DATE"], { options: {} })).toBe(true);
});

test.each([
  ["csv", "DATE", "VARCHAR", 'a,b,c\n-1.5,2024-02-29,"x ""y"",\r\né"\r\n,,\n"20",,\ta b\n'],
  [
    "json",
    "STRUCT(x TIMESTAMP, y BIGINT[])",
    "VARCHAR",
    [
      '{"a":-1.5,"b":{"x":"2024-02-29 10:00","y":[1, null],"z":{}},"c":"\\"\\u00e9\\ud83d\\ude00"}',
      '{ "k": 7, "o": [0.5e+1, {"p": true, "q": "\\n"}, false], "b": { }, "a": 20 }\r\n',
    ].join("\n"),
  ],
])("a scanner is not misled by a byte or two of damage to %s", LIMIT, async (format, b, c, good) => {
  const sign = fc.constantFrom("", ...'",:{}[]\\ \t\r\n-+.019eEudabxK\u00a0');
  const edit = fc.tuple(fc.nat(good.length), fc.nat(1), sign);
  const damaged = fc
    .array(edit, { minLength: 1, maxLength: 2 })
    .map((edits) => edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), good));
  await check(
    format,
    damaged.map((text) => [["DOUBLE", b, c], text]),
    {},
    0.05,
  );
});

test.each([
  ["csv", (copy: string) => `a,b,c,k\n1,2,3,${copy}\n`],
  ["json", (copy: string) => `{"a":1,"b":2,"c":3,"k":${copy}}\n`],
])("a scanner takes %s with a copy of its folder's column only if the two agree", async (format, fileWith) => {
  const takes = (copy: string) => compare(format, fileWith(copy), ["BIGINT", "BIGINT", "BIGINT"], { options: {} });
  expect(await Promise.all(["7", '"7"', "8", "77", '"07"'].map(takes))).toEqual([true, true, false, false, false]);
});

test.each([
  ["csv", "a,b,c\n", (n, text) => `${n},"${text}\n${text}",x\n`],
  ["json", "", (n, text) => `{"a":${n},"b":"${text}","c":"x"}\n`],
])("a scanner keeps lines of %s whole that are longer than what it reads at once", async (format, top, row) => {
  const rows = [1, 150_000, 2, 40_000, 3].map((count, n) => row(n, `é${n}`.repeat(count)));
  expect(await compare(format, top + rows.join(""), ["BIGINT", "VARCHAR", "VARCHAR"], { options: {} })).toBe(true);
});

test("a scanner takes a whole number past 64 bits as a decimal only if that type was given", async () => {
  const types = ["DECIMAL(38,2)", "VARCHAR", "VARCHAR"];
  const takes = (a: bigint, declares: boolean) => compare("csv", `a,b,c\n${a},,\n`, types, { options: {}, declares });
  expect([await takes(2n ** 63n, false), await takes(2n ** 63n, true), await takes(2n ** 63n - 1n, false)]).toEqual([
    false,
    true,
    true,
  ]);
});

test("rows keep their order, and an error its line, where only some splits are a scanner's", async () => {
  const rows = Array.from({ length: 60_000 }, (_, n) => `${n},${n === 30_000 ? '5" wide' : '"two\nlines"'}\n`);
  const space = new Workspace({ "good.csv": `n,note\n${rows.join("")}`, "bad.csv": `n,note\n${rows.join("")}1,2,3\n` });
  const [read, refusal] = await runSql(async (db) => [
    await db.sql`select n::int n from ${db.csv(space.path("good.csv"), { minPartitions: 4 })}`.collect(),
    await db.csv(space.path("bad.csv"), { minPartitions: 4 }).count().catch(String),
  ]);
  expect(read.map(({ n }) => n).join()).toBe([...rows.keys()].join());
  expect(refusal).toMatch(/bad.csv, line 120001: 3 fields instead of 2/);
});

test.each([
  ["a comma before a quote", '"Smith,",5\r\n'],
  ["line breaks in quotes", 'Ann,"1 Main Street\nSpringfield, IL"\n'],
  ["blank lines", "a,bb\r\n\r\n"],
])("a scanner reads every row of a file of many blocks, with %s", { timeout: 120_000 }, async (_, row) => {
  const lineBreak = row.endsWith("\r\n") ? "\r\n" : "\n";
  const count = Math.ceil(1e6 / row.length);
  // The first row's length moves the others past every place where a block could end.
  for (const shift of [1, 2, 5, 6]) {
    const space = new Workspace({ in: `a,b${lineBreak}${"x".repeat(shift)},y${lineBreak}${row.repeat(count)}` });
    const file = { ...(await space.files.head(space.path("in"))), rootLength: space.dir.length };
    const columns = ["a", "b"].map((name) => ({ name, as: name, type: "VARCHAR" }));
    const request = { columns, limits: [] };
    const scan = textScanOf("csv", {}, request, { fields: columns, declared: [], inFolders: [] });
    const task = { ...space.task(0), context: { signal: new AbortController().signal } };
    const counts = await DuckDb.use(async (db) => {
      const query = await quickRead(wholeFile(file), scan, { db, task, request });
      return db.rows(`select count(*)::int n from (${query}) group by a, b order by n`);
    });
    expect(counts).toEqual([[1], [count]]);
  }
});

test("a large file's folder gives a column that columns spells otherwise", async () => {
  const space = new Workspace({ "t/store_id=5/a.csv": `id,v\n${"1,2\n".repeat(20_000)}` });
  const read = (db) => db.csv(space.path("t"), { columns: ["id", "storeId"] });
  expect(await runSql((db) => db.sql`select distinct storeId::int s from ${read(db)}`.collect())).toEqual([{ s: 5 }]);
});

test.each([
  ["csv", "csv", (key: string) => `${key},n\n${"x,1\n".repeat(20_000)}`],
  ["json", "jsonl", (key: string) => `{"${key}":"x","n":1}\n`.repeat(5000)],
])("large files of %s give pathColumn beside a column in another letter case", LIMIT, async (format, end, fileWith) => {
  const space = new Workspace({ [`t/a.${end}`]: fileWith("Path"), [`t/b.${end}`]: fileWith("other") });
  const read = (db) => db[format](space.path("t"), { pathColumn: "path" });
  expect(await runSql((db) => db.sql`select distinct path_1, other from ${read(db)} order by 1`.collect())).toEqual([
    { path_1: space.path(`t/a.${end}`), other: null },
    { path_1: space.path(`t/b.${end}`), other: "x" },
  ]);
});

test("a key that the sample missed is not taken for pathColumn", LIMIT, async () => {
  const space = new Workspace({ "a.json": `${'{"n":1}\n'.repeat(50_001)}{"n":2,"Path":"x"}\n` });
  const read = (db) => db.json(space.path("a.json"), { pathColumn: "path" });
  const paths = runSql((db) => db.sql`select distinct path from ${read(db)}`.collect());
  await expect(paths).rejects.toThrow(/differ only in letter case/);
});
