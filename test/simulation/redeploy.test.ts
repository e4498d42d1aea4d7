import { expect, test } from "vitest";
import { loadLaterBuild } from "./later-build.ts";
import { Tally } from "./tally.ts";
import { THIS_BUILD } from "./world/build.ts";

const SEEDS = 20;
const MOST_SEEDS = 300;
const SITUATIONS = [
  "an older driver left a message",
  "an older scheduler met a newer record",
  "a task given up to a newer executor",
];

test("a redeploy in mid-run fails no run, changes no answer and charges no task", { timeout: 120_000 }, async () => {
  const { simulateRedeploy } = await loadLaterBuild();
  const tally = new Tally();
  // Which seed meets which changes with the source, so it plays on until it has met them all.
  const unmet = () => SITUATIONS.filter((situation) => !tally.reached.has(situation));
  for (let seed = 1; seed <= SEEDS || (unmet().length > 0 && seed <= MOST_SEEDS); seed++) {
    tally.add(seed, await simulateRedeploy(seed, THIS_BUILD));
  }

  expect(tally.failures).toEqual([]);
  expect(unmet()).toEqual([]);
});

test("a release that forgets a run's engine is caught", { timeout: 120_000 }, async () => {
  const bug = { file: "lib/engine/driver/restart/restart-run.ts", replace: "spec.engine ===", with: "spec.engine <=" };
  const { simulateRedeploy } = await loadLaterBuild(bug);
  let violation: string | undefined;
  for (let seed = 1; seed <= SEEDS && !violation; seed += 2) ({ violation } = await simulateRedeploy(seed, THIS_BUILD));
  expect(violation).toMatch(/did something different|was upgraded after/);
});
