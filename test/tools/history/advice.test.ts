import { expect, test } from "vitest";
import type { TaskEndReason } from "../../../lib/core/protocol/tasks.ts";
import { adviceFor } from "../../../lib/tools/history/advice.ts";
import { Story, thrown } from "./story.ts";

/** The advice on a stage of five tasks, of which partition 3 is the odd one. */
function adviceOn(usual: object, odd: object, conf = {}) {
  return adviceFor(new Story(conf).job({ 0: 5 }).stage(0, (partition) => (partition === 3 ? odd : usual)).view);
}

test("an even stage, or one that is uneven by only milliseconds, gets no advice", () => {
  expect(adviceOn({ ms: 5000 }, { ms: 9000 })).toEqual([]);
  expect(adviceOn({ ms: 2 }, { ms: 400 })).toEqual([]);
});

test("a slow task that is a small part of a long stage gets no advice", () => {
  const story = new Story().job({ 0: 300 }).stage(0, (partition) => ({ ms: partition === 3 ? 2000 : 100 }));
  expect(adviceFor(story.view)).toEqual([]);
});

test("a slow reducer with most of the rows is skew", () => {
  const advice = adviceOn(
    { ms: 200, metrics: { shuffleRecordsRead: 100 } },
    { ms: 8000, metrics: { shuffleRecordsRead: 90_000 } },
  );
  expect(advice).toEqual([
    {
      topic: "skew",
      stageId: 0,
      taskId: 3,
      finding:
        "In stage 0 (collect at main.ts:3), partition 3 took 8.0 s, against a median of 200 ms. " +
        "It read 90,000 rows, against a median of 100.",
      remedy: expect.stringContaining("A few keys hold most rows"),
    },
  ]);
});

test("a slow reader with most of the rows is blamed on its input", () => {
  const [advice] = adviceOn({ metrics: { recordsRead: 10 } }, { ms: 8000, metrics: { recordsRead: 900 } });
  expect(advice).toMatchObject({ topic: "skew", remedy: expect.stringContaining(".gz") });
});

test("the first tasks of an executor, which load the program, are compared with each other", () => {
  const starting = (ms: number) => {
    const story = new Story().job({ 0: 8 }).submit(0);
    const [first, second] = [story.assign(0, 0), story.assign(0, 1)];
    story.wait(ms).finish(second, { ms: 2500 }).finish(first, { ms });
    for (let partition = 2; partition < 8; partition++) story.task(0, partition);
    return adviceFor(story.complete(0).view);
  };
  expect(starting(4000)).toEqual([]);
  expect(starting(9000)).toMatchObject([{ topic: "straggler", taskId: 0 }]);
});

test("a task is not called slow for loading the program on a core that earlier stages left idle", () => {
  const story = new Story().job({ 0: 1, 1: 4 }).stage(0).submit(1);
  const [warm, cold] = [story.assign(1, 0), story.assign(1, 1)];
  story.wait(100).finish(warm, { ms: 100 }).task(1, 2).task(1, 3).wait(1200).finish(cold, { ms: 1500 });
  expect(adviceFor(story.complete(1).view)).toEqual([]);
});

test("a task is not called slow for loading the program after a failure took its thread", () => {
  const after = (how: object) => {
    const story = new Story().job({ 0: 1, 1: 4 }).stage(0).submit(1).task(1, 0).task(1, 1).task(1, 2, how);
    return adviceFor(story.task(1, 3, { ms: 1500 }).view);
  };
  expect(after({ reason: thrown("HTTP 429") })).toEqual([]);
  expect(after({})).toMatchObject([{ topic: "straggler" }]);
});

test("a hot key in a cached RDD is skew", () => {
  const advice = adviceOn({ metrics: { cacheRecordsRead: 10 } }, { ms: 8000, metrics: { cacheRecordsRead: 900 } });
  expect(advice).toMatchObject([{ topic: "skew", remedy: expect.stringContaining("before caching") }]);
});

test("a few small keys among empty partitions are no skew, but large ones are", () => {
  const threeKeys = (shuffleRecordsRead: number) =>
    new Story()
      .job({ 0: 8 })
      .stage(0, (partition) => (partition < 3 ? { ms: 1200, metrics: { shuffleRecordsRead } } : {}));
  expect(adviceFor(threeKeys(10).view)).toEqual([]);
  expect(adviceFor(threeKeys(100_000).view)).toMatchObject([{ topic: "skew" }]);
});

