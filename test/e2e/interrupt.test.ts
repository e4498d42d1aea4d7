import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { CLUSTER, LOCAL, PATIENTLY, program, project } from "./harness.ts";

/** Partition 0 is written, and then partition 1 spins. */
const SPINS_WHILE_SAVING = program(
  `await sc.range(0, 2, 1, 2).map((n) => {
    if (n === 1) { writeFileSync(args.folder + "/spinning", String(process.pid)); for (;;) {} }
    return n;
  }).saveAsTextFile("out");`,
  `import { writeFileSync } from "node:fs";`,
);

/** Live processes, as `[pid, parent]`. */
function processes() {
  const lines = execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat="], { encoding: "utf8" }).trim().split("\n");
  return lines.filter((line) => !line.includes("Z")).map((line) => line.trim().split(/\s+/, 2).map(Number));
}

function familyOf(pid: number) {
  const [family, all] = [[pid], processes()];
  for (const member of family) family.push(...all.filter(([, parent]) => parent === member).map(([child]) => child));
  return family;
}

test.each([LOCAL, CLUSTER])("Ctrl-C on %s cancels the run, and leaves no process and no output", async (master) => {
  const user = project({ "main.ts": SPINS_WHILE_SAVING });
  const options = ["--master", master, "--arg", `folder=${user.folder}`, "--conf", "run.keepForRetry=0"];
  const run = user.start("run", "main.ts", ...options);
  await user.appears("spinning");
  // The file exists a moment before the pid is in it.
  await expect.poll(() => user.read("spinning"), PATIENTLY).not.toBe("");
  const written = () =>
    readdirSync(user.folder).filter((name) => ![".flintwork", "main.ts", "spinning"].includes(name));
  await expect.poll(written, PATIENTLY).toEqual([expect.stringMatching(/^_temporary/)]);
  const family = familyOf(run.child.pid);
  expect(family).toContain(Number(user.read("spinning")));

  run.signalGroup("SIGINT");
  const { status, stderr } = await run.ended;
  expect(stderr).toMatch(/was cancelled/);
  expect(status).toBe(1);
  await expect.poll(() => processes().filter(([pid]) => family.includes(pid)), { timeout: 10_000 }).toEqual([]);
  expect(written()).toEqual([]);
  expect(await user.json("ls")).toMatchObject([{ status: "cancelled" }]);
});

/** The third step outlasts the test. */
const THIRTY_STEPS = program(
  `for (let step = 1; step <= 30; step++) await sc.once("step", async () => {
    writeFileSync(args.folder + "/step-" + step, "");
    if (step === 3) await new Promise((wake) => setTimeout(wake, 60_000));
  });`,
  `import { writeFileSync } from "node:fs";`,
);

test.each(["Ctrl-C", "flintwork cancel"])("%s during sc.once ends the run, and no later step starts", async (way) => {
  const user = project({ "main.ts": THIRTY_STEPS });
  const run = user.start("run", "main.ts", "--master", LOCAL, "--id", "loop", "--arg", `folder=${user.folder}`);
  await user.appears("step-3");
  if (way === "Ctrl-C") run.signalGroup("SIGINT");
  else await user.start("cancel", "loop").ended;
  expect((await run.ended).stderr).toMatch(/was cancelled/);
  expect(readdirSync(user.folder).filter((name) => name.startsWith("step-"))).toHaveLength(3);
});
