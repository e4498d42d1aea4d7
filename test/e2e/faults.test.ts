import { createHash } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import type { FunctionProcess } from "../../lib/backends/local-cluster/local-function.ts";
import { parseMaster } from "../../lib/backends/master.ts";
import { objects } from "../../lib/state/layout.ts";
import { Runs } from "../../lib/tools/client/runs.ts";
import type { RunView } from "../../lib/tools/history/run-view.ts";
import { CLUSTER, LOCAL, PATIENTLY, type Project, program, project } from "./harness.ts";

/** What the programs below use to meet the test, through files in the project's folder. */
const MARKS = `import * as fs from "node:fs";
  const has = (name) => fs.existsSync(__dirname + "/" + name);
  const note = (name, text) => fs.appendFileSync(__dirname + "/" + name, text + "\\n");
  // Tasks call this at once. Only one can make the link, and the mark is whole when it appears.
  const firstTime = (name) => {
    const draft = name + "." + Math.random();
    if (has(name)) return false;
    note(draft, process.pid);
    try { fs.linkSync(__dirname + "/" + draft, __dirname + "/" + name); return true; }
    catch (error) { if (error.code === "EEXIST") return false; throw error; }
  };
  const hang = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`;

const LOSS_TIMEOUT_MS = 4000;
const WATCHFUL = { "executor.heartbeatInterval": "500ms", "network.timeout": `${LOSS_TIMEOUT_MS}ms` };

/** Sums 0 to 999 by their last digit, through a shuffle. `onNumber` and `onSum` run in the two stages. */
function sumByDigit({ onNumber = "", onSum = "" }) {
  return `sc.range(0, 1000, 1, 4).map((n) => { ${onNumber}; return [n % 10, n]; })
    .reduceByKey((a, b) => a + b, 2).map(([digit, sum]) => { ${onSum}; return [digit, sum]; })
    .collect().then((sums) => sums.sort())`;
}
const SUMS = Array.from({ length: 10 }, (_, digit) => [digit, 49_500 + 100 * digit]);

function start(body: string, conf: Record<string, string> = {}, master = CLUSTER) {
  const user = project({ "main.ts": program(body, MARKS) });
  const settings = Object.entries(conf).flatMap(([key, value]) => ["--conf", `${key}=${value}`]);
  const again = () => user.start("run", "main.ts", "--master", master, "--id", "run", "--json", ...settings);
  return { user, run: again(), again };
}

function history(user: Project): Promise<RunView> {
  return Runs.using({ master: parseMaster(), home: user.path(".flintwork") }, async (runs) => {
    const run = await runs.find("run");
    await run.refresh();
    return run.view;
  });
}

function lostExecutors(view: RunView) {
  return [...view.executors.values()].filter(({ status }) => status === "lost");
}

function failures(view: RunView) {
  return [...view.tasks.values()].filter(({ status }) => status === "failed").map(({ reason }) => reason);
}

function processesOf(user: Project, name: string): FunctionProcess[] {
  const all: FunctionProcess[] = JSON.parse(user.read(".flintwork/runs/run/processes.json"));
  return all.filter((each) => each.function === name);
}

/** Kills the process that left this mark, which must be one of the named function's. */
async function killMarked(user: Project, mark: string, name: string) {
  await user.appears(mark);
  const pid = Number(user.read(mark));
  expect(processesOf(user, name)).toContainEqual(expect.objectContaining({ pid, busy: true }));
  process.kill(pid, "SIGKILL");
}

