// `npm run bench:memory`: one reducer with far more data than memory, at a tenth of the size and at full size.
import { parseArgs } from "node:util";
import { summariseLines } from "./answers.ts";
import { flintworkEngine } from "./engines.ts";
import { keyedLines, prepareInput, repeatedKeys } from "./inputs.ts";
import { describeMachine } from "./machine.ts";
import type { Measurement } from "./measure.ts";
import { choose, positive, whole } from "./options.ts";
import { medianOf, megabytes, printTable, seconds, times } from "./report.ts";
import { checkedTrial } from "./run-trial.ts";
import { scaled, type Workload } from "./workloads.ts";

interface Spilling extends Workload {
  readonly expected: (input: string, size: number) => Promise<unknown>;
}

const WORKLOADS: readonly Spilling[] = [
  {
    name: "sort",
    title: "Sort, lines of 100 bytes",
    size: 10_000_000,
    generate: keyedLines,
    saves: true,
    expected: async (input) => ({ ...(await summariseLines(`${input}/lines`)), sorted: true }),
  },
  {
    name: "distinct-keys",
    title: "`reduceByKey`, distinct keys",
    size: 10_000_000,
    generate: repeatedKeys,
    expected: async (_, keys) => {
      let squares = 0;
      for (let key = 0; key < keys; key++) squares += ((key % 1000) + 1) ** 2;
      return { keys, squares };
    },
  },
];

const { values } = parseArgs({
  options: {
    scale: { type: "string", default: "1" },
    seed: { type: "string", default: "1" },
    repeats: { type: "string", default: "1" },
    memory: { type: "string", default: "256m" },
    workloads: { type: "string" },
  },
});
const scale = positive("scale", values.scale);
const seed = whole("seed", values.seed);
const repeats = whole("repeats", values.repeats);
const workloads = choose("workloads", values.workloads, WORKLOADS);
const engine = flintworkEngine(["--arg", "reducers=1", "--conf", `executor.memory=${values.memory}`]);

console.log(`${[describeMachine(), ...engine.prepare()].join(", ")}.\nSeed ${seed}. Runs of each size: ${repeats}.`);

const rows: string[][] = [];
for (const workload of workloads) {
  const tenth = await measureAt(workload, scale / 10);
  const full = await measureAt(workload, scale);
  for (const { size, time, peak } of [tenth, full]) {
    const growth = size === tenth.size ? ["", ""] : [times(time / tenth.time), times(peak / tenth.peak)];
    rows.push([workload.title, size.toLocaleString("en"), seconds(time), megabytes(peak), ...growth]);
  }
}
printTable(
  `One reducer on \`local[2]\`, with \`executor.memory=${values.memory}\` split between the two task threads. ` +
    "Peak memory is the whole process's, which also holds Node, the driver and the scheduler.",
  ["Workload", "Size", "Time", "Peak memory", "Growth in time", "Growth in memory"],
  rows,
);

async function measureAt(spilling: Spilling, share: number): Promise<{ size: number; time: number; peak: number }> {
  const workload = scaled(spilling, share);
  const input = prepareInput(workload, seed);
  const expected = await spilling.expected(input, workload.size);
  const runs: (Measurement | undefined)[] = [];
  while (runs.length < repeats) runs.push(await checkedTrial(engine, workload, input, expected));
  return { size: workload.size, time: medianOf(runs, "seconds"), peak: medianOf(runs, "peakBytes") };
}
