import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { noUsage } from "../../../lib/core/protocol/usage.ts";
import { DEFAULT_PRICES } from "../../../lib/tools/history/cost.ts";
import { startUi, type UiOptions } from "../../../lib/tools/ui/server.ts";
import { START, Story, thrown, troubledRun } from "../history/story.ts";
import { StorySource } from "./story-source.ts";

async function serve(story = troubledRun(), options?: UiOptions) {
  const source = new StorySource([story]);
  const { url, close } = await startUi(source, options);
  onTestFinished(close);
  // Unlike fetch, this can send the Host and Origin that a browser would.
  const authorization = `Bearer ${new URL(url).searchParams.get("token")}`;
  async function send(path: string, method = "GET", more = {}) {
    const headers = { authorization, ...more };
    const [response] = await once(request(url, { path, method, headers }).end(), "response");
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  }
  const get = async (path: string) => JSON.parse((await send(`/api/runs${path}`)).body);
  return { source, url, send, get };
}

describe("another web site", () => {
  test("cannot read runs by pointing its own name at this machine", async () => {
    const { send } = await serve();
    for (const host of ["site.example", "127.0.0.1.site.example", "localhost.site.example:80", "notlocalhost"]) {
      for (const path of ["/", "/api/runs", "/api/runs/run-1", "/api/runs/run-1/logs"]) {
        expect(await send(path, "GET", { host })).toMatchObject({
          status: 403,
          body: expect.not.stringContaining("run-1"),
        });
      }
    }
  });

  test("cannot read runs from its own page, or load the UI as a script or a frame", async () => {
    const { send } = await serve();
    expect((await send("/api/runs", "GET", { origin: "https://site.example" })).status).toBe(403);
    const { headers } = await send("/api/runs");
    expect(headers["access-control-allow-origin"]).toBeUndefined();
    expect(headers["cross-origin-resource-policy"]).toBe("same-origin");
    expect(headers["x-content-type-options"]).toBe("nosniff");
    expect(headers["content-security-policy"]).toContain("frame-ancestors 'none'");
  });

  test("cannot cancel a run, which the UI's own page can", async () => {
    const { send, source, url } = await serve();
    const path = "/api/runs/run-1/cancel";
    for (const origin of ["https://site.example", "null", "http://127.0.0.1:1", "http://localhost"]) {
      expect((await send(path, "POST", { origin })).status).toBe(403);
    }
    expect((await send(path, "POST", { host: "site.example", origin: "http://site.example" })).status).toBe(403);
    expect((await send(path, "POST")).status).toBe(403);
    expect((await send(path, "GET")).status).toBe(405);
    expect(source.cancelled).toEqual([]);

    expect((await send(path, "POST", { origin: new URL(url).origin })).status).toBe(200);
    expect(source.cancelled).toEqual(["run-1"]);
  });
});

test("the server gives no data, and cancels nothing, without the token in its address", async () => {
  const { send, source, url } = await serve();
  const { origin, searchParams } = new URL(url);
  const another = new URL((await serve()).url).searchParams.get("token");
  const cancel = "/api/runs/run-1/cancel";
  for (const headers of [{ authorization: "" }, { authorization: "Bearer" }, { authorization: `Bearer ${another}` }]) {
    for (const path of [
      "runs",
      "bookmarks",
      "runs/run-1",
      "runs/run-1/logs",
      "runs/run-1/outcome",
      "runs/run-1/stage?id=0",
    ]) {
      expect(await send(`/api/${path}`, "GET", headers)).toMatchObject({
        status: 403,
        body: expect.stringContaining("token"),
      });
    }
    expect((await send(cancel, "POST", { ...headers, origin })).status).toBe(403);
  }
  expect(source.cancelled).toEqual([]);

  const authorization = `Bearer ${searchParams.get("token")}`;
  expect((await send("/api/runs", "GET", { authorization })).body).toContain("run-1");
  await send(cancel, "POST", { authorization, origin });
  expect(source.cancelled).toEqual(["run-1"]);
});

