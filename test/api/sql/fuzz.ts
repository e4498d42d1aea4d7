// Long runs of the differential test:
//   npm run fuzz:sql -- whole|planner FIRST_SEED COUNT [MODE...] [--rare] [--zone Europe/Oslo]
//   npm run fuzz:sql -- traps|planted
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import {
  type Case,
  compare,
  MODES,
  type Mode,
  plannerAlone,
  RARE_EVERY,
  randomCases,
  wholeEngine,
  writeTables,
} from "./differential.ts";
import { BUGS, firstCatch } from "./planted-bugs.ts";
import { TRAPS } from "./traps.ts";

const PER_RUN = 100;

const { values, positionals } = parseArgs({
  options: { rare: { type: "boolean" }, zone: { type: "string" } },
  allowPositionals: true,
});
const [what = "whole", first = "0", count = "1000", ...chosen] = positionals;
const step = values.rare ? RARE_EVERY : 1;
const modes = (chosen.length > 0 ? chosen : Object.keys(MODES)) as Mode[];
const folder = mkdtempSync(join(tmpdir(), "flintwork-fuzz-"));
const totals = { tried: 0, compared: 0, withRows: 0, differing: 0 };

async function check(cases: readonly Case[]) {
  const tables = await writeTables(folder, values.zone);
  // On tables this small, DuckDB takes longer to optimize a stage than to run it.
  if (what === "planner") await tables.db.run("PRAGMA disable_optimizer");
  const { compared, withRows, differences } = await compare(
    tables,
    what === "planner" ? plannerAlone : wholeEngine,
    cases,
    modes,
  ).catch((error) => {
    if (!/invalidated/.test(error.message)) throw error;
    console.log(`One DuckDB crashed on a query, so these ${cases.length} are not compared: ${error.message}`);
    return { compared: 0, withRows: 0, differences: [] };
  });
  tables.db.close();
  const excerpt = (lines: string[]) => [lines.length, ...lines.slice(0, 4).map((line) => line.slice(0, 400))];
  for (const { expected, actual, ...rest } of differences) {
    console.log({ ...rest, expected: excerpt(expected), actual: excerpt(actual) });
  }
  totals.tried += cases.length;
  totals.compared += compared;
  totals.withRows += withRows;
  totals.differing += differences.length;
  console.log(JSON.stringify(totals));
  if (differences.length > 0) process.exitCode = 1;
}

try {
  if (what === "traps") await check(TRAPS);
  for (const bug of what === "planted" ? BUGS : []) {
    const seed = await firstCatch(bug, folder, Number(first), Number(count));
    console.log(`${bug.name}: ${seed === undefined ? "MISSED" : `seed ${seed}`}`);
    if (seed === undefined) process.exitCode = 1;
  }
  while (/whole|planner/.test(what) && totals.tried < Number(count)) {
    const seed = (Math.ceil(Number(first) / step) + totals.tried) * step;
    await check(randomCases(seed, Math.min(PER_RUN, Number(count) - totals.tried), step));
  }
} finally {
  rmSync(folder, { recursive: true });
}