describe("On local-cluster, the answer is exact after SIGKILL of", () => {
  test("an executor in mid-task, which is found by its missing heartbeats", async () => {
    const { user, run } = start(
      `const seen = sc.accumulator(0);
      const sums = await ${sumByDigit({ onNumber: `seen.add(1); if (n === 600 && firstTime("task")) hang()` })};
      return { sums, seen: seen.value };`,
      WATCHFUL,
    );
    // A task is charged with its executor's loss only once the scheduler has heard that it began.
    await user.appears("task");
    const tasks = async () => [...(await history(user)).tasks.values()];
    await expect.poll(tasks, PATIENTLY).toContainEqual(expect.objectContaining({ partition: 2, status: "running" }));
    await killMarked(user, "task", "executor");
    expect(await run.json()).toEqual({ sums: SUMS, seen: 1000 });
    const view = await history(user);
    expect(failures(view)).toContainEqual({ type: "ExecutorLostFailure", cause: "crash" });
    const [lost] = lostExecutors(view);
    expect(Number(lost?.removedAt) - Number(lost?.lastHeartbeatAt ?? lost?.addedAt)).toBeGreaterThan(LOSS_TIMEOUT_MS);
  });

  test("a driver between two jobs, and the first job does not run again", async () => {
    const { user, run } = start(`
      const before = await ${sumByDigit({ onNumber: `if (n === 0) note("ran", "map")` })};
      await sc.once("pause", () => { if (firstTime("step")) hang(); });
      return [before, await ${sumByDigit({})}];`);
    await killMarked(user, "step", "driver");
    expect(await run.json()).toEqual([SUMS, SUMS]);
    expect(user.read("ran")).toBe("map\n");
  });

  test("a scheduler in mid-call", async () => {
    const { user, run } = start(`
      const all = [];
      do all.push(await ${sumByDigit({ onSum: `firstTime("going")` })}); while (!(await sc.once("look", () => has("killed"))));
      return [...all, await ${sumByDigit({})}];`);
    await user.appears("going");
    const busy = () => processesOf(user, "scheduler").find((each) => each.busy)?.pid;
    // A process that is stopped, and is still listed as busy a moment later, has not finished its call.
    const killBusyScheduler = async () => {
      const pid = busy();
      if (!pid) return false;
      process.kill(pid, "SIGSTOP");
      await setTimeout(200);
      const caught = processesOf(user, "scheduler").some((each) => each.pid === pid && each.busy);
      process.kill(pid, caught ? "SIGKILL" : "SIGCONT");
      return caught;
    };
    await expect.poll(killBusyScheduler, { ...PATIENTLY, interval: 5 }).toBe(true);
    user.write("killed");
    const all = await run.json();
    expect(all).toEqual(Array(Math.max(2, all.length)).fill(SUMS));
    expect(failures(await history(user))).toEqual([]);
  });
});

describe("On local-cluster, a task that", () => {
  test("calls process.exit is tried again, and if it always does, the error says so", async () => {
    const { run } = start(`
      const sums = await ${sumByDigit({ onSum: `if (digit === 7 && firstTime("task")) process.exit(3)` })};
      return { sums, error: await sc.range(0, 1, 1, 1).foreach(() => process.exit(3)).catch((error) => error.message) };`);
    expect(await run.json()).toEqual({ sums: SUMS, error: expect.stringMatching(/4 times.*process\.exit/s) });
  });

  test("spins for ever loses to its speculative copy", async () => {
    const spin = `if (n === 600 && sc.taskContext().attemptNumber === 0) for (;;) {}`;
    const { user, run } = start(`return ${sumByDigit({ onNumber: spin })};`, { speculation: "true" });
    expect(await run.json()).toEqual(SUMS);
    const attempts = [...(await history(user)).tasks.values()].filter(
      ({ stageId, partition, status }) => stageId === 0 && partition === 2 && status !== "returned",
    );
    expect(attempts).toMatchObject([
      { speculative: false, status: "killed" },
      { speculative: true, status: "succeeded" },
    ]);
  });

  test("is busy for longer than the loss timeout is not lost", async () => {
    const work = `if (n === 600) for (const until = Date.now() + ${LOSS_TIMEOUT_MS + 3000}; Date.now() < until; ) {}`;
    const { user, run } = start(`return ${sumByDigit({ onNumber: work })};`, WATCHFUL);
    expect(await run.json()).toEqual(SUMS);
    const view = await history(user);
    expect([lostExecutors(view), failures(view)]).toEqual([[], []]);
  });

  const runOutOfMemory = async (loop: string, conf: Record<string, string>) => {
    const body = `await sc.range(0, 1, 1, 1).foreach(async () => { for (const kept = []; ; ) ${loop} });`;
    const { status, stderr } = await start(body, { ...conf, "task.maxFailures": "1" }, "local-cluster[1,1,512]").run
      .ended;
    expect(status).toBe(1);
    return stderr.slice(stderr.indexOf("flintwork: "));
  };

  test("fills its heap fails with an error that says so", async () => {
    const said = await runOutOfMemory("kept.push(Array(100_000).fill(kept.length + 0.5));", {
      "executor.memory": "128m",
    });
    expect(said).toMatch(/OutOfMemoryError: .*executor\.memory/);
  });

  test("fills its function's memory with buffers fails with an error that says so", async () => {
    const loop = "{ kept.push(Buffer.alloc(1_000_000, 1)); await new Promise((done) => setTimeout(done, 10)); }";
    expect(await runOutOfMemory(loop, WATCHFUL)).toMatch(/executor \d+ ran out of memory\./);
  });

  test("returns 10 MB, more than any item or message holds, delivers it whole", async () => {
    const { run } = start(
      `
      const texts = await sc.range(0, 2, 1, 2).map((n) => require("node:crypto").randomBytes(n * 7_500_000).toString("base64"))
        .map((text) => [text, require("node:crypto").hash("sha256", text)]).collect();
      return texts[1];`,
      { "task.maxFailures": "1" },
    );
    const [text, hash] = await run.json();
    expect(text).toHaveLength(10_000_000);
    expect(createHash("sha256").update(text).digest("hex")).toBe(hash);
  });
});

