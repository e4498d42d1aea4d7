import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parseMaster } from "../../../lib/backends/master.ts";
import { MIB, rssMb, sandboxPids } from "../../../lib/core/machine.ts";
import { shipmentOf, withShipment } from "../../../lib/core/shipment.ts";
import { ProcessSandboxes } from "../../../lib/engine/replay/process-sandboxes.ts";
import { bundleProgramSync, type ShippingOptions } from "../../../lib/tools/client/bundle.ts";
import { planRun, type RunOptions } from "../../../lib/tools/client/run-plan.ts";
import { withRun } from "../../../lib/tools/client/start-run.ts";
import { type PackedProgram, packProgram } from "../../../lib/tools/shipping/pack-program.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { PATIENTLY, program, project } from "../../e2e/harness.ts";
import { type Files, fakeProject, pkg, wasmPackage, writeFiles } from "./fake-project.ts";

function planIn(cwd: string, entry: string, options: RunOptions = {}, master = "local[1]") {
  const inFolder = vi.spyOn(process, "cwd").mockReturnValue(cwd);
  const plan = planRun({ master: parseMaster(master), home: temporaryFolder() }, entry, options, () => {});
  inFolder.mockRestore();
  return plan;
}

/** Runs on `local`. With `packed`, it runs from archives, as on a stack. */
function run(cwd: string, entry: string, options?: RunOptions, packed?: PackedProgram, master?: string) {
  const plan = planIn(cwd, entry, options, master);
  vi.stubEnv("TMPDIR", temporaryFolder());
  onTestFinished(() => void vi.unstubAllEnvs());
  return withRun(packed ? { ...plan, packed: async () => packed } : plan, async (started) => {
    await started.follow();
    return started.result();
  });
}

const ADDER = wasmPackage("node_modules/adder");
const READ = 'import { readFileSync } from "node:fs";';

describe("a program with packages and assets", () => {
  const files: Files = {
    "package.json": '{ "type": "module" }',
    "infra/cdk.json": "{}",
    ...pkg(
      "node_modules/dual",
      { exports: { import: "./index.mjs", require: "./index.js" } },
      { "index.mjs": "export default 10;", "index.js": "exports.__esModule = true; exports.default = 10;" },
    ),
    "src/main.ts": program(
      `const drawn = Math.random();
      const inDriver = await sc.once("add", () => add(1, 1));
      const inTasks = await sc.parallelize([1, 2], 2).map((n) => [add(n, 10), rate(), drawn]).collect();
      const inTurn = await sc.parallelize([0], 1).mapAsync(async () => (await import("late")).default).collect();
      return [inDriver, inTasks.map(([a, b, c]) => [a, b, c === drawn]), modern, named, inTurn, dual];`,
      'import { add } from "adder"; import dual from "dual"; import modern, { named } from "modern"; import { rate } from "./rates/rate.ts";',
    ),
    "src/rates/rate.ts": `${READ} export const rate = () => readFileSync(new URL("./data/é 1.txt", import.meta.url), "utf8");`,
    "src/rates/data/é 1.txt": "0.5",
    ...wasmPackage("node_modules/adder", {}, "Math.random();"),
    ...pkg("node_modules/modern", { type: "module" }, { "index.js": "export default 7; export const named = 8;" }),
    ...pkg(
      "node_modules/late",
      { type: "module", exports: { import: "./index.js" } },
      { "index.js": "export default await 9;" },
    ),
  };
  const options: ShippingOptions = { assets: ["../src/rates/data"], nodeModules: ["modern", "dual"] };
  const expected = [2, [11, 12].map((sum) => [sum, "0.5", true]), 7, 8, [9], 10];

  test("runs where they are installed", async () => {
    expect(await run(join(fakeProject(files), "infra"), "../src/main.ts", options)).toEqual(expected);
  });

  test("runs from its archives once they are gone", async () => {
    const folder = fakeProject(files);
    const { code, archives } = packProgram(
      bundleProgramSync("../src/main.ts", join(folder, "infra"), options),
      "arm64",
    );
    const kept = archives.map(({ hash, file }) => {
      renameSync(file, join(folder, "..", hash));
      return { hash, file: join(folder, "..", hash) };
    });
    rmSync(folder, { recursive: true });
    expect(await run(join(folder, ".."), "main.ts", {}, { code, archives: kept })).toEqual(expected);
  });
});

test("on a laptop a file needs no listing, and one that was looked for beside the entry is still found", async () => {
  const folder = fakeProject({
    "main.ts": program("return [own, old];", 'import { own } from "./a/own.ts"; import { old } from "./a/old.ts";'),
    "a/own.ts": `${READ} export const own = readFileSync(__dirname + "/own.txt", "utf8");`,
    "a/old.ts": `${READ} export const old = readFileSync(new URL(["old", "txt"].join("."), import.meta.url), "utf8");`,
    "a/own.txt": "own",
    "old.txt": "old",
  });
  expect(await run(folder, "main.ts")).toEqual(["own", "old"]);
});

test.each([
  ["table.txt", "new", "The asset table.txt has changed"],
  ["node_modules/adder/package.json", '{ "version": "2.0.0" }', "The package adder 1.0.0 has changed"],
])("a local run does not go on with another %s", async (file, text, message) => {
  const folder = fakeProject({ "main.ts": program("return 1;", 'import "adder";'), "table.txt": "old", ...ADDER });
  const { code } = bundleProgramSync("main.ts", folder, { assets: ["table.txt"] });
  writeFileSync(join(folder, file), text);
  await expect(run(folder, "main.ts", {}, { code, archives: [] })).rejects.toThrow(message);
});

