import { expect, test } from "vitest";
import { defaultStack, playLoad } from "./loads.ts";
import type { Deployment } from "./world/deployment.ts";

/** One-second tasks on a stack of 200 executors. The run fails its checks if it has not ended within five minutes. */
async function playWith(tasks: number, changes: Partial<Deployment>) {
  const stack = defaultStack(1000);
  const deployment = { ...stack.deployment, alikeTasks: {}, ...changes };
  const runs = [{ id: "run", at: [0], args: { scenes: "alike", size: String(tasks) }, conf: {} }];
  const [warnings, lost, runningAtLaunch]: [string[], string[], number[]] = [[], [], []];
  let failures = 0;
  const { audit } = await playLoad({ ...stack, deployment, runs }, ({ executors, around }, { onFact }) => {
    around.faults.lasts(240_000);
    onFact.push((fact) => {
      if (fact.type === "Warned") warnings.push(fact.message);
      if (fact.type === "ExecutorRemoved" && !["idle", "left"].includes(fact.cause)) lost.push(fact.cause);
      if (fact.type === "TaskLaunched") runningAtLaunch.push(executors.running);
      if (fact.type === "TaskEnded" && fact.counted) failures++;
    });
  });
  const { status } = audit.summaries.get("run") ?? {};
  return { status, warnings, failures, lost, executorsAtLast: runningAtLaunch.at(-1) };
}

const THROTTLED = { status: "succeeded", failures: 0, warnings: [expect.stringContaining("DynamoDB is throttling")] };

test("a table that is too small slows a run, costs it executors, and is named", { timeout: 120_000 }, async () => {
  const throughput = { readUnitsPerSecond: 400, writeUnitsPerSecond: 100 };
  const { executorsAtLast, ...rest } = await playWith(4000, { throughput });
  expect(rest).toEqual({ ...THROTTLED, lost: [] });
  expect(executorsAtLast).toBeLessThan(130);
});

test("a table that cannot even take the heartbeats fails no task, and the run ends", { timeout: 120_000 }, async () => {
  const throughput = { readUnitsPerSecond: 90, writeUnitsPerSecond: 30 };
  expect(await playWith(600, { throughput })).toMatchObject(THROTTLED);
});

test("a long run is told once that the account's concurrency holds it back", { timeout: 120_000 }, async () => {
  const { warnings } = await playWith(160, { concurrency: 10 });
  expect(warnings).toEqual([expect.stringContaining("concurrency quota of 10 leaves room for 4 executors")]);
});
