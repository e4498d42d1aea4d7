import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { CLI, PATIENTLY, program, project, ROOT, runBody } from "./harness.ts";

const COUNTS = program(`
  console.log("counting", args.what);
  const pairs = sc.range(0, 10, 1, 2).map((n) => { if (n === 7) console.warn("seven \\x1b[2Jup"); return [n % 2 ? "odd" : "even", n]; });
  return pairs.reduceByKey((a, b) => a + b, 3).collectAsMap();`);

test("a stack names a file as it is written, not as a URL", async () => {
  const user = project({ "[é] 50%.ts": program(`throw new Error("no good");`) });
  expect((await user.flintwork("run", "[é] 50%.ts")).stderr).toContain("[é] 50%.ts:3:");
});

test("status counts skipped stages, and lists the others", async () => {
  const body =
    "const keys = sc.range(0, 4, 1, 1).map((n) => [n, n]).groupByKey(); await keys.count(); await keys.count();";
  const user = project({ "twice.ts": program(body) });
  await user.json("run", "twice.ts", "--id", "twice");
  const { stdout } = await user.flintwork("status", "twice");
  expect(stdout).toMatch(/\nSTAGE .*\n +0 .*\n +1 .*\n +3 .*\nSkipped 1 stage,/);
});

describe("a finished run", () => {
  const user = project({ "counts.ts": COUNTS, "fails.ts": program(`throw new Error("no good");`) });
  let first: Awaited<ReturnType<typeof user.flintwork>>;
  beforeAll(async () => {
    first = await user.flintwork("run", "counts.ts", "--id", "first", "--arg", "what=a=b", "--json");
    await user.flintwork("run", "fails.ts", "--id", "second");
  });

  test("run prints the result alone on standard output, and plain progress, logs and a summary beside it", async () => {
    expect(await first.json()).toEqual({ even: 20, odd: 25 });
    const lines = first.stderr.trim().split("\n");
    expect(lines).toContain("counting a=b");
    expect(lines).toContain("[stage 0 partition 1] seven up");
    expect(first.stderr).toMatch(/^Stage 0 done: reduceByKey at counts\.ts:5, 2\/2 tasks, /m);
    expect(first.stderr).toMatch(/^Stage 1 done: collectAsMap at counts\.ts:5, 3\/3 tasks, /m);
    expect(lines.at(-1)).toMatch(/^Run first succeeded: 2 stages, 5 tasks, 1 executor, .*an estimated \$0\.0/);
    expect(first.stderr).not.toContain("\x1b");
  });

  test("ls lists the newest first", async () => {
    expect(await user.json("ls")).toMatchObject([
      { id: "second", program: "fails.ts", status: "failed" },
      { id: "first", program: "counts.ts", status: "succeeded" },
    ]);
    expect((await user.flintwork("ls")).stdout).toMatch(/^RUN .*\nsecond +fails\.ts +failed .*\nfirst /);
  });

  test("status shows stages, the cost, and a failure's place", async () => {
    const report = await user.json("status", "first");
    expect(report).toMatchObject({
      args: { what: "a=b" },
      stages: [{ tasks: { total: 2, done: 2 } }, { tasks: { total: 3, done: 3 } }],
      cost: { estimate: true },
    });
    expect(report.cost.usage.executorGbSeconds).toBeGreaterThan(0);
    expect((await user.flintwork("status", "first")).stdout).toMatch(/0 +succeeded +2\/2 .*reduceByKey at.*Cost: /s);
    expect((await user.flintwork("status", "second")).stdout).toMatch(/failed.*no good.*fails\.ts:3/s);
  });

  test("FLINTWORK_PRICES reprices it", async () => {
    user.write("prices.json", JSON.stringify({ sqsMillionRequests: 1e9 }));
    const env = { FLINTWORK_PRICES: "prices.json" };
    const { cost } = await user.spawn(process.execPath, [CLI, "status", "first", "--json"], env).json();
    expect(cost.usage.queueRequests).toBeGreaterThan(0);
    expect(cost.dollars).toBeCloseTo(cost.usage.queueRequests * 1000, 1);
  });

  test("result gives the value again, or the failure with status 1", async () => {
    expect(await user.json("result", "first")).toEqual({ even: 20, odd: 25 });
    const failed = { status: 1, stdout: "", stderr: expect.stringContaining("no good") };
    expect(await user.flintwork("result", "second")).toMatchObject(failed);
  });

  test("logs tags a task's lines with its stage and attempt", async () => {
    expect(await user.json("logs", "first")).toMatchObject([
      { level: "info", text: "counting a=b" },
      { level: "warn", text: "seven \x1b[2Jup", task: { stageId: 0, partition: 1, attempt: 0 } },
    ]);
    const { stdout } = await user.flintwork("logs", "first", "--follow");
    expect(stdout).toMatch(/ counting a=b\n.* \[stage 0 partition 1\] seven up\n$/);
  });

  test("event-log prints a Spark event for each task", async () => {
    const lines = (await user.flintwork("event-log", "first")).stdout.trim().split("\n");
    const events = lines.map((line) => JSON.parse(line).Event);
    expect(events.filter((name) => name === "SparkListenerTaskEnd")).toHaveLength(5);
    expect(events.at(-1)).toBe("SparkListenerApplicationEnd");
  });

  test("ui serves it on loopback until Ctrl-C", async () => {
    const ui = user.start("ui");
    await expect.poll(() => ui.stdout, PATIENTLY).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=\S+\n$/);
    const { origin, searchParams } = new URL(ui.stdout.trim());
    expect((await fetch(`${origin}/api/runs/first`)).status).toBe(403);
    const headers = { authorization: `Bearer ${searchParams.get("token")}` };
    const report = await (await fetch(`${origin}/api/runs/first`, { headers })).json();
    expect(report).toMatchObject({ status: "succeeded", counts: { succeeded: 5 } });
    ui.signalGroup("SIGINT");
    expect((await ui.ended).status).toBe(0);
  });

  test("the start of its id, or its program's name, gets the id suggested", async () => {
    for (const name of ["fir", "counts.ts"]) {
      const refused = { status: 2, stderr: expect.stringContaining("Did you mean first?") };
      expect(await user.flintwork("status", name)).toMatchObject(refused);
    }
  });

  test("cancel leaves it as it is", async () => {
    expect(await user.json("cancel", "first")).toMatchObject({ status: "succeeded" });
  });

  test("its id is refused for another program or other arguments", async () => {
    const otherProgram = await user.flintwork("run", "fails.ts", "--id", "first");
    expect(otherProgram.stderr).toMatch(/already exists, with a different program, counts\.ts/);
    const otherArgs = await user.flintwork("run", "counts.ts", "--id", "first");
    expect(otherArgs.stderr).toMatch(/already exists, with other arguments/);
    expect([otherProgram.status, otherArgs.status]).toEqual([2, 2]);
  });
});

