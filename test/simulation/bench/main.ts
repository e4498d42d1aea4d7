import { warmAppend } from "./append.ts";
import { bundles } from "./bundles.ts";
import { besideSlowRuns, burst, uploads } from "./fairness.ts";
import { roundCost } from "./round-cost.ts";
import { shuffleCost } from "./shuffle-cost.ts";
import { stageBoundary } from "./stage-boundary.ts";
import { throughput } from "./throughput.ts";

const BENCHMARKS = new Map([
  ["slow-once", besideSlowRuns],
  ["uploads", () => uploads(1)],
  ["uploads-10", () => uploads(10)],
  ["burst", burst],
  ["append", () => warmAppend("folder")],
  ["append-iceberg", () => warmAppend("iceberg")],
  ["throughput", () => throughput(1000, 1000, 100)],
  ["executors-3000", () => throughput(3000, 1000, 50)],
  ["executors-10000", () => throughput(10_000, 10_000, 15)],
  ["small-table", () => throughput(1000, 1000, 20, { readUnitsPerSecond: 1200, writeUnitsPerSecond: 400 })],
  ["round", roundCost],
  ["boundary", stageBoundary],
  ["shuffle", shuffleCost],
  ["bundles", bundles],
]);

const chosen = process.argv.slice(2);
if (chosen.some((name) => !BENCHMARKS.has(name))) {
  console.error(`Usage: npm run bench:aws -- [${[...BENCHMARKS.keys()].join("] [")}]`);
  process.exit(2);
}
for (const [name, measure] of BENCHMARKS) {
  if (chosen.length > 0 && !chosen.includes(name)) continue;
  console.log(`${name} (${measure === bundles ? "measured on this machine" : "simulated"})`);
  for (const [figure, value] of await measure()) console.log(`  ${figure.padEnd(42)} ${value}`);
}
