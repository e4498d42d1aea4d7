// `npm run bench`: Flintwork and its peers, in turn, on the same inputs.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { ENGINES, type Engine, PLAIN_NODE } from "./engines.ts";
import { fingerprint, prepareInput } from "./inputs.ts";
import { describeMachine } from "./machine.ts";
import type { Measurement } from "./measure.ts";
import { choose, parseRepeats, positive, whole } from "./options.ts";
import { type Figure, medianOf, megabytes, printTable, seconds, times } from "./report.ts";
import { checkedTrial, runTrial } from "./run-trial.ts";
import { compareChanges } from "./table-changes.ts";
import { compareText } from "./text-sql.ts";
import { compareTpch, SQL_ENGINES } from "./tpch.ts";
import { scaled, WORKLOADS, type Workload } from "./workloads.ts";

/** One workload's runs, by engine name. */
type Runs = Map<string, (Measurement | undefined)[]>;

const { values } = parseArgs({
  options: {
    scale: { type: "string", default: "1" },
    seed: { type: "string", default: "1" },
    repeats: { type: "string", default: "3,pyspark=1,lithops=1" },
    engines: { type: "string" },
    workloads: { type: "string" },
    queries: { type: "string" },
    conf: { type: "string", multiple: true, default: [] },
  },
});
const scale = positive("scale", values.scale);
const seed = whole("seed", values.seed);
const allEngines = [...new Map([...SQL_ENGINES, ...ENGINES].map((engine) => [engine.name, engine])).values()];
const repeats = parseRepeats(values.repeats, allEngines);
const chosen = choose("workloads", values.workloads, [
  ...WORKLOADS,
  { name: "text" },
  { name: "changes" },
  { name: "tpch" },
]).map(({ name }) => name);
const workloads = WORKLOADS.filter(({ name }) => chosen.includes(name)).map((workload) => scaled(workload, scale));
const runsSql = chosen.includes("tpch") && values.queries !== undefined;
if (chosen.includes("tpch") && !runsSql) {
  const need = "needs --queries FOLDER, which holds its 22 queries, one in each file";
  if (values.workloads) throw new Error(`TPC-H ${need}.`);
  console.log(`TPC-H is left out, as it ${need}.`);
}

const versions = new Set([describeMachine()]);
const isInSql = (name: string): boolean => runsSql && SQL_ENGINES.some((engine) => engine.name === name);
const ready = choose("engines", values.engines, allEngines)
  .filter(
    (engine) =>
      isInSql(engine.name) ||
      (workloads.length > 0 && ENGINES.some(({ name }) => name === engine.name)) ||
      (chosen.includes("changes") && engine.name === "spark"),
  )
  .filter(prepare);
const isReady = ({ name }: { name: string }): boolean => ready.some((engine) => engine.name === name);
const engines = workloads.length > 0 ? ENGINES.filter(isReady) : [];
const counts = ready.map(({ name, title }) => `${title} ${repeats(name)}`);
console.log(`${[...versions].join(", ")}.\nScale ${scale}, seed ${seed}. Runs of each workload: ${counts.join(", ")}.`);

const results = new Map<Workload, Runs>();
for (const workload of workloads) results.set(workload, await compare(workload));

const sparks = engines.filter(({ name }) => name.endsWith("spark"));
printFigure("Median time of the whole process. In brackets, how many times as fast Flintwork is.", engines, "seconds");
printFigure("Spark without its start-up, against Flintwork's whole process.", sparks, "workSeconds");
printFigure("Median peak memory of the process tree.", engines, "peakBytes");

if (chosen.includes("text")) await compareText(scale, repeats("flintwork"), values.conf);

if (chosen.includes("changes")) {
  const spark = isReady({ name: "spark" }) ? repeats("spark") : 0;
  await compareChanges(scale, { flintwork: repeats("flintwork"), spark }, values.conf);
}

if (runsSql) {
  // npm runs its scripts in the project's folder, and names the caller's.
  const queries = resolve(process.env.INIT_CWD ?? "", values.queries ?? "");
  await compareTpch({ queries, conf: values.conf, scale, engines: SQL_ENGINES.filter(isReady), repeats });
}

/** A peer that cannot be installed is left out. That is an error only if it was asked for by name. */
function prepare(engine: Pick<Engine, "title"> & Partial<Pick<Engine, "prepare">>): boolean {
  try {
    for (const version of engine.prepare?.() ?? []) versions.add(version);
    return true;
  } catch (error) {
    console.log(`${engine.title} is left out, as it could not be set up.`);
    console.error((error as Error).message);
    if (values.engines) process.exitCode = 1;
    return false;
  }
}

async function compare(workload: Workload): Promise<Runs> {
  const input = prepareInput(workload, seed);
  const expected = await expectedAnswer(workload, input);
  const entrants = engines.filter((engine) => engine.runs?.(workload) ?? true);
  const runs: Runs = new Map(entrants.map(({ name }) => [name, []]));
  // Engines take turns, so that a slow spell of the machine falls on all of them.
  for (let round = 0; entrants.some(({ name }) => round < repeats(name)); round++) {
    for (const engine of entrants.filter(({ name }) => round < repeats(name))) {
      runs.get(engine.name)?.push(await checkedTrial(engine, workload, input, expected));
    }
  }
  return runs;
}

/** Plain Node's answer, kept with the input, so that an engine is checked even when it runs alone. */
async function expectedAnswer(workload: Workload, input: string): Promise<unknown> {
  const file = `${input}/answer-${fingerprint("test/bench/peers/plain-node.ts")}.json`;
  if (!existsSync(file)) {
    const [, answer] = await runTrial(PLAIN_NODE, workload, input);
    writeFileSync(file, JSON.stringify(answer));
  }
  return JSON.parse(readFileSync(file, "utf8"));
}

function printFigure(caption: string, columns: readonly Engine[], figure: Figure): void {
  if (columns.length === 0) return;
  const rows = [...results].map(([{ title }, runs]) => [title, ...columns.map(({ name }) => cell(runs, name, figure))]);
  printTable(caption, ["Workload", ...columns.map(({ title }) => title)], rows);
}

function cell(runs: Runs, engine: string, figure: Figure): string {
  const own = runs.get(engine);
  if (!own) return "";
  const value = medianOf(own, figure);
  if (figure === "peakBytes") return megabytes(value);
  const ratio = engine === "flintwork" ? "" : times(value / medianOf(runs.get("flintwork") ?? [], "seconds"));
  return ratio ? `${seconds(value)} (${ratio})` : seconds(value);
}
