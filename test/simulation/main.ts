import { parseArgs } from "node:util";
import { changesScenarioOf, simulateChanges } from "./iceberg/changes.ts";
import { icebergScenarioOf } from "./iceberg/scenario.ts";
import { simulateIceberg } from "./iceberg/simulate.ts";
import { loadLaterBuild } from "./later-build.ts";
import { pipelineOf } from "./pipelines/scenario.ts";
import { simulatePipeline } from "./pipelines/simulate.ts";
import { huntPlantedBugs } from "./planted-bugs.ts";
import { scenarioOf } from "./scenario.ts";
import { type Simulation, simulate } from "./simulate.ts";
import { sqlScenarioOf } from "./sql/scenario.ts";
import { simulateSql } from "./sql/simulate.ts";
import { Tally } from "./tally.ts";
import { THIS_BUILD } from "./world/build.ts";

const USAGE = `Usage: npm run simulate -- --seed N        replays one seed, and prints all that happens
       npm run simulate -- --seeds A..B    plays every seed from A to B, and prints those that fail
       npm run simulate -- --planted       plants known bugs one at a time, and prints the first seed to catch each
With --pipelines, the seeds and the bugs are those of appends, rival saves and bookmarks.
With --iceberg, the seeds are those of commits to Iceberg tables.
With --changes, they are those of deletes, merges, compaction and expiry of Iceberg tables.
With --sql, the seeds are those of SQL reads, saves and retries.
With --redeploy, a later build of Flintwork replaces this one while each seed plays.`;

async function replay(seed: number): Promise<boolean> {
  console.log(JSON.stringify((kind ? SCENARIOS[kind] : scenarioOf)(seed)));
  const { violation } = await play(seed, console.log);
  console.log(`Seed ${seed} ${violation ? `fails: ${violation}` : "passes"}`);
  return !violation;
}

async function sweep(first: number, last: number): Promise<boolean> {
  const tally = new Tally(kind ? ` --${kind}` : "");
  const startedAt = process.cpuUsage();
  let interrupted = false;
  process.once("SIGINT", () => {
    interrupted = true;
  });
  for (let seed = first; seed <= last && !interrupted; seed++) {
    const failure = tally.add(seed, await play(seed));
    if (failure) console.log(failure);
    if (tally.seeds % 1000 === 0 && seed < last) console.log(`${tally.seeds} seeds, ${tally.failures.length} failed`);
  }
  const { user, system } = process.cpuUsage(startedAt);
  console.log(tally.describe((user + system) / 1000));
  return tally.failures.length === 0;
}

const { values } = parseArgs({
  options: {
    seed: { type: "string" },
    seeds: { type: "string" },
    planted: { type: "boolean" },
    pipelines: { type: "boolean" },
    iceberg: { type: "boolean" },
    changes: { type: "boolean" },
    sql: { type: "boolean" },
    redeploy: { type: "boolean" },
  },
});
const SCENARIOS = { iceberg: icebergScenarioOf, changes: changesScenarioOf, sql: sqlScenarioOf, pipelines: pipelineOf };
const kind = (["iceberg", "changes", "sql", "pipelines"] as const).find((each) => values[each]);
const later = values.redeploy ? await loadLaterBuild() : undefined;
const play = (seed: number, print?: (line: string) => void): Promise<Simulation> => {
  if (values.iceberg) return simulateIceberg(seed, print);
  if (values.changes) return simulateChanges(seed, print);
  if (values.sql) return simulateSql(seed, print);
  if (values.pipelines) return simulatePipeline(pipelineOf(seed), print);
  return later ? later.simulateRedeploy(seed, THIS_BUILD, print) : simulate(scenarioOf(seed), print);
};
const [first = NaN, last = NaN] =
  /^(\d+)\.\.(\d+)$/
    .exec(values.seeds ?? "")
    ?.slice(1)
    .map(Number) ?? [];
if (/^\d+$/.test(values.seed ?? "")) process.exitCode = (await replay(Number(values.seed))) ? 0 : 1;
else if (values.planted) process.exitCode = (await huntPlantedBugs(values.pipelines)) ? 0 : 1;
else if (first <= last) process.exitCode = (await sweep(first, last)) ? 0 : 1;
else {
  console.error(USAGE);
  process.exitCode = 2;
}