test("a running task is skewed once its heartbeats say that it has read many rows", () => {
  const story = new Story().job({ 0: 3 }).submit(0).task(0, 0).task(0, 1);
  const running = [{ taskId: story.start(0, 2), recordsRead: 50_000 }];
  expect(adviceFor(story.wait(5000).view, story.now)).toEqual([]);
  story.scheduler({ type: "HeartbeatsSeen", heartbeats: [{ executorId: "a", beat: 1, rssMb: 80, running }] });
  expect(adviceFor(story.view)).toMatchObject([{ topic: "skew", finding: expect.stringContaining("50,000 rows") }]);
});

test("a slow task with the usual rows is a straggler, and speculation is suggested only when it is off", () => {
  const [usual, odd] = [{ metrics: { recordsRead: 10 } }, { ms: 8000, metrics: { recordsRead: 12 } }];
  expect(adviceOn(usual, odd)).toMatchObject([{ topic: "straggler", remedy: expect.stringContaining("speculation") }]);
  expect(adviceOn(usual, odd, { speculation: true })[0]?.remedy).not.toContain("speculation");
});

test("a task that is holding up its stage is pointed out while it runs", () => {
  const story = new Story().job({ 0: 3 }).submit(0);
  for (const partition of [0, 1]) story.task(0, partition, { metrics: { recordsRead: 10 } });
  story.start(0, 2);
  expect(adviceFor(story.view, story.now + 200)).toEqual([]);
  expect(adviceFor(story.view, story.now + 90_000)[0]?.finding).toContain("partition 2 has run for 1 min 30 s");
  expect(adviceFor(story.view, story.now + 90_000, true)[0]?.finding).toContain("2 was interrupted after 1 min 30 s");
});

test("spill is totalled", () => {
  expect(adviceOn({ metrics: { bytesSpilled: 2 ** 20 } }, {})).toMatchObject([
    { topic: "spill", finding: expect.stringContaining("4.0 MiB"), remedy: expect.stringContaining("5 partitions") },
  ]);
});

test.each<[string, TaskEndReason, string]>([
  ["a timeout", { type: "TaskTimedOut" }, "ends sooner"],
  ["missing output", { type: "FetchFailed", shuffleId: 0, mapIndex: 0, message: "" }, "bucket"],
  ["an error", thrown("429"), "runs the whole task again"],
])("a second failure from %s brings its own remedy", (_, reason, remedy) => {
  const story = new Story().job({ 0: 2 }).submit(0).task(0, 1, { reason });
  expect(adviceFor(story.view)).toEqual([]);
  expect(adviceFor(story.task(0, 1, { reason }).view)).toMatchObject([
    { finding: expect.stringContaining("2 attempts failed on partition 1"), remedy: expect.stringContaining(remedy) },
  ]);
});

test("failures that ended the stage point to the data, and quote one line of the error", () => {
  const reason = thrown("bad row\nsecond line");
  const story = new Story().job({ 0: 2 }).submit(0).task(0, 0, { reason }).task(0, 1, { reason }).abort(0, "bad");
  const [advice] = adviceFor(story.view);
  expect(advice?.finding).toMatch(/on 2 partitions\. Partition 1 failed the stage: TypeError: bad row$/);
  expect(advice?.remedy).toContain("Retries did not help");
});

test.each([
  ["memory", "executor.memory"],
  ["crash", "in CloudWatch. If it was only slow, raise network.timeout, which is 20.0 s"],
] as const)("one executor lost to %s is pointed out", (cause, remedy) => {
  const story = new Story()
    .job({ 0: 2 })
    .submit(0)
    .task(0, 1, { reason: { type: "ExecutorLostFailure", cause } });
  expect(adviceFor(story.view)).toMatchObject([{ remedy: expect.stringContaining(remedy) }]);
});

test("a failure that was not retried says why not", () => {
  const remedyFor = (reason: TaskEndReason, conf = {}) =>
    adviceFor(new Story(conf).job({ 0: 2 }).submit(0).task(0, 0, { reason }).abort(0, "bad").view)[0].remedy;
  expect(remedyFor(thrown("bad"), { "task.maxFailures": 1 })).toMatch(
    /^Tasks are not retried.*--conf task.maxFailures=4/,
  );
  expect(remedyFor({ ...thrown("bad"), permanent: true })).toContain("The task was not retried");
});

