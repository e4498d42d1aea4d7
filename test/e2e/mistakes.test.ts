import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { CLUSTER, LOCAL, program, project, runBody } from "./harness.ts";

async function refusalOf(command) {
  const { status, stderr, stdout } = await command.ended;
  expect([status === 0, stdout]).toEqual([false, ""]);
  return stderr;
}

test("a mistake that the source shows is refused by its line before a run begins, unless that line is silenced", async () => {
  const body = (end: string) => `let total = 0;
    await sc.range(0, 2).saveAsTextFile("out");
    await sc.parallelize([10, 20]).foreach((amount) => (total += amount)); ${end}
    return total;`;
  const user = project({ "main.ts": program(body("")), "meant.ts": program(body("// flintwork-ignore")) });
  expect(await refusalOf(user.start("run", "main.ts"))).toMatch(
    /main.ts:5: .* changes total, .* reads it at main.ts:6/,
  );
  expect(existsSync(user.path("out"))).toBe(false);
  expect(await user.json("run", "meant.ts")).toBe(0);
});

test("so is a count in a package's object", async () => {
  const body = `const tally = new Tally(); await sc.range(0, 2).foreach((n) => tally.note(n)); return tally.size;`;
  const user = project({
    "node_modules/tally/index.js": `module.exports = require("./tally.js");`,
    "node_modules/tally/tally.js": "exports.Tally = class { size = 0; note() { this.size++; } };",
    "main.ts": program(body, `import { Tally } from "tally";`),
  });
  expect(await refusalOf(user.start("run", "main.ts"))).toContain(
    "main.ts:3: The function given to foreach changes tally.size",
  );
});

describe("a time zone", () => {
  const body = `const at = "2026-01-06T02:00:00Z";
    return [new Date(at).getHours(), await sc.parallelize([at]).map((at) => new Date(at).getHours()).first()];`;

  test.each([LOCAL, CLUSTER])("that the program sets holds in the body and in tasks, on %s", async (master) => {
    const user = project({ "main.ts": program(body, `process.env.TZ = "America/New_York";`) });
    expect(await user.json("run", "main.ts", "--master", master)).toEqual([21, 21]);
  });

  test("that is set out of sight, as from a file of settings, is refused", async () => {
    const user = project({ "main.ts": program(body, `Object.assign(process.env, { TZ: "Pacific/Chatham" });`) });
    expect(await refusalOf(user.start("run", "main.ts"))).toContain('Write process.env.TZ = "Pacific/Chatham"');
  });
});

describe("what a package draws at random at the top of a file", () => {
  const ids = `const { randomBytes } = require("node:crypto");
    const pool = randomBytes(64);
    let used = 0;
    exports.id = () => pool.toString("hex", used, (used += 8));
    exports.Client = class { id = randomBytes(8); twice(n) { return 2 * n; } };`;
  const run = (top: string, body: string) =>
    project({
      "node_modules/ids/index.js": ids,
      "main.ts": program(body, `import { id, Client } from "ids"; ${top}`),
    }).start("run", "main.ts", "--json");

  test("is refused if it becomes the program's data", async () => {
    const running = run("const batch = { id: id() };", "return sc.range(0, 2).map(() => batch.id).collect();");
    expect(await refusalOf(running)).toContain("main.ts:1: batch holds a random value from a package");
  });

  test("is left alone in a client, and in the ids that tasks make", async () => {
    const top = `const client = new Client(); const began = [Date.now(), Math.random()]; console.log("loaded");`;
    const running = run(
      top,
      "return [began.length, await sc.range(0, 4).map((n) => client.twice(n) + id()).distinct().count()];",
    );
    expect(await running.json()).toEqual([2, 4]);
    expect(running.stderr.match(/loaded/g)).toHaveLength(1);
  });
});

describe("a promise that is rejected", () => {
  const send = `const send = async (n) => { throw new Error("not sent: " + n); };`;

  test("fails the task that never awaited it", async () => {
    const body = `${send} await sc.range(0, 1).foreachPartition((all) => { for (const n of all) send(n); });`;
    expect(await refusalOf(runBody(body))).toContain("not sent: 0");
  });

  test("fails the program whose body never awaited it", async () => {
    const body = `${send} [1].forEach(async () => send(await sc.range(0, 3).count())); return "done";`;
    expect(await refusalOf(runBody(body))).toContain("not sent: 3");
  });

  test("fails nothing if a task, or the body, awaits it late", async () => {
    const body = `${send}
      const early = sc.once("early", () => send(1)).then(String);
      await sc.once("pause", () => new Promise((done) => setTimeout(done, 50)));
      const caught = await sc.range(0, 2).mapAsync(async (n) => {
        const sending = send(n);
        await new Promise((done) => setTimeout(done, 10));
        return sending.catch(() => 1);
      }).sum();
      return [caught, await early.catch(() => "late")];`;
    expect(await runBody(body).json()).toEqual([2, "late"]);
  });
});
