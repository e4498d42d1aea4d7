// The SQL part of `npm run bench`: TPC-H on Flintwork, Sail, Spark SQL and one DuckDB, each as a whole process.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { resolve } from "node:path";
import { flintworkRun, install, python, sparkCommand } from "./engines.ts";
import { type Command, type Measurement, measure, withScratch } from "./measure.ts";
import { medianOf, megabytes, printTable, seconds, times } from "./report.ts";
import { checkSpread } from "./tpch-spread.ts";

interface Trial {
  readonly input: string;
  readonly queries: string;
  /** Flintwork's settings, each as `name=value`. */
  readonly conf: readonly string[];
  readonly scratch: string;
}

interface SqlEngine {
  readonly name: string;
  readonly title: string;
  /** Installs what it needs, and returns the versions in use. */
  readonly prepare?: () => string[];
  readonly command: (trial: Trial) => Command;
}

/** Each query's rows. */
type Answers = unknown[][][];

const SAIL_VERSION = "0.7.2";
const SPARK_CLIENT_VERSION = "4.1.3";

const FORCED = ["sql.autoBroadcastJoinThreshold=-1", "sql.adaptive.enabled=false"];

function flintwork({ input, queries, conf, scratch }: Trial, format = "parquet"): Command {
  const settings = conf.flatMap((setting) => ["--conf", setting]);
  return flintworkRun("tpch", scratch, [
    "--arg",
    `input=${input}`,
    "--arg",
    `queries=${queries}`,
    "--arg",
    `format=${format}`,
    ...settings,
  ]);
}

function duckdb({ input, queries }: Trial): Command {
  return { argv: [process.execPath, "test/bench/peers/duckdb-tpch.mjs", input, queries] };
}

export const SQL_ENGINES: readonly SqlEngine[] = [
  { name: "flintwork", title: "Flintwork", command: (trial) => flintwork(trial) },
  {
    name: "iceberg",
    title: "Flintwork, over Iceberg tables",
    command: (trial) => flintwork({ ...trial, input: `${trial.input}-iceberg` }, "iceberg"),
  },
  {
    name: "forced",
    title: "Flintwork, every exchange forced",
    command: (trial) => flintwork({ ...trial, conf: [...FORCED, ...trial.conf] }),
  },
  { name: "duckdb", title: "One DuckDB", command: duckdb },
  {
    name: "sail",
    title: "Sail",
    prepare: () => {
      install("sail", `pysail==${SAIL_VERSION}`, `pyspark-client==${SPARK_CLIENT_VERSION}`);
      return [`Sail ${SAIL_VERSION}`];
    },
    command: ({ input, queries, scratch }) => ({
      argv: [python("sail"), "test/bench/peers/sail_tpch.py", input, queries],
      env: { TMPDIR: scratch, PYTHONDONTWRITEBYTECODE: "1", AWS_EC2_METADATA_DISABLED: "true" },
    }),
  },
  {
    name: "spark",
    title: "Spark SQL",
    command: ({ input, queries, scratch }) => sparkCommand(["test/bench/peers/spark_tpch.py", input, queries], scratch),
  },
];

export interface TpchOptions extends Pick<Trial, "queries" | "conf"> {
  readonly scale: number;
  readonly engines: readonly SqlEngine[];
  readonly repeats: (engine: string) => number;
}

export async function compareTpch({ queries, conf, scale, engines, repeats }: TpchOptions): Promise<void> {
  const input = generateTables(scale);
  const run = (command: SqlEngine["command"]): Promise<Measurement> =>
    withScratch((scratch) => measure(command({ input, queries, conf, scratch }), scratch));

  const copy = ["--arg", `input=${input}`, "--arg", `output=${input}-iceberg`];
  if (
    engines.some(({ name }) => name === "iceberg") &&
    !existsSync(`${input}-iceberg/region/metadata/version-hint.text`)
  )
    await run(({ scratch }) => flintworkRun("to-iceberg", scratch, copy));

  // This run also brings the files into the page cache for all.
  const expected: Answers = JSON.parse((await run(duckdb)).stdout);
  const runs = new Map(engines.map(({ name }) => [name, [] as Measurement[]]));
  for (let round = 0; engines.some(({ name }) => round < repeats(name)); round++) {
    for (const { name, command } of engines.filter((engine) => round < repeats(engine.name))) {
      const measurement = await run(command);
      checkAnswers(name, JSON.parse(measurement.stdout.slice(measurement.stdout.search(/^\[\s*\[/m))), expected);
      console.error(`tpch, ${name}: ${seconds(measurement.seconds)}, ${megabytes(measurement.peakBytes)}`);
      runs.get(name)?.push(measurement);
    }
  }
  const timeOf = (name: string): number => medianOf(runs.get(name) ?? [], "seconds");
  printTable(
    `TPC-H at scale ${scale}: medians of the whole process. All ${expected.length} answers matched one DuckDB's.`,
    ["Engine", "Time", "Times as fast as Spark SQL", "Times DuckDB's time", "Peak memory"],
    engines.map(({ name, title }) => [
      title,
      seconds(timeOf(name)),
      times(timeOf("spark") / timeOf(name)),
      times(timeOf(name) / timeOf("duckdb")),
      megabytes(medianOf(runs.get(name) ?? [], "peakBytes")),
    ]),
  );
  // A smaller table is rightly left to one task.
  if (runs.has("flintwork") && scale >= 1) await checkSpread(input, queries, conf);
}

function generateTables(scale: number): string {
  const input = resolve(`.bench/tpch-${scale}`);
  if (existsSync(input)) return input;
  mkdirSync(".bench", { recursive: true });
  install("tpch", "tpchgen-cli");
  const options = ["parquet", "-s", String(scale), "--parts", "8", "--output-dir", `${input}.partial`];
  execFileSync(python("tpch").replace(/python$/, "tpchgen-cli"), options, { stdio: "ignore" });
  renameSync(`${input}.partial`, input);
  return input;
}

/** Spark keeps only six decimal places of a quotient. Rows that tie in the query's order may come in any. */
function checkAnswers(engine: string, answers: Answers, expected: Answers): void {
  const isClose = (a: unknown, b: unknown): boolean =>
    typeof b === "number" ? Math.abs(Number(a) - b) <= 1e-6 + 1e-12 * Math.abs(b) : a === b;
  const sorted = (rows: unknown[][] = []): unknown[][] => rows.toSorted((a, b) => String(a).localeCompare(String(b)));
  for (const [query, rows] of expected.entries()) {
    const own = sorted(answers[query]);
    const isSame = (row: unknown[], at: number): boolean =>
      row.every((value, column) => isClose(own[at]?.[column], value));
    if (own.length !== rows.length || !sorted(rows).every(isSame)) {
      throw new Error(`${engine} and one DuckDB differ on query ${query + 1}`);
    }
  }
}
