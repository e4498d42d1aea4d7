// Runs queries on Flintwork and on one DuckDB, over small tables with nulls, duplicates, empty files, skew, folders,
// and keys of mixed types, and gives those that differ.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import type { Context } from "../../../lib/api/index.ts";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { carrierOf } from "../../../lib/data/sql/carriers.ts";
import { DuckDb } from "../../../lib/data/sql/duckdb.ts";
import { streamRows } from "../../../lib/data/sql/js-values.ts";
import type { Column } from "../../../lib/data/sql/sql-text.ts";
import { UTC } from "../../../lib/data/sql/time-zone.ts";
import { run } from "../rdd/run.ts";
import { type Catalog, randomQuery } from "./random-query.ts";
import { PAST_64_BITS, RARE } from "./rare-kinds.ts";
import { bindInMemory, type Sources } from "./stages-in-memory.ts";

const sometimes = (salt: number, sql: string) => `case when hash(i, ${salt}) % 7 > 0 then ${sql} end`;
const upTo = (salt: number, count: number) => sometimes(salt, `(hash(i, ${salt + 50}) % ${count})::int`);
const letter = (salt: number) => `['a', 'b', 'c', 'B', '', 'é'][${upTo(salt, 6)} + 1]`;
const oneOf = (salt: number, type: string, ...values: string[]) =>
  `[${values.map((value) => `'${value}'`).join(", ")}][${upTo(salt, values.length)} + 1]::${type}`;

const SPANS = ["1 day", "24 hours", "25 hours", "1 day 30 minutes", "1 month", "30 days", "720 hours", "45 days"];
const LISTS = ["[]", "[0]", "[1]", "[NULL]", "[1, NULL]", "[1, 0]"];
const span = (salt: number) => oneOf(salt, "interval", ...SPANS);
/** In Oslo, these hours have a midnight, and two o'clock twice. */
const hour = (salt: number) => `(timestamp '2024-10-26 22:00:00' + to_hours(${upTo(salt, 6)}))`;
const wide = (salt: number) => `(${upTo(salt, 3)} + ${PAST_64_BITS} * (i % 2))`;
const rareColumns = (salt: number) => ({
  k: ["int", upTo(salt, 4)],
  p: ["span", span(salt + 1)],
  t: ["instant", `timezone('UTC', ${hour(salt + 2)})`],
  u: ["uuid", `repeat(to_hex(${upTo(salt + 3, 6)} * 3), 32)::uuid`],
  o: ["blob", oneOf(salt + 4, "blob", "", "a", "a\\x00", "a\\x01", "\\x00", "\\xFF")],
  m: ["time", oneOf(salt + 5, "time", "00:00", "00:00:00.000001", "08:00", "16:00", "23:59:59.999999")],
});

/** Each table's files, as ranges of `i`, and its columns. */
const TABLES = {
  a: {
    files: [
      [0, 14],
      [14, 14],
      [14, 30],
    ],
    k: ["int", `(${upTo(1, 7)} - 1)::int`],
    j: ["int", "(i // 6)::smallint"],
    v: ["num", `(${upTo(2, 9)} * 0.5)::decimal(6, 2)`],
    s: ["text", letter(3)],
    d: ["date", `date '2024-01-01' + ${upTo(4, 9)}`],
  },
  b: {
    files: [
      [0, 9],
      [9, 24],
    ],
    k: ["int", `(case when i % 3 > 0 then 2 else ${upTo(5, 9)} - 2 end)::bigint`],
    x: ["num", `${upTo(6, 8)}::double / 2`],
    s: ["text", letter(7)],
    d: ["date", `timestamp '2024-01-01' + interval (${upTo(8, 9)} * 12) hour`],
  },
  c: {
    files: [
      [0, 3],
      [3, 7],
    ],
    k: ["int", "(i % 5)::utinyint"],
    y: ["num", "(i * 0.5)::decimal(20, 4)"],
    z: ["text", "['a', 'c'][(i >= 3)::int + 1]"],
  },
  e: { files: [[0, 0]], k: ["int", "i"], s: ["text", "''"] },
  f: {
    files: [
      [0, 8],
      [8, 15],
      [15, 24],
    ],
    ...rareColumns(10),
    n: ["instant", `make_timestamp_ns(epoch_ns(${hour(16)}) + (i % 3 // 2) * 400)`],
    h: ["wide", wide(17)],
    w: ["wide", `(${wide(18)}::decimal(38, 10) + (i % 3 // 2) * 0.4)::decimal(38, 10)`],
    l: ["list", oneOf(19, "int[]", ...LISTS)],
    r: ["struct", sometimes(20, `{n: ${upTo(21, 2)}, i: ${span(22)}}`)],
  },
  g: {
    files: [
      [0, 7],
      [7, 18],
    ],
    ...rareColumns(30),
    n: ["instant", hour(36)],
    w: ["wide", `${wide(38)}::decimal(38, 0)`],
    l: ["list", oneOf(39, "double[]", ...LISTS)],
    r: ["struct", sometimes(40, `{n: ${upTo(41, 2)}::bigint, i: ${span(42)}}`)],
  },
};

