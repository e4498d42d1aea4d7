import { expect, test } from "vitest";
import { load } from "../load.mjs";
import { Tally } from "../tally.ts";

const SEEDS = 12;
const MOST_SEEDS = 100;
const SITUATIONS = ["a retry that kept job", "a retry refused for a newer run's output", "FetchFailed"];

/** Bundled, since vitest's own dynamic imports take real time, which virtual time does not wait for. */
const loadWith = async (...bugs) => (await load("sql/simulate", ...bugs)).simulateSql;

test("SQL reads, saves and retries agree with the model under faults", { timeout: 600_000 }, async () => {
  const [simulateSql, tally] = [await loadWith(), new Tally(" --sql")];
  const unmet = () => SITUATIONS.filter((situation) => !tally.reached.has(situation));
  for (let seed = 1; seed <= SEEDS || (unmet().length > 0 && seed <= MOST_SEEDS); seed++) {
    tally.add(seed, await simulateSql(seed));
  }
  expect(tally.failures).toEqual([]);
  expect(unmet()).toEqual([]);
});

test("a seed with SQL replays step for step", async () => {
  const simulateSql = await loadWith();
  const traceOf = async (seed) => {
    const lines = [];
    await simulateSql(seed, (line) => lines.push(line));
    return lines;
  };
  for (const seed of [1, 2]) expect(await traceOf(seed)).toEqual(await traceOf(seed));
});

test.each([
  ["overwrites a newer run's output", "refusals.ts", "if (replaced &&", "if (false &&", /over a newer run's output/],
  ["forgets a save", "earlier-run.ts", "done: keeps &&", "done: false &&", /wrong (answer|output)/],
])("a retry that %s is caught", { timeout: 600_000 }, async (_, file, replace, planted, caughtAs) => {
  const simulateSql = await loadWith({ file: `lib/engine/driver/retry/${file}`, replace, with: planted });
  let violation: string | undefined;
  for (let seed = 1; seed <= MOST_SEEDS && !violation; seed++) ({ violation } = await simulateSql(seed));
  expect(violation).toMatch(caughtAs);
});
