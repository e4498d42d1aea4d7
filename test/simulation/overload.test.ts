import { expect, test } from "vitest";
import { defaultStack, playLoad } from "./loads.ts";
import type { Deployment } from "./world/deployment.ts";

/** One-second tasks on a stack of 200 executors. */
async function playWith(tasks: number, changes: Partial<Deployment>) {
  const stack = defaultStack(1000);
  const deployment = { ...stack.deployment, alikeTasks: {}, ...changes };
  const runs = [{ id: "run", at: [0], args: { scenes: "alike", size: String(tasks) }, conf: {} }];
  const [warnings, lost, runningAtLaunch]: [string[], string[], number[]] = [[], [], []];
  const { audit } = await playLoad({ ...stack, deployment, runs }, ({ executors }, { onFact }) =>
    onFact.push((fact) => {
      if (fact.type === "Warned") warnings.push(fact.message);
      if (fact.type === "ExecutorRemoved" && !["idle", "left"].includes(fact.cause)) lost.push(fact.cause);
      if (fact.type === "TaskLaunched") runningAtLaunch.push(executors.running);
    }),
  );
  return { status: audit.summaries.get("run")?.status, warnings, lost, executorsAtLast: runningAtLaunch.at(-1) };
}

test("a table that is far too small slows a run, costs it executors, and is named", { timeout: 120_000 }, async () => {
  const throughput = { readUnitsPerSecond: 400, writeUnitsPerSecond: 100 };
  const { executorsAtLast, ...rest } = await playWith(4000, { throughput });
  expect(rest).toEqual({
    status: "succeeded",
    lost: [],
    warnings: [expect.stringContaining("DynamoDB is throttling")],
  });
  expect(executorsAtLast).toBeLessThan(130);
});

test("a long run is told once that the account's concurrency holds it back", { timeout: 120_000 }, async () => {
  const { warnings } = await playWith(160, { concurrency: 10 });
  expect(warnings).toEqual([expect.stringContaining("concurrency quota of 10 leaves room for 4 executors")]);
});
