// A short run of the differential test. `fuzz.ts` makes long ones.
import { expect, onTestFinished, test } from "vitest";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { compare, plannerAlone, randomCases, wholeEngine, writeTables } from "./differential.ts";
import { BUGS, firstCatch } from "./planted-bugs.ts";
import { TRAPS } from "./traps.ts";

async function tables() {
  const written = await writeTables(temporaryFolder());
  onTestFinished(() => written.db.close());
  return written;
}

test("random queries give what one DuckDB gives, through files and the scheduler", async () => {
  const result = await compare(await tables(), wholeEngine, randomCases(0, 9), ["defaults", "forced", "adaptive"]);
  expect(result.differences).toEqual([]);
  expect(result.withRows).toBeGreaterThan(2);
});

test("so do more of them, whichever way they are planned", async () => {
  const result = await compare(await tables(), plannerAlone, randomCases(6, 20), ["copying", "adaptive"]);
  expect(result.differences).toEqual([]);
  expect(result.withRows).toBeGreaterThan(8);
});

test("so do the queries that trip planners", async () => {
  const result = await compare(await tables(), plannerAlone, TRAPS, ["forced"]);
  expect(result).toMatchObject({ compared: TRAPS.length, differences: [] });
});

/** For each bug, a random query that shows it. `npm run fuzz:sql -- planted` finds them. */
const SEEDS = [3, 60, 6, 5, 67, 16, 81, 36];

test.each(BUGS)("a planted bug is caught: $name", async (bug) => {
  const seed = SEEDS[BUGS.indexOf(bug)];
  expect(await firstCatch(bug, temporaryFolder(), seed, 1)).toBe(seed);
});