test("it listens on loopback, and answers through a tunnel from another port", async () => {
  const { send, url } = await serve();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}$/);
  expect((await send("/api/runs", "GET", { host: "localhost:8080" })).status).toBe(200);
});

test("a port that is taken is a usage error", async () => {
  const port = Number(new URL((await serve()).url).port);
  await expect(serve(undefined, { port })).rejects.toThrow(`Port ${port} is in use`);
});

test("it serves all that the page links to, and no other file", async () => {
  const { send } = await serve();
  const links = [...(await send("/")).body.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, link]) => link);
  expect(links).toHaveLength(3);
  for (const link of links) expect((await send(`/${link}`)).status).toBe(200);
  for (const path of ["/../package.json", "/%2e%2e/cli.mjs", "/api"]) expect((await send(path)).status).toBe(404);
});

test("a wrong address or an unreadable master gets a message, and the server lives on", async () => {
  const { send, get, source } = await serve();
  expect(await get("/nope")).toEqual({ message: "There is no run nope on local." });
  expect((await send("/api/runs/..%2Fother")).status).toBe(400);
  expect((await send("/api/runs/run-1/stage?id=9")).status).toBe(404);
  source.history = () => ({ read: () => Promise.reject(new Error("The table is gone")) });
  source.stories.push(new Story({}, "run-2"));
  expect(await get("/run-2")).toEqual({ message: "The table is gone" });
  expect((await get("")).runs).toHaveLength(2);
});

test("a report has the run's stages, failures and cost at the prices given", async () => {
  const story = troubledRun().driver({ type: "UsageRecorded", usage: { ...noUsage(), executorGbSeconds: 3 } });
  const { get } = await serve(story, { prices: { ...DEFAULT_PRICES, lambdaGbSecond: 2 }, estimate: false });
  const report = await get("/run-1");
  expect(report).toMatchObject({ status: "failed", until: story.now, estimate: false, cost: { dollars: 6 } });
  expect(report.stages[3].failures).toMatchObject([
    { count: 1, error: { stack: expect.stringContaining("main.ts:4") } },
  ]);
  const { spreads, locality } = await get("/run-1/stage?id=0");
  expect(spreads[1]).toEqual({ label: "Rows read", unit: "count", quartiles: [10, 10, 10, 10, 10] });
  expect(locality).toEqual({ NO_PREF: 3 });
});

test("a page is sent only the tasks that changed, unless its cursor is from another server", async () => {
  const story = new Story().job({ 0: 3 }).submit(0).task(0, 0);
  const running = story.start(0, 1);
  const { get } = await serve(story);
  const { cursor } = await get("/run-1");
  story.finish(running).assign(0, 2);
  const changed = [
    { id: 1, status: "succeeded" },
    { id: 2, status: "queued" },
  ];
  expect(await get(`/run-1?since=${cursor}`)).toMatchObject({ whole: false, tasks: changed });
  const other = await serve(story);
  expect(await other.get(`/run-1?since=${cursor}`)).toMatchObject({ whole: true, tasks: [{ id: 0 }, ...changed] });
});

test("pages that ask at once do not count an event twice", async () => {
  const { get } = await serve();
  const reports = await Promise.all([get("/run-1"), get("/run-1"), get("/run-1")]);
  expect(reports.map(({ counts }) => counts.succeeded)).toEqual([6, 6, 6]);
});

test("an interrupted run stops its clock at its last event, and has no running task", async () => {
  const story = new Story().job({ 0: 2 }).submit(0).task(0, 0);
  story.start(0, 1);
  const { get, source } = await serve(story);
  const { status, cursor } = await get("/run-1");
  expect(status).toBe("running");
  source.interrupted.add("run-1");
  expect(await get(`/run-1?since=${cursor}`)).toMatchObject({
    status: "interrupted",
    until: story.now,
    resumeCommand: "flintwork run main --id run-1",
    tasks: [{ status: "succeeded" }, { status: "interrupted" }],
  });
});

