import { SETTINGS } from "../../lib/core/conf/settings.ts";
import { scenarioOf } from "./scenario.ts";
import { type Simulation, simulate } from "./simulate.ts";
import type { Build } from "./world/build.ts";
import { FUNCTIONS } from "./world/deployment.ts";
import { NO_FAULTS } from "./world/faults.ts";
import { Random } from "./world/random.ts";

/** So that an older executor is still in one task when a newer scheduler gives it the next. */
const SLOW_TASKS = {
  taskMs: { median: 2000, p99: 8000 },
  executorTimeoutMs: FUNCTIONS.executor.timeoutMs,
  capacity: { maxExecutors: 1, executorCores: 3, maxActiveRuns: 20 },
};

/** Plays a seed on a stack that goes from an earlier build to this one in mid-run. Odd seeds have no other fault. */
export function simulateRedeploy(seed: number, from: Build, print?: (line: string) => void): Promise<Simulation> {
  const base = scenarioOf(seed);
  const random = new Random(seed);
  const [start, spread] = [random.scale(500, 5000), random.scale(100, 20_000)];
  const soon = (): number => start + random.next() * spread;
  const at = { driver: soon(), scheduler: soon(), executor: soon(), client: soon() };
  const redeploy = { from, at, overlapMs: random.scale(1000, 30_000) };
  // Only the new client knows the new setting.
  const conf = "later.salt" in SETTINGS ? { "later.salt": "9" } : {};
  const next = { id: "after", at: [at.client + 1], args: { seed: String(seed), scenes: "wordCount" }, conf };
  const faults = seed % 2 === 1 ? NO_FAULTS : base.faults;
  const deployment = { ...base.deployment, ...(seed % 4 === 1 && SLOW_TASKS), redeploy };
  const scenario = { ...base, faults, runs: [...base.runs, next], deployment };

  return simulate(scenario, print, ({ around }, audit) => {
    around.faults.redeployEnds(Math.max(...Object.values(at)) + redeploy.overlapMs);
    audit.onFact.push((fact) => {
      const fellSilent = fact.type === "ExecutorRemoved" && fact.cause === "crash" && faults === NO_FAULTS;
      around.check(!fellSilent, () => "an older executor held its tasks until it was given up for lost");
      if (fact.type === "RunRestarted" && fact.spec.carried?.saves.length) around.reached.add("a save carried over");
      if (fact.type !== "TaskEnded" || fact.reason.type === "Success") return;
      const { reason, counted } = fact;
      const told = JSON.stringify(reason);
      if (told.includes("was upgraded while its executor")) around.reached.add("a task given up to a newer executor");
      around.check(
        !counted || !told.includes("NewerFormatError"),
        () => `a task was charged with the redeploy: ${told}`,
      );
    });
  });
}
