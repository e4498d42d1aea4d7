// The part of `npm run bench` that queries CSV and JSON Lines, on Flintwork and one DuckDB, each as a whole process.
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { flintworkRun } from "./engines.ts";
import { type Measurement, measure, withScratch } from "./measure.ts";
import { medianOf, printTable, seconds, times } from "./report.ts";

const FILES = 8;
const BYTES = 1e9;
const QUERY = "select shop, count(*)::int n, sum(quantity)::int q, max(amount) a from t group by all order by all";

const CASES = [
  { title: "Group-by over CSV", format: "csv", saves: false },
  { title: "Group-by over JSON Lines", format: "json", saves: false },
  { title: "CSV saved as Parquet, in 30 partitions", format: "csv", saves: true },
];

export async function compareText(scale: number, repeats: number, conf: readonly string[]): Promise<void> {
  const rows: string[][] = [];
  for (const { title, format, saves } of CASES) {
    const input = generate(format, scale);
    const runs: Record<"flintwork" | "duckdb", Measurement[]> = { flintwork: [], duckdb: [] };
    const files = { flintwork: 0, duckdb: 0 };
    for (let round = 0; round < repeats; round++) {
      for (const engine of ["duckdb", "flintwork"] as const) {
        await withScratch(async (scratch) => {
          const args = { format, input, query: QUERY, ...(saves && { output: `${scratch}/out` }) };
          const options = [
            ...Object.entries(args).flatMap(([name, value]) => ["--arg", `${name}=${value}`]),
            ...conf.flatMap((setting) => ["--conf", setting]),
          ];
          const alone = { argv: [process.execPath, "test/bench/peers/duckdb-text.mjs", ...Object.values(args)] };
          const { argv, env } =
            engine === "duckdb" ? { ...alone, env: {} } : flintworkRun("text-sql", scratch, options);
          const timed = ["sh", "-c", '"$@" && times > "$0"', `${scratch}/times`, ...argv];
          const measured = await measure({ argv: timed, env: { ...env } }, scratch);
          runs[engine].push({ ...measured, workSeconds: cpuSeconds(`${scratch}/times`) });
          const saved = saves ? readdirSync(`${scratch}/out`, { recursive: true, encoding: "utf8" }) : [];
          files[engine] = saved.filter((name) => name.endsWith(".parquet")).length;
        });
      }
      const [own, expected] = [runs.flintwork, runs.duckdb].map((all) => JSON.parse(all.at(-1)?.stdout ?? ""));
      if (!isDeepStrictEqual(own, expected)) throw new Error(`Flintwork and one DuckDB differ on: ${title}`);
    }
    const figures = (["seconds", "workSeconds"] as const).map((figure) => {
      const [own, alone] = [medianOf(runs.flintwork, figure), medianOf(runs.duckdb, figure)];
      return `${seconds(own)} against ${seconds(alone)} (${times(own / alone)})`;
    });
    const written = saves ? `${files.flintwork} against ${files.duckdb}` : "";
    rows.push([title, ...figures, written]);
  }
  const caption = `SQL over ${scale} GB of text, Flintwork against one DuckDB: medians of the whole process. The answers matched.`;
  printTable(caption, ["Workload", "Time", "CPU time", "Files"], rows);
}

/** The shell's `times` gives its children's user and system time, on its second line. */
function cpuSeconds(file: string): number {
  const spans = [...readFileSync(file, "utf8").matchAll(/(\d+)m([\d.]+)s/g)].slice(2);
  return spans.reduce((sum, [, minutes, rest]) => sum + 60 * Number(minutes) + Number(rest), 0);
}

/** Orders, in no order of their days. */
function generate(format: string, scale: number): string {
  const input = resolve(`.bench/text-${format}-${scale}`);
  if (existsSync(input)) return input;
  rmSync(`${input}.partial`, { recursive: true, force: true });
  mkdirSync(`${input}.partial`, { recursive: true });
  let [id, state] = [0, 1];
  const random = (limit: number): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  const order = (): object => ({
    id: id++,
    day: `2026-01-${String(1 + random(30)).padStart(2, "0")}`,
    shop: `shop-${random(500)}`,
    amount: (1 + random(99_999)) / 100,
    quantity: 1 + random(9),
    note: `left at door ${random(1e9)}`,
  });
  const line = (): string => `${format === "csv" ? Object.values(order()).join() : JSON.stringify(order())}\n`;
  for (let file = 0; file < FILES; file++) {
    const path = `${input}.partial/${file}.${format === "csv" ? "csv" : "jsonl"}`;
    appendFileSync(path, format === "csv" ? `${Object.keys(order())}\n` : "");
    for (let written = 0; written < (BYTES * scale) / FILES; ) {
      const text = Array.from({ length: 1000 }, line).join("");
      appendFileSync(path, text);
      written += text.length;
    }
  }
  renameSync(`${input}.partial`, input);
  return input;
}