test("kinds of failure past the twentieth are counted, the fatal one is never among them, and none has colour codes", async () => {
  const story = new Story().job({ 0: 25 }).submit(0);
  for (let line = 0; line < 25; line++) story.task(0, line, { reason: thrown("\x1b[31mbad\x1b[0m", line) });
  const report = await (await serve(story.abort(0, "bad"))).get("/run-1");
  expect(report).toMatchObject({ fatalTask: { partition: 24 }, stages: [{ failuresLeftOut: 5 }] });
  expect(report.stages[0].failures[0]).toMatchObject({ isFatal: true, example: { partition: 24 } });
  expect(JSON.stringify(report)).not.toContain("[31m");
});

test("an ended run has its result, or its retry", async () => {
  const { get, source } = await serve();
  expect(await get("/run-1/outcome")).toMatchObject({ canRetry: true, isFinal: false });
  source.stories.push(new Story({}, "run-1.retry1").end("failed"));
  expect(await get("/run-1/outcome")).toMatchObject({
    retriedAs: { id: "run-1.retry1", status: "failed" },
    canRetry: false,
    isFinal: false,
  });
  source.stories.push(new Story({}, "run-1.retry2").end());
  expect(await get("/run-1/outcome")).toMatchObject({
    retriedAs: { id: "run-1.retry2", status: "succeeded" },
    isFinal: true,
  });
  expect(await get("/run-1.retry2/outcome")).toMatchObject({ result: "What run-1.retry2 returned", isFinal: true });
});

test("a retry is no longer offered once a newer run has saved where it would overwrite", async () => {
  const { get, source } = await serve(new Story().driver({ type: "OverwriteBegan", folder: "/mart/" }).end("failed"));
  const save = (id, more) => {
    const transfer = {
      type: "save",
      path: "/mart",
      mode: "overwrite",
      rows: 1,
      files: 1,
      bytes: 1,
      folders: 0,
      ...more,
    };
    source.stories.push(new Story({}, id, START + 1000).driver({ type: "Transferred", transfer }).end());
  };
  save("elsewhere", { path: "/mart-2" });
  save("dry", { isDryRun: true });
  expect((await get("/run-1/outcome")).canRetry).toBe(true);
  save("morning");
  const { noRetry, canRetry } = await get("/run-1/outcome");
  expect([canRetry, ...noRetry.slice(1, 3)]).toEqual([
    false,
    { runId: "morning" },
    expect.stringContaining("saved to /mart"),
  ]);
});

test("the page goes on asking about a lost batch until it knows the run that took it", async () => {
  const batch = { type: "batch", bookmark: "in", files: 1, bytes: 1 };
  const save = { type: "save", id: "s", path: "/out", mode: "append", rows: 4, files: 1, bytes: 1, folders: 0 };
  const story = new Story();
  for (const transfer of [{ ...batch, token: "t" }, save]) story.driver({ type: "Transferred", transfer });
  const { get, source } = await serve(story.end("failed"));
  source.bookmarks.isLost = async () => true;
  const taker = new Story({}, "next", START + 1000);
  source.stories.push(taker);
  expect(await get("/run-1/outcome")).toMatchObject({ canRetry: false, isFinal: false });
  taker.driver({ type: "Transferred", transfer: { type: "take back", saves: ["s"], paths: ["/out/"] } });
  const { files, isFinal } = await get("/run-1/outcome");
  expect([files[1][1], isFinal]).toEqual([{ runId: "next" }, false]);
  taker.driver({ type: "Transferred", transfer: { ...batch, takenFrom: "run-1" } });
  const outcome = await get("/run-1/outcome");
  expect([outcome.noRetry[1], outcome.isFinal]).toEqual([{ runId: "next" }, true]);
});

