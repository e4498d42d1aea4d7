import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { load } from "../load.mjs";
import { Tally } from "../tally.ts";
import type { Cloud } from "../world/cloud.ts";
import { deploymentFor } from "../world/deployment.ts";
import { NO_FAULTS } from "../world/faults.ts";
import type { Machine } from "../world/machine.ts";
import { type Plan, rowsOf } from "./plan.ts";
import { PIPELINE_BUGS } from "./planted-bugs.ts";
import { type PipelineScenario, pipelineOf, QUICK } from "./scenario.ts";
import { simulatePipeline } from "./simulate.ts";
import { TABLE } from "./stories.ts";

const SEEDS = 40;

/** One run overwrites a table that has a file in each of `partitions` folders. */
function overwriting(partitions: number, conf = {}): PipelineScenario {
  const days = Array.from({ length: partitions }, (_, day) => `d${day}`);
  const plan: Plan = { type: "overwrite", table: TABLE, partitionBy: "day", tag: "new", days, perDay: 1, parts: 1 };
  const old = days.map((day) => [`day=${day}/part-00000.jsonl`, rowsOf({ tag: "old", days: [day], perDay: 1 })]);
  return {
    seed: 1,
    deployment: deploymentFor(4, { median: 20, p99: 100 }),
    faults: NO_FAULTS,
    copyMsPerByte: 0,
    before: Object.fromEntries(old),
    uploads: [],
    runs: [{ id: "run-0", at: [0], plan, conf: { ...QUICK, ...conf } }],
  };
}

/** Does something to the machine that is about to make a request, the first `times` that one matches. */
const before = (request: RegExp, times: number, act: (by: Machine) => void) => (cloud: Cloud) => {
  let left = times;
  cloud.files.refuses = (name, key, by) => {
    if (request.test(`${name} ${key}`) && left-- > 0) act(by);
    return false;
  };
};

test(`${SEEDS} seeds of appends, rivals and bookmarks lose and repeat no row`, { timeout: 300_000 }, async () => {
  const tally = new Tally(" --pipelines");
  // SQL is imported on first use. Under vitest that takes real time, which virtual time does not wait for.
  const bundled = await load("pipelines/simulate");
  for (let seed = 1; seed <= SEEDS; seed++) tally.add(seed, await bundled.simulatePipeline(pipelineOf(seed)));
  expect(tally.failures).toEqual([]);
  const situations = [
    "rival saves",
    "an append taken back",
    "a publish left cut short",
    'a delayed "wait for bookmark"',
    "a dry run",
    "a published erase",
    "lost bookmarks",
    "reads and saves in SQL",
  ];
  expect([...tally.reached.keys()]).toEqual(expect.arrayContaining(situations));
});

test.each(PIPELINE_BUGS)("the source has a place for the bug: $name", (bug) => {
  expect(readFileSync(bug.file, "utf8")).toContain(bug.replace);
});

test.each([
  [400, 1.2],
  [1, 20],
])("%i files whose copies take %d s are published within a driver.timeout of 3 s", async (files, seconds) => {
  const scenario = { ...overwriting(files, { "driver.timeout": "3s" }), copyMsPerByte: (seconds * 1000) / 20 };
  const { audit, violation } = await simulatePipeline(scenario);
  expect([violation, audit.summaries.get("run-0")?.status]).toEqual([undefined, "succeeded"]);
});

