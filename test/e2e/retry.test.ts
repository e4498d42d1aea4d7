import { existsSync, readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { FlintworkClient } from "../../lib/tools/client/index.ts";
import { CLUSTER, LOCAL, program, project } from "./harness.ts";

const FS = `import { appendFileSync, existsSync } from "node:fs";`;
/** Task 3 of the map stage fails while the file `down` exists. Each call that works adds a digit to `calls`. */
const BODY = `
  const call = (n) => {
    if (n === 3 && existsSync(args.folder + "/down")) throw new Error("The API is down");
    appendFileSync(args.folder + "/calls", String(n));
    return [n % 2, n];
  };
  return sc.range(0, 4, 1, 4).map(call).reduceByKey((a, b) => a + b, 1).values().sum();`;

function failingProject() {
  const user = project({ "main.ts": program(BODY, FS), down: "" });
  const scratchOf = (id) => {
    const folder = user.path(`.flintwork/runs/${id}/blobs/scratch`);
    return existsSync(folder) ? readdirSync(folder, { recursive: true }) : [];
  };
  return { user, scratchOf, options: ["--id", "sums", "--arg", `folder=${user.folder}`, "--master", "local[1]"] };
}

test("a failed run's last line is the command that goes on from it, with mended code and on another master", async () => {
  const { user, options, scratchOf } = failingProject();
  const failed = await user.flintwork("run", "main.ts", ...options);
  expect(failed.stderr).toMatch(/\nA retry can reuse the finished tasks until .*\nTo retry: flintwork retry sums\n$/);

  expect((await user.flintwork("status", "sums")).stdout).toMatch(/\nTo retry: flintwork retry sums\n$/);

  user.write("mended.ts", program(`// Every line has moved.\n${BODY.replace("n === 3", "n === 4")}`, FS));
  const unchosen = await user.flintwork("retry", "sums", "mended.ts");
  expect([unchosen.status, unchosen.stderr]).toEqual([2, expect.stringMatching(/--keep-work .* --redo/)]);
  const retry = await user.flintwork("retry", "sums", "mended.ts", "--keep-work", "--master", CLUSTER);
  expect([retry.status, retry.stdout, user.read("calls")], retry.stderr).toEqual([0, "6\n", "0123"]);
  expect(retry.stderr).toMatch(
    /Reused from run sums:\n {2}3 of 4 tasks of reduceByKey at mended.*\nLater changes to the code or/,
  );
  expect([...scratchOf("sums"), ...scratchOf("sums.retry1")].filter((name) => name.includes("-"))).toEqual([]);
  const runs = JSON.parse((await user.flintwork("ls", "--json")).stdout);
  expect(runs.map(({ program }) => program)).toEqual(["main.ts", "main.ts"]);
});

test("--redo has mended code do everything", async () => {
  const { user, options } = failingProject();
  await user.flintwork("run", "main.ts", ...options);
  user.write("main.ts", program(BODY.replace("n === 3", "n === 4").replace("[n % 2, n]", "[n % 2, 10 * n]"), FS));
  expect(await user.flintwork("retry", "sums", "main.ts", "--redo")).toMatchObject({ status: 0, stdout: "60\n" });
});

test("once a newer run has published, an old one's retry is refused and no longer offered", async () => {
  const body = `return sc.textFile("inbox").map((line) => (existsSync("down") ? line.fail() : line))
    .saveAsTextFile("mart", { overwrite: true });`;
  const user = project({ "main.ts": program(body, FS), down: "", "inbox/1.txt": "a\n" });
  await user.flintwork("run", "main.ts", "--id", "night");
  rmSync(user.path("down"));
  user.write("inbox/1.txt", "b\n");
  await user.flintwork("run", "main.ts", "--id", "morning");

  const { stdout } = await user.flintwork("status", "night");
  expect(stdout).toContain("Run morning has since saved to");
  expect(stdout).not.toContain("flintwork retry");
  const retry = await user.flintwork("retry", "night");
  expect([retry.status, retry.stderr]).toEqual([2, expect.stringContaining("Run morning has since saved to")]);
  expect(user.read("mart/part-00000")).toBe("b\n");
});

test("two retries at once are one run, and a retry goes on from the latest failure", async () => {
  const { user } = failingProject();
  const client = new FlintworkClient({ master: "local[1]", home: user.path(".flintwork") });
  await expect(client.run(user.path("main.ts"), { id: "sums", args: { folder: user.folder } })).rejects.toThrow("down");
  await expect(client.retry("sums")).rejects.toThrow(/Run sums.retry1 failed/);
  rmSync(user.path("down"));
  expect(await Promise.all([client.retry("sums"), client.retry("sums.retry1")])).toEqual([6, 6]);
  expect(user.read("calls")).toBe("0123");
  expect((await client.list()).map(({ id }) => id)).toEqual(["sums.retry2", "sums.retry1", "sums"]);
  expect((await client.status("sums.retry2")).retry).toMatchObject({
    of: "sums.retry1",
    kept: [{ tasks: { kept: 3 } }],
  });
  await expect(client.retry("sums.retry2")).rejects.toThrow("has succeeded, so there is nothing to retry");
});

test("a later local run removes the scratch data whose time is up", async () => {
  const { user, scratchOf } = failingProject();
  const client = new FlintworkClient({ master: LOCAL, home: user.path(".flintwork") });
  const options = { args: { folder: user.folder }, conf: { "run.keepForRetry": "1ms" } };
  await expect(client.run(user.path("main.ts"), { ...options, id: "sums" })).rejects.toThrow("down");
  rmSync(user.path("down"));
  await new Promise((resolve) => setTimeout(resolve, 1000));
  await client.run(user.path("main.ts"), options);
  expect(scratchOf("sums")).toEqual([]);
  expect(await client.retry("sums")).toBe(6);
});

test("old and new tasks see the same run id, clock and random numbers", async () => {
  const body = `
    const began = Date.now();
    await sc.once("wait", () => 0);
    const stamp = [sc.runId, began, Date.now(), Math.random()].join();
    return sc.range(0, 2, 1, 2).map((n) => (n === 1 && existsSync(args.down) ? n.fail() : stamp)).collect();`;
  const user = project({ "main.ts": program(body, FS), down: "" });
  const client = new FlintworkClient({ master: "local[1]", home: user.path(".flintwork") });
  await expect(client.run(user.path("main.ts"), { id: "first", args: { down: user.path("down") } })).rejects.toThrow();
  rmSync(user.path("down"));
  const stamps = await client.retry("first");
  expect(stamps).toEqual([expect.stringMatching(/^first,/), stamps[0]]);
  expect((await client.status("first.retry1")).retry.kept.at(-1).tasks).toEqual({ kept: 1, total: 2 });
});
