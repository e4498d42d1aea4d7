import { describe, expect, test } from "vitest";
import type { PoolSpec } from "../../../lib/core/conf/settings.ts";
import { BOOM, TestScheduler } from "./test-scheduler.ts";

const FAIR = { "scheduler.mode": "FAIR" };
const pool = (name: string, more: Partial<PoolSpec> = {}): PoolSpec => ({
  name,
  mode: "FIFO",
  weight: 1,
  minShare: 0,
  ...more,
});

test("tasks are spread over the offers one at a time", () => {
  const scheduler = new TestScheduler();
  scheduler.join(["A", { cores: 4 }], ["B", { cores: 4 }]);
  scheduler.submit(0, 4);
  expect(scheduler.placements).toEqual(["0 on A", "1 on B", "2 on A", "3 on B"]);
});

test("a task needs task.cpus free cores on one executor", () => {
  const scheduler = new TestScheduler({ "task.cpus": 2 });
  scheduler.join("A", "B");
  scheduler.submit(0, 2);
  expect(scheduler.placements).toEqual([]);
  scheduler.join(["C", { cores: 2 }], "D");
  expect(scheduler.placements).toEqual(["0 on C"]);
});

test("a job fails at once if no executor could ever hold its tasks", () => {
  const scheduler = new TestScheduler({ "task.cpus": 3 });
  scheduler.submit(0, 1);
  expect(scheduler.endings).toMatchObject([
    { error: { message: "task.cpus is 3, but an executor has only 2. Lower task.cpus, or use larger executors." } },
  ]);
});

test("a run that gets no executor is warned every starvation.timeout, until a task launches", () => {
  const scheduler = new TestScheduler();
  scheduler.submit(0, 2);
  scheduler.wait(31_000);
  scheduler.join("A");
  scheduler.wait(31_000);
  expect(scheduler.all("Warned").map(({ topic }) => topic)).toEqual(["starvation", "starvation"]);
});

describe("pools", () => {
  test("FIFO takes the lower job, then the lower stage, and ignores pools", () => {
    const scheduler = new TestScheduler({}, [pool("urgent", { minShare: 9 })]);
    scheduler.submit(0, 1, { jobId: 1, pool: "alerts" });
    scheduler.submit(2, 1, { jobId: 0 });
    scheduler.submit(1, 2, { jobId: 0 });
    scheduler.join(["A", { cores: 4 }]);
    expect(scheduler.stagesLaunched).toEqual([1, 1, 2, 0]);
  });

  test("FAIR serves the pool furthest below its minShare, then by weight, then by name", () => {
    const scheduler = new TestScheduler(FAIR, [pool("1", { minShare: 2 }), pool("2", { minShare: 3 })]);
    for (const [stage, tasks] of [1, 1, 2].entries()) scheduler.submit(stage, tasks, { pool: "1" });
    for (const stage of [3, 4]) scheduler.submit(stage, 2, { pool: "2" });
    scheduler.join(["A", { cores: 8 }]);
    expect(scheduler.stagesLaunched).toEqual([0, 3, 3, 1, 4, 2, 2, 4]);
  });

  test("cores are shared in proportion to weight", () => {
    const scheduler = new TestScheduler(FAIR, [pool("a"), pool("b", { weight: 3 })]);
    scheduler.submit(0, 20, { pool: "a" });
    scheduler.submit(1, 20, { pool: "b" });
    scheduler.join(["A", { cores: 8 }]);
    expect(scheduler.stagesLaunched.toSorted()).toEqual([0, 0, 1, 1, 1, 1, 1, 1]);
  });

  test.each([
    { pools: undefined, stages: [0, 1, 0, 1] },
    { pools: [], stages: [0, 0, 0, 0] },
  ])("the default pool is FAIR inside only when there is no pool file: $pools", ({ pools, stages }) => {
    const scheduler = new TestScheduler(FAIR, pools);
    scheduler.submit(0, 4);
    scheduler.submit(1, 4);
    scheduler.join(["A", { cores: 4 }]);
    expect(scheduler.stagesLaunched).toEqual(stages);
  });

  test("an unknown pool is made, with a warning", () => {
    const scheduler = new TestScheduler(FAIR, []);
    scheduler.submit(0, 1, { pool: "typo" });
    expect(scheduler.all("PoolCreated")).toMatchObject([{ pool: pool("typo") }]);
    expect(scheduler.all("Warned")[0]?.message).toContain('no pool "typo"');
  });
});

