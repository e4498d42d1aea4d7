// `npm run bench:startup`: a one-task program, against the least that running any TypeScript file costs.
import { parseArgs } from "node:util";
import { checkAnswer } from "./answers.ts";
import { flintworkEngine, flintworkRun } from "./engines.ts";
import { describeMachine } from "./machine.ts";
import { measure, withScratch } from "./measure.ts";
import { whole } from "./options.ts";
import { median, printTable, times } from "./report.ts";

const BUNDLE_ONLY = `require("esbuild").build({
  entryPoints: ["test/bench/programs/one-task.ts"],
  bundle: true, write: false, format: "cjs", platform: "node", external: ["flintwork"],
})`;

const { values } = parseArgs({ options: { repeats: { type: "string", default: "21" } } });
const repeats = whole("repeats", values.repeats);

console.log(`${[describeMachine(), ...flintworkEngine().prepare()].join(", ")}.`);

const floor: number[] = [];
const flintwork: number[] = [];
// Round 0 only fills the page cache.
for (let round = 0; round <= repeats; round++) {
  const bundled = await withScratch((scratch) => measure({ argv: [process.execPath, "-e", BUNDLE_ONLY] }, scratch));
  const ran = await withScratch((scratch) => measure(flintworkRun("one-task", scratch), scratch));
  checkAnswer(JSON.parse(ran.stdout), 3);
  if (round === 0) continue;
  floor.push(bundled.seconds);
  flintwork.push(ran.seconds);
  console.error(`round ${round}: esbuild ${milliseconds(bundled.seconds)}, flintwork ${milliseconds(ran.seconds)}`);
}

printTable(
  `A one-task program. Runs of each command, in turn: ${repeats}.`,
  ["Command", "Median", "Fastest", "Slowest", "Ratio of medians"],
  [row("Start Node and bundle it with esbuild", floor), row("`flintwork run` on `local[2]`", flintwork)],
);

function row(title: string, runs: number[]): string[] {
  const figures = [median(runs), Math.min(...runs), Math.max(...runs)];
  return [title, ...figures.map(milliseconds), times(median(runs) / median(floor))];
}

function milliseconds(seconds: number): string {
  return `${Math.round(seconds * 1000)} ms`;
}
