import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { FlintworkClient } from "../../../lib/tools/client/index.ts";
import { gate, homeWith } from "../../data/tables/home.ts";
import { PATIENTLY, program, project } from "../../e2e/harness.ts";

const FS = 'import { existsSync, readFileSync } from "node:fs";';

/** A project whose reports are read in this process, which is quicker than starting a command. */
function watched(files: Record<string, string>) {
  const user = project(files);
  const client = new FlintworkClient({ home: user.path(".flintwork") });
  const status = async (id: string) => (await user.flintwork("status", id)).stdout;
  return { user, client, status };
}

test("a run that has been retried as its advice says names that retry, and offers no other", async () => {
  const user = project({
    "main.ts": program(`await sc.parallelize([1], 1).foreach(() => {
      if (sc.taskContext().attemptNumber === 0) throw new Error("HTTP 429");
    });`),
  });
  await user.flintwork("run", "main.ts", "--id", "r");
  const before = (await user.flintwork("status", "r")).stdout;
  expect(before).toContain("flintwork retry r");
  const [advised = ""] = /--conf [\w.]+=\d+/.exec(before) ?? [];
  await user.flintwork("retry", "r", ...advised.split(" "));

  const after = (await user.flintwork("status", "r")).stdout;
  expect(after).toMatch(/^Retried as +r\.retry1 \(succeeded\)$/m);
  expect(after).not.toContain("flintwork retry");
  expect((await user.flintwork("ls")).stdout).toMatch(/^r +main.ts +failed, retry succeeded /m);
});

test("a hot key is still pointed out, with its rows, once its run has been cancelled", async () => {
  const { user, client, status } = watched({
    "main.ts": program(`
      const pairs = sc.range(0, 60_000, 1, 2).map((n) => [n % 10 < 9 ? 0 : n, n]).persist("DISK_ONLY");
      await pairs.groupByKey(5).foreach(([, values]) => {
        while (values.length > 1000);
      });`),
  });
  const run = user.start("run", "main.ts", "--id", "hot");
  await expect
    .poll(() => client.status("hot"), { ...PATIENTLY, interval: 300 })
    .toMatchObject({
      stages: [{}, { tasks: { done: 4 } }],
      advice: expect.arrayContaining([
        expect.objectContaining({ finding: expect.stringMatching(/has run for .* It read/) }),
      ]),
    });
  await client.cancel("hot");
  await run.ended;

  const text = await status("hot");
  expect(text).toMatch(/was stopped after .* It read at least [45]\d,\d{3} rows.*\n.*use reduceByKey/);
  expect(text).toMatch(/^ +1 +cancelled +4\/5 .* (4[89]|5\d|60)\d{3} /m);
  expect(text).not.toContain("spill");
});

test("a run whose batch was taken over names the run that did it, and offers no retry", async () => {
  const { user, client, status } = watched({
    "main.ts": program(`
      await sc.textFile("in", { bookmark: "inbox" }).saveAsTextFile("out", { append: true });
      if (args.fail) throw new Error("too late");`),
    "in/a": "1\n2\n3\n4\n",
  });
  await user.flintwork("run", "main.ts", "--id", "first", "--arg", "fail=1");
  expect(await client.status("first")).toMatchObject({ canRetry: true, noRetry: undefined });
  await user.flintwork("run", "main.ts", "--id", "second");

  const text = await status("first");
  expect(text).toContain(
    "from the bookmark inbox. Run second later took over this batch\nRun second removed the 4 rows that",
  );
  expect(text).toMatch(/cannot be retried. Run second took over its batch of the bookmark inbox. Start a new run.\n$/);
  expect(text).not.toMatch(/Appended|flintwork retry/);
  await expect(client.retry("first")).rejects.toThrow("Run first cannot be retried. Run second took over");
  expect((await client.list()).map(({ id }) => id)).toEqual(["second", "first"]);

  // A reset leaves the rows where they are.
  user.write("in/b", "5\n");
  await user.flintwork("run", "main.ts", "--id", "third", "--arg", "fail=1");
  await user.flintwork("bookmarks", "reset", "inbox");
  const { noRetry, transfers } = await client.status("third");
  expect([noRetry, transfers.at(-1).undoneBy]).toEqual([expect.stringContaining("bookmark was reset"), undefined]);
});

