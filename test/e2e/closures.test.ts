import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLUSTER, LOCAL, program, project, ROOT, runBody } from "./harness.ts";

const ORDINARY_CODE = `
  const skip = new Set([2, 3]);
  class Scale { #by = 10; apply(n: number) { return n * this.#by; } }
  const scale = new Scale();
  const numbers = sc.range(0, 6, 1, 2);
  const captured = await numbers.filter((n) => !skip.has(n)).map((n) => scale.apply(n)).collect();
  const imported = await sc.parallelize(["flint", "work"], 2).map((word) => distance(word, TARGET)).collect();

  const sums = [];
  for (let limit = await numbers.count(); limit > 1; limit /= 2) sums.push(await numbers.filter((n) => n < limit).sum());

  let caught;
  const slow = numbers.count();
  const failing = numbers.map((n) => { if (n === 4) throw new RangeError("four"); return n; }).collect();
  try { await slow; await failing; } catch (error) { caught = [error.name, error.cause.name, error.cause.message]; }

  const together = await Promise.all([numbers.count(), numbers.sum().then((sum) => numbers.map((n) => n + sum).max())]);
  return { captured, imported, sums, caught, together };
`;

test.each([LOCAL, CLUSTER])("captured values, imports, loops, catch and Promise.all work on %s", async (master) => {
  const imports = `import { distance } from "fastest-levenshtein"; import { TARGET } from "./target.ts";`;
  const user = project({ "main.ts": program(ORDINARY_CODE, imports), "target.ts": `export const TARGET = "flick";` });
  symlinkSync(join(ROOT, "node_modules"), user.path("node_modules"));
  expect(await user.json("run", "main.ts", "--master", master, "--conf", "task.maxFailures=1")).toEqual({
    captured: [0, 10, 40, 50],
    imported: [2, 4],
    sums: [15, 3, 1],
    caught: ["JobFailedError", "RangeError", "four"],
    together: [6, 20],
  });
});

test("a task sees a reassigned variable as it stood when its job was submitted, on cold and warm threads", async () => {
  const run = runBody(
    `
    let factor = 1;
    const scaled = (partitions: number) => sc.range(0, partitions, 1, partitions).map(() => factor).collect();
    const rounds = [];
    // The first rounds warm one thread, and the last is run by that one and by three that start cold.
    for (const partitions of [1, 1, 8]) { rounds.push(await scaled(partitions)); factor++; }

    // This job's tasks are still to run when the program has moved on, and has taken threads with it.
    const early = sc.range(0, 12, 1, 12).mapAsync((n) => new Promise((done) => setTimeout(done, 150, n))).map(() => factor).collect();
    sc.setLocalProperty("scheduler.pool", "other");
    await sc.once("move on", () => 0);
    factor = 100;
    const late = await scaled(4);
    return { rounds, early: await early, late };`,
    "--master=local[4]",
    "--conf=scheduler.mode=FAIR",
    "--conf=task.queueTime=0",
  );
  expect(await run.json()).toEqual({
    rounds: [[1], [2], Array(8).fill(3)],
    early: Array(12).fill(4),
    late: Array(4).fill(100),
  });
});

test("the body's Date and Math.random repeat in every replay, its log prints once, and tasks get the real ones", async () => {
  const began = Date.now();
  const run = runBody(`
    console.log("said once", { by: "body" });
    await sc.range(0, 1).count();
    const drawn = [Date.now(), new Date().getTime(), Math.random()];
    const seen = await sc.range(0, 4, 1, 4).map(() => ({ drawn, own: Math.random() })).collect();
    return { drawn, seen };`);
  const { drawn, seen } = await run.json();
  expect(seen.map((task) => task.drawn)).toEqual(Array(4).fill(drawn));
  expect(drawn[0]).toBeGreaterThanOrEqual(began);
  expect(drawn[0]).toBeLessThanOrEqual(Date.now());
  expect(new Set(seen.map((task) => task.own)).size).toBe(4);
  expect(run.stderr.match(/said once.*/g)).toEqual(["said once { by: 'body' }"]);
});

test("sc.once does its I/O one time, and every task sees what it gave", async () => {
  const body = `
    const size = await sc.once("append", async () => { await appendFile("calls", "x"); return (await readFile("calls")).length; });
    return sc.range(0, 4, 1, 4).map(() => size).collect();`;
  const user = project({ "main.ts": program(body, `import { appendFile, readFile } from "node:fs/promises";`) });
  expect(await user.json("run", "main.ts")).toEqual([1, 1, 1, 1]);
  expect(user.read("calls")).toBe("x");
});

test.each([
  ["a timer", "await new Promise((done) => setTimeout(done, 10));"],
  ["a file read", `await (await import("node:fs/promises")).readFile("main.ts");`],
  ["a promise that never settles", "await new Promise(() => {});"],
  [
    "a graph that differs between replays",
    `await sc.range(0, 9, 1, (await import("node:worker_threads")).threadId).count();`,
  ],
])("%s in the body fails the run and points to sc.once", async (_, line) => {
  const { status, stderr } = await runBody(`${line} return sc.range(0, 2).count();`).ended;
  expect(stderr).toContain("sc.once");
  expect(status).toBe(1);
});

test("a body that loops for ever fails the run and names its limit", async () => {
  const { status, stderr } = await runBody("for (;;) {}", "--conf", "driver.timeout=1s").ended;
  expect(stderr).toContain("driver.timeout");
  expect(status).toBe(1);
});

test("a body that runs out of memory fails the run and names its limit", async () => {
  const body = "const kept = []; for (;;) kept.push(new Array(10_000).fill(0.5));";
  const { status, stderr } = await runBody(body, "--conf", "driver.memory=64m").ended;
  expect(stderr).toContain("driver.memory");
  expect(status).toBe(1);
});

test("calls that a failed attempt left under way do not add to its retry's accumulators", async () => {
  const run = runBody(
    `
    const sent = sc.accumulator(0);
    await sc.parallelize([1, 2, 3, 4], 1).foreachPartition(async (items) => {
      await Promise.all([...items].map(async (item) => {
        if (item === 1 && sc.taskContext().attemptNumber === 0) throw new Error("refused");
        await new Promise((done) => setTimeout(done, 1000));
        sent.add(1);
      }));
    });
    return sent.value;`,
    "--master",
    "local[1,2]",
  );
  expect(await run.json()).toBe(4);
});