describe("queued tasks", () => {
  function withQueue(conf = {}, tasks = 100) {
    const scheduler = new TestScheduler({ "task.queueTime": "2s", ...conf });
    scheduler.join("A");
    scheduler.submit(0, tasks);
    expect(scheduler.placements).toHaveLength(1);
    scheduler.succeed(0, { took: 500 });
    return scheduler;
  }

  test("once their pace is known, task.queueTime of them wait behind the running one", () => {
    expect(withQueue().state.executors.get("A")?.taskIds.size).toBe(5);
  });

  describe("that turn out to be slow", () => {
    const recalled = (scheduler: TestScheduler) => scheduler.all("TaskStopRequested").map(({ taskId }) => taskId);

    test("stay where they are while nothing else wants the core", () => {
      const scheduler = withQueue();
      scheduler.wait(10_000);
      expect(recalled(scheduler)).toEqual([]);
    });

    test("make way for another pool's job", () => {
      const scheduler = withQueue(FAIR);
      scheduler.submit(1, 1, { pool: "alerts" });
      expect(recalled(scheduler)).toEqual([]);
      scheduler.wait(10_000);
      expect(recalled(scheduler)).toEqual([2, 3, 4, 5]);
      for (const taskId of recalled(scheduler)) scheduler.end(taskId, { type: "TaskReturned" });
      scheduler.succeed(1, { took: 10_000 });
      expect(scheduler.launch(6).taskSetId).toBe("1.0");
    });

    test("do not make way for a later job under FIFO", () => {
      const scheduler = withQueue({}, 4);
      scheduler.submit(1, 1);
      scheduler.wait(10_000);
      expect(recalled(scheduler)).toEqual([]);
    });

    test("do not keep their executor from a run that is owed it", () => {
      const scheduler = withQueue();
      scheduler.join("B");
      const queued = [...(scheduler.state.executors.get("A")?.taskIds ?? [])].slice(1);
      scheduler.addRun("other");
      scheduler.submit(0, 1, { runId: "other" });
      expect(recalled(scheduler)).toEqual(queued);
    });
  });

  test("they are taken from an executor that their stage has excluded", () => {
    const scheduler = withQueue({ "excludeOnFailure.enabled": true });
    scheduler.end(1, BOOM);
    scheduler.end(2, BOOM);
    const stopped = scheduler.all("TaskStopRequested").map(({ taskId }) => taskId);
    expect(stopped).toEqual([4, 5, 6]);
  });

  test("an idle core takes back one of them, and not one from every queue", () => {
    const scheduler = new TestScheduler({ "task.queueTime": "2s" });
    scheduler.join("A", "B", "C");
    scheduler.submit(0, 7);
    scheduler.succeed(0, { took: 10 });
    scheduler.join("D");
    scheduler.wait(1000);
    expect(scheduler.all("TaskStopRequested")).toHaveLength(1);
  });

  test("they move to an idle executor only when their own has handed them back", () => {
    const scheduler = new TestScheduler({ "task.queueTime": "2s" });
    scheduler.join("A");
    scheduler.submit(0, 3);
    scheduler.succeed(0, { took: 10 });
    scheduler.join("B");
    expect(scheduler.all("TaskStopRequested")).toMatchObject([{ taskId: 2, stop: "recall" }]);
    expect(scheduler.placements).toEqual(["0 on A", "1 on A", "2 on A"]);
    scheduler.end(2, { type: "TaskReturned" });
    expect(scheduler.launch(3)).toMatchObject({ partition: 2, executorId: "B", attempt: 0 });
  });
});