/** Parquet would round a 128-bit integer and respell an interval, so the files hold those as text. */
const castTo = (columns: readonly Column[], typeFor: (type: string) => string) =>
  columns.map(({ name, type }) => (carrierOf(type) === type ? name : `${name}::${typeFor(type)} as ${name}`));

const columnsOf = ({ files: _, ...columns }) => Object.entries(columns) as [string, [never, string]][];

const fieldsOf = (table) => columnsOf(table).map(([sql, [kind]]) => ({ sql, kind }));

/** One seed in so many is of the rare kinds. */
export const RARE_EVERY = 3;

function catalogFor(seed: number): Catalog {
  const tables = (names: string, isWanted = (_kind: string) => true) =>
    Object.fromEntries([...names].map((name) => [name, fieldsOf(TABLES[name]).filter(({ kind }) => isWanted(kind))]));
  if (seed % RARE_EVERY > 0) return tables(seed % 5 === 0 ? "abce" : "abc");
  // With only one or two of them in a query, their columns often meet.
  const kinds = [...Object.keys(RARE), "span", "instant", "wide"];
  const turn = seed / RARE_EVERY;
  const chosen = [turn, Math.floor(turn / kinds.length)].map((index) => kinds[index % kinds.length]);
  return tables("fg", (kind) => kind === "int" || chosen.includes(kind));
}

const FIXED = { "sql.adaptive.enabled": false };
const sized = (partition: string, copy: string | number) => ({
  "files.maxPartitionBytes": partition,
  "sql.autoBroadcastJoinThreshold": copy,
  "sql.shuffle.partitions": 3,
});

export const MODES = {
  defaults: {},
  forced: { ...sized("2k", -1), ...FIXED },
  copying: { ...sized("600b", "1m"), ...FIXED },
  adaptive: sized("600b", "800b"),
};

export type Mode = keyof typeof MODES;

export interface Case {
  readonly sql: string;
  readonly isOrdered?: boolean;
}

export function randomCases(from: number, count: number, step = 1): Case[] {
  return Array.from({ length: count }, (_, index) => {
    const seed = from + index * step;
    const { sql, isOrdered } = randomQuery(seed, catalogFor(seed));
    return { sql: `/* seed ${seed} */ ${sql}`, isOrdered };
  });
}

export interface Tables {
  readonly folder: string;
  /** One DuckDB that holds them too. */
  readonly db: DuckDb;
  readonly sources: Sources;
}

export async function writeTables(folder: string, timeZone = UTC): Promise<Tables> {
  const db = await DuckDb.open();
  const sources = new Map();
  for (const [name, table] of Object.entries(TABLES)) {
    const items = columnsOf(table).map(([column, [, sql]]) => `${sql} as ${column}`);
    const rows = ([from, to]: number[]) => `select ${items.join(", ")} from range(${from}, ${to}) r(i)`;
    const columns = await db.describe(rows([0, 0]));
    const stored = castTo(columns, carrierOf).filter((item) => item !== "z");
    for (const [index, range] of table.files.entries()) {
      const place = join(folder, name, name === "c" ? `z=${"ac"[index]}` : "");
      mkdirSync(place, { recursive: true });
      await db.run(`copy (select ${stored} from (${rows(range)})) to '${place}/${index}.parquet'`);
    }
    const parts = table.files.map((range, part) => `select *, ${part} as part from (${rows(range)})`);
    await db.run(`create temp table ${name}_parts as ${parts.join(" union all ")}`);
    await db.run(`create temp table ${name} as select * exclude (part) from ${name}_parts`);
    sources.set(name, { columns, rows: table.files.at(-1)[1], distinct: {}, partitions: table.files.length });
  }
  await db.setTimeZone(timeZone);
  return { db, folder, sources };
}

