import { expect, test } from "vitest";
import { load } from "../load.mjs";
import { Tally } from "../tally.ts";

const SEEDS = 6;
const MOST_SEEDS = 100;
const SITUATIONS = ["a body that was run again", "an expiry that deleted files", "a commit whose reply was lost"];

/** Bundled, since vitest's own dynamic imports take real time, which virtual time does not wait for. */
const loadWith = async (...bugs) => (await load("iceberg/changes", ...bugs)).simulateChanges;

test("rival changes under faults leave a table as some serial order would", { timeout: 600_000 }, async () => {
  const [simulateChanges, tally] = [await loadWith(), new Tally(" --changes")];
  const unmet = () => SITUATIONS.filter((situation) => !tally.reached.has(situation));
  for (let seed = 1; seed <= SEEDS || (unmet().length > 0 && seed <= MOST_SEEDS); seed++) {
    tally.add(seed, await simulateChanges(seed));
  }
  expect(tally.failures).toEqual([]);
  expect(unmet()).toEqual([]);
});

test.each([
  [
    "a commit that ignores its rivals' changes",
    "conflicts.ts",
    "(await rowsHold(files, now, change))",
    "true",
    /no serial order/,
  ],
  [
    "an expiry that deletes what is still needed",
    "expire.ts",
    "(key) => !kept.has(key)",
    "() => true",
    /damaged table|is missing/,
  ],
])("%s is caught", { timeout: 600_000 }, async (_, file, replace, planted, caughtAs) => {
  const simulateChanges = await loadWith({ file: `lib/data/tables/iceberg/${file}`, replace, with: planted });
  let violation: string | undefined;
  // Every third seed has random operations.
  for (let seed = 3; seed <= MOST_SEEDS && !violation; seed += 3) ({ violation } = await simulateChanges(seed));
  expect(violation).toMatch(caughtAs);
});