/** Each task of the first stage leaves a mark. The second stage waits for a file named `go`. */
const GATED = program(
  `
  sc.setJobGroup("gated");
  const marked = sc.range(0, 2, 1, 2).map((n) => { appendFileSync("marks", "x"); return [0, n + 1]; });
  return marked.reduceByKey((a, b) => a + b, 1).mapAsync(async ([, sum]) => {
    appendFileSync("waiting", "x");
    while (!existsSync("go")) await new Promise((done) => setTimeout(done, 20));
    return sum;
  }).collect().catch((error) => error.message);`,
  `import { appendFileSync, existsSync } from "node:fs";`,
);

async function gatedRun() {
  const user = project({ "main.ts": GATED });
  const run = user.start("run", "main.ts", "--id", "r", "--json");
  await user.appears("waiting");
  return { user, run };
}

describe("a live run", () => {
  test("a detached one goes on by itself, and its id joins it and starts no other", async () => {
    const user = project({ "main.ts": GATED });
    const { id } = await user.json("run", "main.ts", "--detach");
    try {
      await user.appears("waiting");
      expect(await user.json("ls")).toMatchObject([{ id, status: "running" }]);
      const [joined, waiting] = [
        user.start("run", "main.ts", "--id", id, "--json"),
        user.start("result", id, "--json"),
      ];
      await Promise.all([joined.says("Joining"), waiting.says("Waiting")]);
      user.write("go");
      expect([await joined.json(), await waiting.json()]).toEqual([[3], [3]]);
    } finally {
      user.write("go");
    }
    expect(await user.json("run", "main.ts", "--id", id)).toEqual([3]);
    expect(user.read("marks")).toBe("xx");
  });

  test("two commands that race for one id share one run", async () => {
    const user = project({ "main.ts": GATED, go: "" });
    expect(await Promise.all([1, 2].map(() => user.json("run", "main.ts", "--id", "r")))).toEqual([[3], [3]]);
    expect(user.read("marks")).toBe("xx");
  });

  test("an id that another process takes and gives up unused is free again", async () => {
    const user = project({ "main.ts": GATED, go: "" });
    const socket = user.path("rival");
    let asked = false;
    const rival = createServer((connection) => {
      asked = true;
      connection.resume();
      rival.close();
    }).listen(socket);
    user.write(".flintwork/runs/r/owner-1", JSON.stringify({ v: 1, pid: process.pid, socket }));
    expect(await user.json("run", "main.ts", "--id", "r")).toEqual([3]);
    expect(asked).toBe(true);
  });

  test("a killed one is listed as interrupted, and its id resumes it without its finished stage", async () => {
    const { user, run } = await gatedRun();
    run.signalGroup("SIGKILL");
    await run.ended;
    expect(await user.json("ls")).toMatchObject([{ status: "interrupted" }]);
    expect((await user.flintwork("result", "r")).stderr).toContain("flintwork run main.ts --id r");
    expect((await user.flintwork("status", "r")).stdout).not.toContain("running");
    user.write("go");
    expect(await user.json("run", "main.ts", "--id", "r")).toEqual([3]);
    expect(user.read("marks")).toBe("xx");
    expect((await user.flintwork("status", "r")).stdout).toContain("Result:\n  [ 3 ]");
    expect(await user.json("ls")).toMatchObject([{ interruptedMs: expect.any(Number) }]);
  });

  test("a killed one can be cancelled", async () => {
    const { user, run } = await gatedRun();
    run.signalGroup("SIGKILL");
    await run.ended;
    expect(await user.json("cancel", "r")).toMatchObject({ status: "cancelled" });
  });

  test("cancel --task has the task tried again, and cancel then ends the run with status 1", async () => {
    const { user, run } = await gatedRun();
    expect((await user.flintwork("cancel", "r", "--job", "9")).status).toBe(2);
    await user.json("cancel", "r", "--task", "2");
    await expect.poll(() => user.read("waiting"), PATIENTLY).toBe("xx");
    expect(await user.json("cancel", "r")).toMatchObject({ status: "cancelled" });
    expect(await run.ended).toMatchObject({ status: 1, stdout: "" });
  });

  test.each(["--job=0", "--stage=1", "--group=gated"])("cancel %s fails that action alone", async (option) => {
    const { user, run } = await gatedRun();
    await user.json("cancel", "r", option);
    expect(await run.json()).toMatch(/cancelled/);
  });
});