test.each([
  ["deleted", "fs.rmSync(file)"],
  ["corrupted", "fs.writeFileSync(file, fs.readFileSync(file).reverse())"],
])("When one map's output has been %s, that map alone runs again", async (_, damage) => {
  const { user, run } = start(
    `const sums = sc.range(0, 1000, 1, 4).map((n) => { if (n % 250 === 0) note("ran", "map"); return [n % 10, n]; })
      .reduceByKey((a, b) => a + b, 2);
    await sums.count();
    await sc.once("damage", () => {
      const folder = ".flintwork/runs/run/blobs/${objects.scratch("run")}";
      const file = folder + fs.readdirSync(folder).find((name) => name.startsWith("0-"));
      ${damage};
    });
    return (await sums.collect()).sort();`,
    {},
    LOCAL,
  );
  expect(await run.json()).toEqual(SUMS);
  expect(user.read("ran")).toBe("map\n".repeat(5));
});

test("A job of 40 stages finishes on local-cluster", async () => {
  const { user, run } = start(`
    let pairs = sc.range(0, 5, 1, 2).map((n) => [n, n]);
    for (let stage = 1; stage < 40; stage++) pairs = pairs.map(([key, n]) => [key + 1, n + 1]).reduceByKey((a, b) => a + b, 2);
    return (await pairs.collect()).sort();`);
  expect(await run.json()).toEqual([39, 40, 41, 42, 43].map((n) => [n, n]));
  const { jobs, stages } = await history(user);
  expect([jobs.size, stages.size]).toEqual([1, 40]);
});

test("After the first pass over cached data, nine tasks in ten run where their partition is", async () => {
  const { user, run } = start(`
    const numbers = sc.range(0, 800, 1, 8).map((n) => { if (n % 100 === 0) note("computed", n); return n; }).cache();
    let total = 0;
    for (let pass = 0; pass <= 10; pass++) total += await numbers.map((n) => n * pass).reduce((a, b) => a + b);
    return total;`);
  expect(await run.json()).toBe(319_600 * 55);
  const later = [...(await history(user)).tasks.values()].filter(
    ({ stageId, status }) => stageId > 0 && status === "succeeded",
  );
  const elsewhere = later.filter(({ locality }) => locality !== "PROCESS_LOCAL").length;
  expect(later).toHaveLength(80);
  expect(elsewhere).toBeLessThanOrEqual(8);
  expect(user.read("computed").trim().split("\n").length).toBeLessThanOrEqual(8 + elsewhere);
});

test.each([LOCAL, CLUSTER])("A run killed on %s resumes under its id, and repeats no finished work", async (master) => {
  const { user, run, again } = start(
    `await sc.once("begin", () => note("ran", "once"));
    return ${sumByDigit({ onNumber: `if (n % 250 === 0) note("ran", "map")`, onSum: `if (firstTime("task")) hang()` })};`,
    {},
    master,
  );
  await user.appears("task");
  run.child.kill("SIGKILL");
  await run.ended;
  expect(await user.json("ls")).toMatchObject([{ id: "run", status: "interrupted" }]);
  expect(await again().json()).toEqual(SUMS);
  expect(user.read("ran")).toBe(`once\n${"map\n".repeat(4)}`);
});
