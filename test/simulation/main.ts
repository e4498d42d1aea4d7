import { parseArgs } from "node:util";
import { huntPlantedBugs } from "./planted-bugs.ts";
import { scenarioOf } from "./scenario.ts";
import { simulate } from "./simulate.ts";
import { Tally } from "./tally.ts";

const USAGE = `Usage: npm run simulate -- --seed N        replays one seed, and prints all that happens
       npm run simulate -- --seeds A..B    plays every seed from A to B, and prints those that fail
       npm run simulate -- --planted       plants known bugs one at a time, and prints the first seed to catch each`;

async function replay(seed: number): Promise<boolean> {
  const scenario = scenarioOf(seed);
  console.log(JSON.stringify(scenario));
  const { violation } = await simulate(scenario, console.log);
  console.log(`Seed ${seed} ${violation ? `fails: ${violation}` : "passes"}`);
  return !violation;
}

async function sweep(first: number, last: number): Promise<boolean> {
  const tally = new Tally();
  const startedAt = performance.now();
  let interrupted = false;
  process.once("SIGINT", () => {
    interrupted = true;
  });
  for (let seed = first; seed <= last && !interrupted; seed++) {
    const failure = tally.add(seed, await simulate(scenarioOf(seed)));
    if (failure) console.log(failure);
    if (tally.seeds % 1000 === 0 && seed < last) console.log(`${tally.seeds} seeds, ${tally.failures.length} failed`);
  }
  console.log(tally.describe(performance.now() - startedAt));
  return tally.failures.length === 0;
}

const { values } = parseArgs({
  options: { seed: { type: "string" }, seeds: { type: "string" }, planted: { type: "boolean" } },
});
const [first = NaN, last = NaN] =
  /^(\d+)\.\.(\d+)$/
    .exec(values.seeds ?? "")
    ?.slice(1)
    .map(Number) ?? [];
if (/^\d+$/.test(values.seed ?? "")) process.exitCode = (await replay(Number(values.seed))) ? 0 : 1;
else if (values.planted) process.exitCode = (await huntPlantedBugs()) ? 0 : 1;
else if (first <= last) process.exitCode = (await sweep(first, last)) ? 0 : 1;
else {
  console.error(USAGE);
  process.exitCode = 2;
}