export interface Difference {
  readonly mode: Mode;
  readonly sql: string;
  readonly expected: string[];
  readonly actual: string[];
}

/** Gives each case's rows, or its error, under each mode. */
type Engine = (tables: Tables, cases: readonly Case[], modes: readonly Mode[]) => Promise<string[][][]>;

/** Queries that one DuckDB refuses are passed over, and not counted as compared. */
export async function compare(tables: Tables, engine: Engine, cases: readonly Case[], modes: readonly Mode[]) {
  const answered: (Case & { expected: string[] })[] = [];
  for (const each of cases) {
    const rows: unknown[] = [];
    try {
      for await (const batch of streamRows(tables.db, each.sql, "string")) rows.push(...batch);
      answered.push({ ...each, expected: linesOf(rows, each) });
    } catch (error) {
      if (/invalidated/.test(error.message)) throw error;
    }
  }
  const answers = await engine(tables, answered, modes);
  const differences = modes.flatMap((mode, at) =>
    answered.flatMap(({ sql, expected }, index): Difference[] => {
      const actual = answers[at][index];
      return String(actual) === String(expected) ? [] : [{ mode, sql, expected, actual }];
    }),
  );
  const withRows = answered.filter(({ expected }) => expected.length > 0).length;
  return { compared: answered.length, withRows, differences };
}

/** The real driver, scheduler, executor and files. */
export const wholeEngine: Engine = async ({ folder, sources, db: { timeZone } }, cases, modes) => {
  const answers: string[][][] = [];
  for (const mode of modes) {
    const conf = { "default.parallelism": 2, "sql.session.timeZone": timeZone, ...MODES[mode] };
    const body = async (sc: Context) => {
      const db = sqlContext(sc);
      const tables = Object.fromEntries(Object.keys(TABLES).map((name) => [name, db.parquet(join(folder, name))]));
      for (const name of "fg") {
        const items = castTo(sources.get(name).columns, String);
        tables[name] = db.query(`select ${items} from stored`, { tables: { stored: tables[name] } });
      }
      const all: string[][] = [];
      for (const each of cases)
        all.push(await outcome(db.query(each.sql, { tables }).collect({ decimals: "string" }), each));
      return all;
    };
    answers.push(await run(body, { conf }));
  }
  return answers;
};

export const plannerAlone: Engine = async ({ db, sources }, cases, modes) => {
  const answers = modes.map((): string[][] => []);
  for (const each of cases) {
    const bound = bindInMemory(db, each.sql, sources);
    for (const [at, mode] of modes.entries()) {
      answers[at].push(
        await outcome(
          bound.then((runWith) => runWith(MODES[mode])),
          each,
        ),
      );
    }
  }
  return answers;
};

function outcome(rows: Promise<unknown[]>, each: Case): Promise<string[]> {
  return rows.then(
    (all) => linesOf(all, each),
    (error) => [String(error)],
  );
}

/** Of intervals that are equal, a group or a `min` may give any. */
function lengthOf(_interval: string, months: string, days: string, micros: string): string {
  return `${(BigInt(months) * 30n + BigInt(days)) * 86_400_000_000n + BigInt(micros)} microseconds`;
}

function linesOf(rows: readonly unknown[], { isOrdered }: Case): string[] {
  const lines = rows.map((row) =>
    inspect(row, { breakLength: Infinity, depth: 9, compact: true })
      .replace(/ -0\b(?!\.)/g, " 0")
      .replace(/\{ months: (\S+), days: (\S+), micros: (\S+)n \}/g, lengthOf),
  );
  return isOrdered ? lines : lines.sort();
}
