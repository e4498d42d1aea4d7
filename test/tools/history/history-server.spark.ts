// Gives event logs to a real Spark History Server, and reads back what it made of them.
import { beforeAll, describe, expect, test, vi } from "vitest";
import { eventLog } from "../../../lib/tools/history/event-log.ts";
import { installSpark, sparkHome } from "../../bench/engines.ts";
import { type Command, PATIENTLY, program, project } from "../../e2e/harness.ts";
import { Story, troubledRun } from "./story.ts";

const here = project({
  "main.ts": program(`
    const counts = sc.range(0, 1000, 1, 4).map((n) => {
      if (n === 0 && sc.taskContext().attemptNumber === 0) throw new RangeError("not yet");
      return [n % 10, 1];
    }).reduceByKey((a, b) => a + b, 3);
    await counts.count();
    await counts.collect();
    await sc.range(0, 1, 1, 1).foreach(() => { throw new TypeError("never"); }).catch(() => {});`),
});

let server: Command;
let url: string;

async function api(path: string) {
  const response = await fetch(`${url}/api/v1/applications${path}`);
  expect(response.status, await response.clone().text()).toBe(200);
  return response.json();
}

async function jobsOf(id: string) {
  return (await api(`/${id}/jobs`)).reverse();
}

/** Stage attempts as `{ "stage.attempt": [status, succeeded, failed, killed] }`. */
async function stagesOf(id: string) {
  const entries = (await api(`/${id}/stages`)).map((stage) => [
    `${stage.stageId}.${stage.attemptId}`,
    [stage.status, stage.numCompleteTasks, stage.numFailedTasks, stage.numKilledTasks],
  ]);
  return Object.fromEntries(entries);
}

beforeAll(async () => {
  installSpark();
  await here.json("run", "main.ts", "--id", "real", "--master", "local[2,2]");
  here.write("logs/real", (await here.flintwork("event-log", "real")).stdout);

  const live = new Story({}, "live").job({ 0: 2 }).submit(0).task(0, 0);
  live.start(0, 1);
  const cancelled = new Story({}, "cancelled").job({ 0: 2, 1: 1 }).submit(0).task(0, 0).end("cancelled");
  for (const [file, story] of Object.entries({ "run-1": troubledRun(), "live.inprogress": live, cancelled })) {
    here.write(`logs/${file}`, [...eventLog(story.view), ""].join("\n"));
  }

  here.write("spark.conf", `spark.history.ui.port=0\nspark.history.fs.logDirectory=${here.path("logs")}\n`);
  const args = ["org.apache.spark.deploy.history.HistoryServer", "--properties-file", "spark.conf"];
  const env = { SPARK_HOME: sparkHome(), SPARK_LOCAL_IP: "127.0.0.1" };
  server = here.spawn(`${env.SPARK_HOME}/bin/spark-class`, args, env);
  const listening = /Bound HistoryServer to 127\.0\.0\.1, and started at \S+:(\d+)/;
  await vi.waitFor(() => expect(server.stderr).toMatch(listening), PATIENTLY);
  url = `http://127.0.0.1:${listening.exec(server.stderr)?.[1]}`;
  await vi.waitFor(async () => expect(await api("")).toHaveLength(4), PATIENTLY);
});

describe("a run of `flintwork run`, printed by `flintwork event-log`", () => {
  test("is listed as complete, and its jobs are named by the user's lines", async () => {
    expect(await api("/real")).toMatchObject({
      name: expect.stringContaining("main"),
      attempts: [{ completed: true }],
    });
    expect(await jobsOf("real")).toMatchObject([
      { name: "count at main.ts:7", status: "SUCCEEDED", numCompletedTasks: 7, numFailedTasks: 1 },
      { name: "collect at main.ts:8", status: "SUCCEEDED", numCompletedTasks: 3, numSkippedStages: 1 },
      { name: "foreach at main.ts:9", status: "FAILED", numFailedTasks: 2 },
    ]);
  });

  test("has its stages, with the rows that they shuffled", async () => {
    expect(await stagesOf("real")).toEqual({
      "0.0": ["COMPLETE", 4, 1, 0],
      "1.0": ["COMPLETE", 3, 0, 0],
      "2.0": ["SKIPPED", 0, 0, 0],
      "3.0": ["COMPLETE", 3, 0, 0],
      "4.0": ["FAILED", 0, 2, 0],
    });
    expect(await api("/real/stages/0/0")).toMatchObject({ shuffleWriteRecords: 40 });
    expect(await api("/real/stages/1/0")).toMatchObject({ shuffleReadRecords: 40 });
  });

  test("has each attempt of a task, with its error", async () => {
    const tasks = await api("/real/stages/0/0/taskList");
    expect(tasks.filter((task) => task.index === 0)).toMatchObject([
      { attempt: 0, status: "FAILED", errorMessage: expect.stringMatching(/RangeError: not yet\n.*main\.ts:4/) },
      { attempt: 1, status: "SUCCESS" },
    ]);
  });
});

test("a written history with a lost executor, a speculative copy and a fetch failure is shown as it happened", async () => {
  expect(await stagesOf("run-1")).toEqual({
    "0.0": ["COMPLETE", 3, 3, 1],
    "1.0": ["FAILED", 1, 1, 0],
    "0.1": ["COMPLETE", 1, 0, 0],
    "1.1": ["COMPLETE", 1, 0, 0],
    "2.0": ["SKIPPED", 0, 0, 0],
    "3.0": ["FAILED", 0, 1, 0],
  });
  const tasks = await api("/run-1/stages/0/0/taskList");
  expect(tasks.filter((task) => task.speculative)).toMatchObject([{ executorId: "c", status: "SUCCESS" }]);
  const lost = (await api("/run-1/allexecutors")).find(({ id }) => id === "b");
  expect(lost).toMatchObject({ isActive: false, removeReason: "The executor reached its time limit" });
});

test("a live run is incomplete, and a cancelled one's job and stage have failed", async () => {
  expect((await api("/live")).attempts).toMatchObject([{ completed: false }]);
  expect(await jobsOf("live")).toMatchObject([{ status: "RUNNING", numCompletedTasks: 1, numActiveTasks: 1 }]);
  expect(await jobsOf("cancelled")).toMatchObject([{ status: "FAILED" }]);
  expect((await stagesOf("cancelled"))["0.0"]).toEqual(["FAILED", 1, 0, 0]);
});

test("Spark renders its pages for each run, and reports no error", async () => {
  const pages = ["jobs/", "jobs/job/?id=0", "stages/", "stages/stage/?id=0&attempt=0", "executors/", "environment/"];
  for (const id of ["real", "run-1", "live", "cancelled"]) {
    for (const page of pages) expect((await fetch(`${url}/history/${id}/${page}`)).status, page).toBe(200);
  }
  expect(await (await fetch(`${url}/history/real/stages/`)).text()).toContain("reduceByKey at main.ts:6");
  expect(server.stderr).not.toMatch(/ERROR|Exception/);
});