test("packages that were built for another machine are named", async () => {
  const folder = fakeProject({ "main.ts": program("return 1;", 'import "adder";'), ...ADDER });
  const { code, archives } = packProgram(bundleProgramSync("main.ts", folder), "arm64");
  const platform = process.arch === "arm64" ? "linux-x64" : "linux-arm64";
  const foreign = withShipment(code, { ...shipmentOf(code), builtFor: { platform, packages: ["adder"] } });
  await expect(run(folder, "main.ts", {}, { code: foreign, archives })).rejects.toThrow(
    `build of adder is for ${platform}, and this machine is ${process.platform}-${process.arch}`,
  );
});

test.runIf(process.platform === "linux")("a sandbox's process counts toward its executor's memory", async () => {
  const sandboxes = new ProcessSandboxes();
  onTestFinished(() => sandboxes.close());
  sandboxes.create({}, 64);
  await expect.poll(() => rssMb() - process.memoryUsage.rss() / MIB, PATIENTLY).toBeGreaterThan(5);
  await sandboxes.close();
  expect(sandboxPids.size).toBe(0);
});

test("a process that was started ahead is taken, once, by a sandbox of its size", () => {
  const sandboxes = new ProcessSandboxes();
  onTestFinished(() => sandboxes.close());
  sandboxes.prewarm(1, 64, { name: "not-installed", importer: import.meta.filename });
  const started = [128, 64, 64].map((heapMb) => sandboxes.create({}, heapMb) && sandboxPids.size);
  expect(started).toEqual([2, 2, 3]);
});

describe("a process that dies", () => {
  test("fails one attempt, with its cause", async () => {
    const body = `
      const ways = [
        () => process.kill(process.pid, "SIGSEGV"),
        () => { for (const kept = []; ; ) kept.push(Buffer.alloc(2 ** 24, 1)); },
        () => new Promise(() => setTimeout(() => { throw new Error("late"); })),
      ];
      const causes = [];
      for (const way of ways) causes.push(await sc.parallelize([1], 1).mapAsync(way).count().catch((error) => error.message));
      return [causes, await sc.parallelize([1], 1).map((n) => add(n, 1)).collect()];`;
    const folder = fakeProject({ "main.ts": program(body, 'import { add } from "adder";'), ...ADDER });
    const conf = { "executor.memory": "64m" };
    const causes = ["crashed with SIGSEGV", "272 MB, native memory included", "a callback threw Error: late"];
    expect(await run(folder, "main.ts", { conf }, undefined, "local[1,1]")).toEqual([
      causes.map((cause) => expect.stringContaining(cause)),
      [2],
    ]);
  });

  test("names the file that its task was reading", async () => {
    const body = 'await sc.textFile("in").map((line) => line === "b" && process.kill(process.pid, "SIGSEGV")).count();';
    const inputs = { "in/a": "a", "in/b": "b", "in/c": "c" };
    const folder = fakeProject({ "main.ts": program(body, 'import "adder";'), ...inputs, ...ADDER });
    await expect(run(folder, "main.ts", {}, undefined, "local[1,1]")).rejects.toThrow(
      `SIGSEGV (while reading ${join(folder, "in/b")})`,
    );
  });

  test("as it loads a package names the package", async () => {
    const crashing = wasmPackage("node_modules/adder", {}, 'process.kill(process.pid, "SIGSEGV")');
    const folder = fakeProject({ "main.ts": program("return 1;", 'import "adder";'), ...crashing });
    await expect(run(folder, "main.ts")).rejects.toThrow("as it loaded adder, its process crashed with SIGSEGV");
  });

  test("in the driver fails the run, with its cause", async () => {
    const body = 'await sc.once("crash", () => process.kill(process.pid, "SIGSEGV"));';
    const folder = fakeProject({ "main.ts": program(body, 'import "adder";'), ...ADDER });
    await expect(run(folder, "main.ts")).rejects.toThrow(/stopped in the driver: its process crashed with SIGSEGV/);
  });
});

describe("a task that is inside native code", () => {
  const start = () => {
    const body = `await sc.parallelize([1], 1).mapAsync(async () => {
      const connection = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();
      const endless = connection.run("select sum(hash(range)) from range(1000000000000000)");
      writeFileSync("pid.new", String(process.pid));
      renameSync("pid.new", "pid");
      if (args.busy) for (;;);
      await endless;
    }).count();`;
    const imports =
      'import { DuckDBInstance } from "@duckdb/node-api"; import { renameSync, writeFileSync } from "fs";';
    const made = project({ "main.ts": program(body, imports) });
    writeFiles(made.folder, {
      "node_modules/@duckdb": { linkTo: `${"../".repeat(20)}${process.cwd()}/node_modules/@duckdb` },
    });
    return made;
  };
  /** One whose parent has died stays a zombie until something collects it. */
  const isRunning = (pid: string) => {
    try {
      return process.kill(Number(pid), 0) && !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
    } catch (error) {
      return error.code === "ENOENT" && process.platform !== "linux";
    }
  };

  test.each([
    ["Ctrl-C cancels its run", "SIGINT", [], 1],
    ["Flintwork is killed", "SIGKILL", ["--arg", "busy=yes"], "SIGKILL"],
  ])("is stopped when %s", async (_, signal, args, status) => {
    const made = start();
    const command = made.start("run", "main.ts", "--master", "local[1]", ...args);
    await made.appears("pid");
    command.signalGroup(signal);
    expect((await command.ended).status).toBe(status);
    expect(command.stderr).not.toMatch(/Napi|crashed/);
    await expect.poll(() => isRunning(made.read("pid")), PATIENTLY).toBe(false);
  });
});