test("explain prints the first job's stages, and runs no task and leaves no run", async () => {
  const user = project({ "main.ts": GATED });
  const { stdout } = await user.flintwork("explain", "main.ts");
  expect(stdout).toMatch(/Stage 0: reduceByKey at main\.ts:5, 2 tasks.*Stage 1: collect at main\.ts:\d, 1 task/s);
  expect(readdirSync(user.folder)).toEqual(["main.ts"]);
});

test("worker refuses a local master", async () => {
  const { status, stderr } = await project().flintwork("worker");
  expect(stderr).toContain("aws://STACK");
  expect(status).toBe(2);
});

test("--version is the package's, and --help names every command", async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  expect((await project().flintwork("--version")).stdout).toBe(`${version}\n`);
  const commands = (await project().flintwork("--help")).stdout.match(/^ {2}[a-z][a-z-]*/gm).map((name) => name.trim());
  expect(commands).toEqual(
    "run retry sql ls status result logs cancel explain bookmarks ui event-log worker".split(" "),
  );
});

test("a 10 MB result comes whole through a pipe, whatever else the program writes to standard output", async () => {
  const rows = await runBody(`
    process.stdout.write("from the body\\n");
    return sc.range(0, 10_000, 1, 2).map((n) => { if (n === 0) process.stdout.write("from a task\\n"); return String(n).padEnd(1000); }).collect();`).json();
  expect(rows).toHaveLength(10_000);
  expect(rows.at(-1)).toBe("9999".padEnd(1000));
});

test("FLINTWORK_HOME moves the state", async () => {
  const user = project({ "main.ts": program("return 1;") });
  await user.spawn(process.execPath, [CLI, "run", "main.ts", "--id=r", "--json"], { FLINTWORK_HOME: "state" }).json();
  expect([existsSync(user.path("state/runs/r")), existsSync(user.path(".flintwork"))]).toEqual([true, false]);
});

test("local[N] loads no AWS SDK, CDK, zod or Parquet code, in any thread", async () => {
  // Coverage lists every script that was compiled, and the built files name the sources that they hold.
  const user = project({ "counts.ts": COUNTS });
  await user.spawn(process.execPath, [CLI, "run", "counts.ts", "--json"], { NODE_V8_COVERAGE: "coverage" }).json();
  const reports = readdirSync(user.path("coverage")).map((name) => JSON.parse(user.read(`coverage/${name}`)));
  const files = reports.flatMap(({ result }) => result.map(({ url }) => url)).filter((url) => url.startsWith("file:"));
  const sources = files.flatMap((url) => {
    const own = url.includes("/dist/") && !url.includes("node_modules");
    return own ? (readFileSync(new URL(url), "utf8").match(/^\/\/ \S+\.\w+$/gm) ?? []) : [url];
  });
  expect(sources).toEqual(
    expect.arrayContaining(["// lib/tools/cli/commands/run.ts", "// lib/engine/replay/worker.ts"]),
  );
  expect(sources.filter((name) => /@aws-sdk|@smithy|aws-cdk|\/zod\/|hyparquet|dynalite|fauxqs/.test(name))).toEqual([]);
});