test("a failure is called the commonest only if it is", () => {
  const story = new Story().job({ 0: 3 }).submit(0);
  story.task(0, 0, { reason: thrown("refused") }).task(0, 1, { reason: thrown("reset") });
  expect(adviceFor(story.view)[0].finding).toContain("Among them: TypeError: refused");
  expect(adviceFor(story.task(0, 2, { reason: thrown("reset") }).view)[0].finding).toContain(
    "Most often: TypeError: reset",
  );
});

/** Stage 1 reads what `method` shuffled, and its partition 3 is the odd one. */
function afterShuffle(method: string, rdd: object, odd: object) {
  const story = new Story().job({ 0: 1, 1: 5 });
  const started = story.events.at(-1);
  started.stages[0].name = method;
  started.rdds.push({ id: 1, name: method, dependencies: [], ...rdd });
  story.stage(0).stage(1, (partition) => (partition === 3 ? odd : { metrics: { shuffleRecordsRead: 10 } }));
  return story;
}

test.each([
  ["groupByKey", undefined, /use reduceByKey/, /broadcastJoin|sql\./],
  ["join", undefined, /use broadcastJoin/, /reduceByKey|sql\./],
  ["fullOuterJoin", undefined, /filter those keys out/, /reduceByKey|broadcastJoin/],
  ["reduceByKey", undefined, /filter those keys out/, /reduceByKey/],
  ["sortBy", undefined, /sort key/, /reduceByKey/],
  ["collect", "SELECT list(a) FROM stage_1 GROUP BY b", /placeholder keys/, /reduceByKey|Join/],
  [
    "collect",
    "SELECT a FROM stage_1 INNER JOIN stage_2 ON a = b",
    /sql.autoBroadcastJoinThreshold/,
    /reduceByKey|broadcastJoin/,
  ],
])("skew after %s %s gets advice that it can follow", (method, sql, fitting, unfitting) => {
  const [{ remedy }] = adviceFor(
    afterShuffle(method, { sql }, { ms: 8000, metrics: { shuffleRecordsRead: 9000 } }).view,
  );
  expect(remedy).toMatch(fitting);
  expect(remedy).not.toMatch(unfitting);
});

test("a query that spills is told of its own setting", () => {
  const { view } = afterShuffle("collect", { sql: "SELECT 1" }, { metrics: { bytesSpilled: 9 } });
  expect(adviceFor(view)[0].remedy).toMatch(/^Raise sql.shuffle.partitions above 5,/);
});

test("only a stage with mapAsync is told to retry its calls", () => {
  const remedyAfter = (name: string) =>
    adviceFor(afterShuffle("join", { name }, { reason: thrown("no") }).task(1, 3, { reason: thrown("no") }).view)[0]
      .remedy;
  expect(remedyAfter("mapAsync")).toContain("ratePerSecond");
  expect(remedyAfter("map")).not.toMatch(/mapAsync|service/);
});

test("a lost executor of a local run is looked up in the run's own folder", () => {
  const story = new Story()
    .job({ 0: 2 })
    .submit(0)
    .task(0, 1, { reason: { type: "ExecutorLostFailure", cause: "crash" } });
  story.events[0].spec.cwd = "/project";
  expect(adviceFor(story.view)[0].remedy).toContain("runs/run-1/functions.log");
});

test("the time until a loss was noticed makes no slow task, and a copy that was quick clears the data", () => {
  const stage = () =>
    new Story()
      .job({ 0: 3 })
      .submit(0)
      .task(0, 0, { metrics: { recordsRead: 9 } })
      .task(0, 1);
  const topicsAfter = (reason: TaskEndReason) => adviceFor(stage().task(0, 2, { ms: 20_000, reason }).task(0, 2).view);
  expect(topicsAfter({ type: "ExecutorLostFailure", cause: "crash" })).toMatchObject([{ topic: "failures" }]);
  expect(topicsAfter({ type: "TaskKilled", why: "another attempt succeeded" })).toMatchObject([
    { finding: expect.stringContaining("was stopped after 20.0 s"), remedy: expect.stringContaining("took 100 ms") },
  ]);
});
