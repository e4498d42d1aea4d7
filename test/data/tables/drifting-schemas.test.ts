// Random typed rows, in files whose columns come, go, move and widen, through both APIs and every format.
import fc from "fast-check";
import { expect, test } from "vitest";
import { decimalText, parseDecimal, parseInstant } from "../../../lib/data/exact-text.ts";
import { folderOf, runSql } from "../../api/sql/folder.ts";

const RUNS = Number(process.env.DRIFT_RUNS ?? 5);
const SEED = Number(process.env.DRIFT_SEED ?? 1);

const decimal = (precision: number, scale: number) =>
  fc.bigInt(1n - 10n ** BigInt(precision), 10n ** BigInt(precision) - 1n).map((digits) => decimalText(digits, scale));
const day = fc.date({ min: new Date("1000-01-01"), max: new Date("9999-01-01"), noInvalidDate: true });
const text = fc.string({ unit: fc.constantFrom(..."a1 ,;\t|\"'\\\n\ré😀=.") }).map((rest) => `x${rest}`);
const double = fc.double({ noNaN: true, noDefaultInfinity: true, min: -1e15, max: 1e15 }).map(String);

/** The types that each column has in one file or another, with values as text. */
const COLUMNS = {
  whole: {
    tinyint: fc.integer({ min: -128, max: 127 }).map(String),
    bigint: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
  },
  money: { "decimal(4,1)": decimal(4, 1), "decimal(9,3)": decimal(9, 3), "decimal(14,6)": decimal(14, 6) },
  ratio: { integer: fc.integer().map(String), double },
  at: {
    date: day.map((date) => date.toISOString().slice(0, 10)),
    timestamp: fc
      .tuple(day, fc.nat(999))
      .map(([date, micros]) => date.toISOString().replace("Z", String(micros).padStart(3, "0"))),
  },
  note: { varchar: text },
  flag: { boolean: fc.boolean().map(String) },
};

const file = fc.shuffledSubarray(Object.keys(COLUMNS)).chain((names) =>
  fc.tuple(...names.map((name) => fc.constantFrom(...Object.keys(COLUMNS[name])))).chain((types) => {
    const row = fc.tuple(...names.map((name, at) => fc.option(COLUMNS[name][types[at]], { freq: 4 })));
    return fc.record({ names: fc.constant(names), types: fc.constant(types), rows: fc.array(row, { maxLength: 5 }) });
  }),
);

/** One spelling for each value, however it was read. */
function canonical(name: string, value: unknown): string | null {
  if (value === null || value === undefined || value === "") return null;
  if (name === "at") return String(parseInstant(String(value)));
  if (name === "note" || name === "flag") return String(value);
  const { digits, exponent } = parseDecimal(String(value));
  return `${digits}e${exponent}`;
}

const namesOf = (row: object) => Object.keys(COLUMNS).map((name) => canonical(name, row[name]));
const valuesOf = (rows) => Object.fromEntries(rows.map((row) => [row.id, [namesOf(row), namesOf(row.inner ?? {})]]));

test.each(["parquet", "csv", "jsonl"])(
  "every value comes back from %s",
  { timeout: 120_000 + RUNS * 20_000 },
  async (format) => {
    const files = fc
      .array(file, { minLength: 2, maxLength: 4 })
      .filter((all) => all.some(({ rows }) => rows.length > 0));
    const saveAs = { parquet: "saveAsParquet", csv: "saveAsCsv", jsonl: "saveAsJsonl" }[format];
    await fc.assert(
      fc.asyncProperty(files, fc.integer({ min: 1, max: 6 }), async (all, minPartitions) => {
        const path = await folderOf();
        const written = all.map(({ names, rows }, index) =>
          rows.map((values, at) => ({
            id: index * 10 + at,
            ...Object.fromEntries(names.map((name, n) => [name, values[n]])),
          })),
        );
        // CSV holds a struct only as JSON, which a reader must be told of.
        const nests = format !== "csv";
        const reads = await runSql(async (db, sc) => {
          for (const [index, { names, types }] of all.entries()) {
            const t = db.table(sc.parallelize(written[index], 1), {
              id: "int",
              ...Object.fromEntries(names.map((name, at) => [name, types[at]])),
            });
            const inner =
              nests && names.length > 0 ? `, {${names.map((name) => `"${name}": "${name}"`)}} as inner` : "";
            await db.query(`select *${inner} from t`, { tables: { t } })[saveAs](path(`in/${index}`));
          }
          const exactly = { decimals: "string", timestamps: "string" };
          const byRdd = (name: string, from = format) =>
            sc[from](path(name), { minPartitions, ...(from === "parquet" && exactly) });
          const bySql = db[format.replace("jsonl", "json")](path("in"), { minPartitions });
          await bySql.saveAsParquet(path("by-sql"));
          await bySql.rdd({ decimals: "string" }).saveAsJsonl(path("collected"));
          await byRdd("in").saveAsJsonl(path("by-rdd"));
          return [
            await byRdd("by-sql", "parquet").collect(),
            await byRdd("collected", "jsonl").collect(),
            await byRdd("by-rdd", "jsonl").collect(),
          ];
        });
        const expected = valuesOf(written.flat().map((row) => (nests ? { ...row, inner: row } : row)));
        expect(reads.map(valuesOf)).toEqual([expected, expected, expected]);
      }),
      { seed: SEED, numRuns: RUNS, endOnFailure: true },
    );
  },
);