test("a retry tells what it reused from what it did, keeps the warnings, and runs on the same master", async () => {
  const { user, client, status } = watched({
    "main.ts": program(
      `
      const read = (path) => sc.jsonl(path, { onInvalid: "skip", onCorruptFile: "skip", minPartitions: 4 });
      await read("a").repartition(2).saveAsJsonl("out", { append: true });
      await sc.union([read("b"), sc.parallelize([0], 1)]).foreach((row) => row === 0 && readFileSync("up"));`,
      FS,
    ),
    "a/1.jsonl": '{"n":1}\nnot json\n',
    "a/2.jsonl.gz": "no gzip",
    "b/1.jsonl": '{"n":2}\nnot json\nnor this\n',
  });
  await user.flintwork("run", "main.ts", "--id", "r", "--master", "local[1]");
  const before = await client.status("r");
  expect(before.warnings).toEqual(
    expect.arrayContaining([
      "Stage 0 skipped 1 invalid record",
      "Stage 0 skipped 1 corrupt file",
      "Stage 2 skipped 2 invalid records",
    ]),
  );
  await expect(client.retry("r")).rejects.toThrow("ENOENT");
  user.write("up");
  const { stderr } = await user.flintwork("retry", "r");

  const after = await client.status("r.retry2");
  expect(after).toMatchObject({ status: "succeeded", master: "local[1]", warnings: before.warnings });
  for (const warning of before.warnings) expect(stderr).toContain(`Warning: ${warning}`);
  expect(after.stages.map(({ status }) => status)).toEqual(["reused", "reused", "succeeded"]);
  const text = await status("r.retry2");
  expect(text).toMatch(/^Done before this retry: appended 1 row to /m);
  expect(text).toMatch(/^ +0 +reused +0 1 +saveAsJsonl.*\n +1 +succeeded/m);
  expect(text).toMatch(/^ +2 +succeeded +(\d)\/\1 \(\d reused\)/m);
  expect((await client.status("r")).retriedAs).toEqual({ id: "r.retry2", status: "succeeded" });
});

test("a run says which sc.once, or whose bookmark, it waits for", async () => {
  const { user, client, status } = watched({
    "main.ts": program(
      `
      await sc.textFile("in", { bookmark: "inbox" }).collect();
      await sc.once("approval", async () => {
        while (existsSync("shut")) await new Promise((resolve) => setTimeout(resolve, 50));
      });`,
      FS,
    ),
    "in/a": "1\n",
    shut: "",
  });
  const waitsOf = (id: string) =>
    expect.poll(async () => (await client.status(id)).waits, { ...PATIENTLY, interval: 200 });
  const holder = user.start("run", "main.ts", "--id", "holder");
  await waitsOf("holder").toEqual(['Waiting for sc.once("approval") at main.ts:4 to return.']);
  user.start("run", "main.ts", "--id", "next");
  await waitsOf("next").toEqual(["Waiting for run holder to finish with the bookmark inbox."]);
  await client.cancel("next");
  expect(await status("next")).toContain(
    "When it stopped, it was waiting for another run to finish with the bookmark inbox.",
  );
  await holder.says('Waiting for sc.once("approval")');
  rmSync(user.path("shut"));
  await holder.ended;
  await waitsOf("holder").toEqual([]);
});

test("a save and a reader both say which folder they wait for", async () => {
  const home = homeWith("a", "b");
  const save = (sc) => sc.textFile("in", { minPartitions: 2 }).saveAsTextFile("out", { append: true });
  const [midway, resumed] = [gate(), gate()];
  home.atMove(2, () => midway.open() ?? resumed.opened);
  const first = home.run(save, "first");
  await midway.opened;
  const others = [home.run(save, "saver"), home.run((sc) => sc.textFile("out").count(), "reader")];
  const client = new FlintworkClient({ home: home.home });
  for (const id of ["saver", "reader"]) {
    await expect
      .poll(async () => (await client.status(id)).waits, PATIENTLY)
      .toEqual([`Waiting for another run to finish with ${home.path("out")}.`]);
  }
  resumed.open();
  await Promise.all([first, ...others]);
});

test("a query's stages have the run's numbers, and each commit has its rows and its snapshot", async () => {
  const { user, client, status } = watched({
    "main.ts": program(
      `
      const db = sqlContext(sc);
      const numbers = db.table(sc.range(0, 6, 1, 2).map((n) => ({ stage: n % 3 })), { stage: "int" });
      await db.iceberg("t").append(db.sql\`select stage, count(*) as n from \${numbers} group by stage\`);
      await sc.commit();
      await db.iceberg("t").delete(db.expr\`stage = 1\`);
      await sc.commit();
      return (await db.iceberg("t").history()).map(({ version }) => version);`,
      'import { sqlContext } from "flintwork/sql";',
    ),
  });
  const snapshots = await user.json("run", "main.ts", "--id", "q");
  const text = await status("q");
  const commits = [...text.matchAll(/^(Appended 3 rows to|Changed) \S+t\b(.*), in snapshot (\d+)$/gm)];
  expect(commits.map((match) => match[3]).sort()).toEqual(snapshots.sort());
  expect(commits[1][2]).toMatch(/: 1 row deleted$/);

  const { stages, jobs } = await client.status("q");
  expect(stages[0]).toMatchObject({ status: "succeeded", sql: expect.stringContaining("GROUP BY") });
  expect(jobs.map(({ purpose }) => purpose !== undefined)).toEqual([true, false, false]);
  expect(text).toContain("Runs part of the query, to plan the rest");
  expect(stages.find(({ sql }) => sql?.includes("FROM stage_"))?.sql).toMatch(/FROM stage_0\b/);
});