test("runs that wait for a bookmark give their programs no turn until it is free", async () => {
  const plan: Plan = { type: "ingest", table: TABLE, inboxes: ["s3://data/inbox-0"] };
  const scenario: PipelineScenario = {
    ...overwriting(0),
    copyMsPerByte: 2000,
    uploads: [{ at: 0, key: "s3://data/inbox-0/a.jsonl", rows: rowsOf({ tag: "a", days: ["mon"], perDay: 1 }) }],
    runs: [0, 1, 2].map((index) => ({ id: `run-${index}`, at: [index * 3000], plan, conf: QUICK })),
  };
  const counts = { DriverRung: 0, StepRequested: 0 };
  const { violation } = await simulatePipeline(scenario, undefined, (_, audit) =>
    audit.onFact.push(
      (fact) => (fact.name === "wait for bookmark" || fact.type === "DriverRung") && counts[fact.type]++,
    ),
  );
  expect(violation).toBeUndefined();
  expect(counts.DriverRung).toBeGreaterThan(30);
  // One look each as they start, one more for the two that waited, and another if both found it free together.
  expect([5, 6]).toContain(counts.StepRequested);
});

test("a driver that stalls for 15 s just before it deletes _SUCCESS leaves the marker in place", async () => {
  let stalled: Machine | undefined;
  const lateDeletions: string[] = [];
  const { cloud, audit, violation } = await simulatePipeline(overwriting(2), undefined, (cloud, audit) => {
    before(/^delete .*table\/_SUCCESS/, 1, (by) => {
      stalled = by;
      by.pause(15_000);
    })(cloud);
    cloud.files.watchers.push((key, bytes, by) => {
      if (!bytes && by === stalled && audit.driver("run-0").chosen) lateDeletions.push(key);
    });
  });
  expect([violation, audit.summaries.get("run-0")?.status]).toEqual([undefined, "succeeded"]);
  expect(lateDeletions).toEqual([`${TABLE}/_SUCCESS`]);
  expect(cloud.files.find(`${TABLE}/_SUCCESS`)).toBeDefined();
});

test("a stalled driver does not put _SUCCESS back under a rival that has claimed the folder", async () => {
  const scenario = overwriting(3);
  const [first] = scenario.runs;
  const rival = { ...first, id: "run-1", at: [30_000], plan: { ...first.plan, tag: "later" } };
  const putBack: string[] = [];
  const { cloud, violation } = await simulatePipeline({ ...scenario, runs: [first, rival] }, undefined, (cloud) => {
    let stalled: Machine | undefined;
    cloud.files.refuses = (name, key, by) => {
      const holdMs = 48_000 - cloud.around.timeline.now;
      if (name === "delete" && key === `${TABLE}/_SUCCESS` && !stalled) {
        stalled = by;
        by.pause(40_000);
      } else if (name === "put" && key.includes("_temporary-run-1") && key.includes("/_plan-") && holdMs > 0) {
        // The rival holds its claim while the first driver wakes, whichever driver has taken it over.
        by.pause(holdMs);
      } else if (name === "put" && key === `${TABLE}/_SUCCESS`) putBack.push(by.name);
      return false;
    };
  });
  expect([violation, putBack]).toEqual([undefined, []]);
  expect(cloud.files.find(`${TABLE}/_SUCCESS`)).toBeDefined();
});

test("a run whose driver is lost for good in mid-publish keeps its staged files, for the next save", async () => {
  const last: Plan = {
    type: "append",
    table: TABLE,
    partitionBy: "day",
    tag: "last",
    days: ["d0"],
    perDay: 1,
    parts: 1,
  };
  const { cloud, audit, violation } = await simulatePipeline({ ...overwriting(3), last }, undefined, (cloud) => {
    cloud.around.faults.struck.push("crash", "crash", "crash");
    before(/^copy .*day=d1/, 3, (by) => by.kill("crashed"))(cloud);
  });
  expect([violation, audit.summaries.get("run-0")?.error?.name]).toEqual([undefined, "DriverLostError"]);
  expect(cloud.around.reached).toContain("a publish left cut short");
});