test.each(["running", "killed", "failed"])("an attempt that is %s counts in its stage's figures", async (status) => {
  const story = new Story({}, "run-1", Date.now() - 23_000).job({ 0: 3 }).submit(0);
  for (const partition of [0, 1]) story.task(0, partition, { metrics: { recordsRead: 10 } });
  const taskId = story.start(0, 2);
  const { get } = await serve(story);
  const { cursor } = await get("/run-1");
  const heartbeats = [{ executorId: "a", beat: 1, rssMb: 80, running: [{ taskId, recordsRead: 54_000 }] }];
  story.scheduler({ type: "HeartbeatsSeen", heartbeats }).wait(22_000);
  if (status === "killed") story.finish(taskId, { reason: { type: "TaskKilled", why: "its run has ended" } });
  if (status === "failed")
    story.finish(taskId, { reason: thrown("bad"), metrics: { recordsRead: 54_000, bytesWritten: 9 } });
  if (status !== "running") story.end("cancelled");

  const { tasks, stages, executors, advice } = await get(`/run-1?since=${cursor}`);
  expect(tasks).toMatchObject([{ status, rows: 54_000 }]);
  expect(stages[0].metrics).toMatchObject({ recordsRead: 54_020, bytesWritten: 0 });
  expect(Math.min(stages[0].durations[4], executors[0].taskMs)).toBeGreaterThanOrEqual(22_000);
  expect(advice).toMatchObject([{ topic: "skew", taskId }]);
  const { spreads } = await get("/run-1/stage?id=0");
  expect(spreads[1]).toMatchObject({ label: "Rows read", quartiles: [10, 10, 10, 10, 54_000] });
});

test("a search of the logs finds a line by the tag that is shown beside it", async () => {
  const { get, source } = await serve(
    new Story().driver({ type: "ProgramLogged", lines: [{ at: 1, level: "info", text: "hi" }] }),
  );
  for (const partition of [4, 5]) {
    const task = { taskId: partition, stageId: 2, stageAttempt: 0, partition, attempt: 0, executorId: "a" };
    source.taskLines.push({ at: 2, level: "info", text: `row ${partition}`, task });
  }
  const find = async (text) =>
    (await get(`/run-1/logs?text=${encodeURIComponent(text)}`)).lines.map((line) => line.text);
  for (const text of ["Stage 2 partition 5", "[stage 2 partition 5]", "partition 5 row"])
    expect(await find(text)).toEqual(["row 5"]);
  expect(await find("program")).toEqual(["hi"]);
});

test("a new run under a deleted run's id is read afresh", async () => {
  const { get, source } = await serve();
  expect((await get("/run-1")).status).toBe("failed");
  const again = new Story();
  Object.assign(again.view.spec ?? {}, { submittedAt: START + 1 });
  source.stories = [again];
  expect(await get("/run-1")).toMatchObject({ status: "running", jobs: [] });
});

test("logs are merged by time, filtered by origin and by plain text, and bounded", async () => {
  const story = new Story().driver({ type: "ProgramLogged", lines: [{ at: 2, level: "info", text: "Total (a.*)" }] });
  const { get, source } = await serve(story);
  const print = (at: number, taskId: number, text: string) => {
    const task = { taskId, stageId: taskId % 2, stageAttempt: 0, partition: 0, attempt: 0, executorId: "a" };
    source.taskLines.push({ at, level: "info", text, task });
  };
  const texts = async (query: string) => (await get(`/run-1/logs?${query}`)).lines.map((line) => line.text);
  print(3, 1, "\x1b[32mla\x1b[0mte");
  print(1, 2, "early");
  expect(await texts("")).toEqual(["early", "Total (a.*)", "late"]);
  expect(await texts("from=driver")).toEqual(["Total (a.*)"]);
  expect(await texts("from=stage-1")).toEqual(["late"]);
  expect(await texts("from=task-2")).toEqual(["early"]);
  expect(await texts("text=late")).toEqual(["late"]);
  expect(await texts("text=A.*")).toEqual(["Total (a.*)"]);

  for (let line = 0; line < 3000; line++) print(10 + line, 1, `line ${line}`);
  const { lines, matching } = await get("/run-1/logs");
  expect([lines.length, lines.at(-1).text, matching]).toEqual([2000, "line 2999", 3003]);
  expect(await texts("start=2&count=2")).toEqual(["late", "line 0"]);
  expect(await texts("start=0&count=9999")).toHaveLength(2000);
});