test.each(["overwrite", "append"] as const)("a retry finishes an %s that a lasting error cut short", async (type) => {
  const scenario = overwriting(3);
  const runs = scenario.runs.map((run) => ({ ...run, plan: { ...run.plan, type } as Plan, retryAfterMs: 10_000 }));
  const lastingError = { at: type === "append" ? 5 : 6, forMs: 8000 };
  const { audit, violation } = await simulatePipeline({ ...scenario, runs, lastingError });
  expect(violation).toBeUndefined();
  expect(audit.summaries.get("run-0")?.error?.message).toContain("staged files are kept");
  expect(audit.summaries.get("run-0.retry1")?.status).toBe("succeeded");
  expect(audit.driver("run-0.retry1").submitted.size).toBe(0);
});

test.each([
  ["closes its batch", 1000, { status: "succeeded" }],
  ["is refused once a later run has its batch", 60_000, { error: { message: expect.stringContaining("taken over") } }],
])("the retry of a run that failed after its append %s", async (_, retryAfterMs, ending) => {
  const plan: Plan = { type: "ingest", table: TABLE, inboxes: ["s3://data/inbox"] };
  const uploads = [{ at: 0, key: "s3://data/inbox/a", rows: rowsOf({ tag: "a", days: ["d0"], perDay: 2 }) }];
  const runs = [
    { id: "run-0", at: [0], plan: { ...plan, failsAfter: true }, conf: QUICK, retryAfterMs },
    { id: "run-1", at: [40_000], plan, conf: QUICK },
  ];
  const { audit, violation } = await simulatePipeline({ ...overwriting(0), uploads, runs });
  expect(violation).toBeUndefined();
  expect(audit.summaries.get("run-0.retry1")).toMatchObject(ending);
});

test("the retry of a trial that was refused is told that its batch was given up", async () => {
  const plan: Plan = { type: "ingest", table: TABLE, inboxes: ["s3://data/inbox"] };
  const uploads = ["a", "b"].map((tag, index) => ({
    at: index * 20_000,
    key: `s3://data/inbox/${tag}`,
    rows: rowsOf({ tag, days: ["mon"], perDay: 1 }),
  }));
  const runs = [
    { id: "run-0", at: [0], plan, conf: QUICK },
    { id: "run-1", at: [30_000], plan: { ...plan, table: "s3://data/trial" }, conf: QUICK, retryAfterMs: 1000 },
  ];
  const { audit, violation } = await simulatePipeline({ ...overwriting(0), uploads, runs, last: plan });
  expect(violation).toBeUndefined();
  expect(audit.summaries.get("run-1.retry1")?.error?.message).toContain("given up");
});

test.each([2, 3, 4, 5])("one take-over is enough after an append was cut short at its change %i", async (at) => {
  const plan: Plan = { type: "ingest", table: TABLE, inboxes: ["s3://data/inbox"] };
  const [first, second] = ["a", "b"].map((tag) => ({
    uploads: [{ at: 0, key: `s3://data/inbox/${tag}`, rows: rowsOf({ tag, days: ["mon"], perDay: 1 }) }],
    runs: [{ id: `run-${tag}`, at: [0], plan, conf: QUICK }],
  }));
  const later = [
    { ...second, lastingError: { at, forMs: 60_000 } },
    { uploads: [], runs: [], losesBookmarks: true },
  ];
  const { cloud, violation } = await simulatePipeline({ ...overwriting(0), ...first, later, last: plan });
  expect(violation).toBeUndefined();
  expect(cloud.around.reached).toContain("lost bookmarks");
});

test("30 runs append to one table at once", async () => {
  const plan = { type: "append", table: TABLE, partitionBy: "day", days: ["d0", "d1"], perDay: 1, parts: 1 } as const;
  const runs = Array.from({ length: 30 }, (_, n) => ({
    id: `run-${n}`,
    at: [0],
    plan: { ...plan, tag: `new${n}` },
    conf: QUICK,
  }));
  const { audit, violation } = await simulatePipeline({ ...overwriting(1), runs });
  expect(violation).toBeUndefined();
  expect([...audit.summaries.values()].filter(({ status }) => status === "succeeded")).toHaveLength(30);
}, 120_000);
