import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { DisableRuleCommand, EnableRuleCommand, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import { GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { RunSummary } from "../lib/core/protocol/runs.ts";
import { allows } from "../test/infra/allows.ts";
import { recordedAs } from "./call-recorder.ts";
import { cfnLint, flintwork } from "./commands.ts";
import { needsOf } from "./needs.ts";
import { type BusEvent, eventBridge, eventually, s3, TestStack } from "./test-stack.ts";

interface Attempt {
  readonly attemptNumber: number;
  readonly executorId: string;
  readonly machine: string;
}

const stack = new TestStack();
const runsOf = async (name: string) =>
  (await stack.json<RunSummary[]>(["ls"])).filter(({ program }) => program === name);
const endingOf = (id: string) => stack.event(({ detail }) => detail.runId === id);
const resultOf = async (wanted: (ending: BusEvent["detail"]) => boolean) => {
  const { detail } = await stack.event(({ source, detail }) => source === "flintwork" && wanted(detail));
  return stack.json<{ args: Record<string, string> }>(["result", String(detail.runId)]);
};
const untilLogged = (id: string, text: string) =>
  eventually(async () => {
    const { stdout, stderr } = await stack.cli(["logs", id]);
    expect(stdout + stderr).toContain(text);
  });

beforeAll(async () => {
  await stack.deploy();
  await eventBridge.send(new EnableRuleCommand({ Name: stack.outputs.ScheduleRule }));
});

afterAll(() => stack.close());

test("cfn-lint has no complaint about a stack with every kind of trigger", async () => {
  expect(await cfnLint(`cdk.out/test-app/${stack.name}.template.json`)).toBe("");
});

test("the page's server lists, follows and cancels a run, for whoever has its token", async () => {
  const env = { ...process.env, ...recordedAs("operator", stack.recorder?.endpoint) };
  const server = spawn(process.execPath, ["dist/cli.mjs", "ui", "--master", `aws://${stack.name}`], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void server.kill());
  const { origin, searchParams } = new URL(String((await once(server.stdout, "data"))[0]));
  const headers = { origin, authorization: `Bearer ${searchParams.get("token")}` };
  const ask = async (path: string, method = "GET") =>
    (await fetch(`${origin}/api/${path}`, { method, headers })).json();
  const listed = async () => (await ask("runs")).runs.find(({ id }) => id === "watched");
  expect(await listed()).toBeUndefined();

  await stack.json(["run", "slow", "--id", "watched", "--arg", "seconds=600", "--detach"]);
  await eventually(async () => expect(await listed()).toMatchObject({ status: "running", argsPreview: "seconds=600" }));
  await eventually(async () => expect((await ask("runs/watched")).tasks).toMatchObject([{ status: "running" }]));
  await eventually(async () => expect((await ask("runs/watched/logs")).lines[0].text).toContain("attempt 0 on"));
  expect(await ask("bookmarks")).toBeInstanceOf(Array);

  for (const [path, method] of [
    ["runs", "GET"],
    ["runs/watched/cancel", "POST"],
  ]) {
    expect((await fetch(`${origin}/api/${path}`, { method, headers: { origin } })).status).toBe(403);
  }
  const { status, cursor } = await ask("runs/watched");
  expect(status).toBe("running");
  await ask("runs/watched/cancel", "POST");
  expect(await ask(`runs/watched?since=${cursor}`)).toMatchObject({
    status: "cancelled",
    estimate: false,
    tasks: [{ status: "killed", why: "Killed because job 0 was cancelled" }],
  });
  expect(await listed()).toMatchObject({ status: "cancelled" });
});

describe("a state machine", () => {
  test("gets its run's result", async () => {
    await stack.upload("steps/there.txt", "a\nb\n");
    const { status, output } = await stack.execute({ args: { input: stack.address("steps/there.txt") } });
    expect(status).toBe("SUCCEEDED");
    const { runId, result } = JSON.parse(String(output));
    expect(result).toEqual({ count: 4, lines: 2, sum: 6 });
    expect((await endingOf(runId)).detail.args).toEqual({ input: stack.address("steps/there.txt") });
  });

  test("fails with its run's error, and that run can be retried", async () => {
    const { status, error, cause } = await stack.execute({ args: { input: stack.address("steps/late.txt") } });
    expect([status, error]).toEqual(["FAILED", "Flintwork.RunFailed"]);
    const { runId, message } = JSON.parse(String(cause));
    expect(message).toContain("No input file matches");

    expect((await stack.cli(["retry", runId])).stderr).toContain(`flintwork retry ${runId}.retry1 --master`);
    await stack.upload("steps/late.txt", "a\n");
    expect(await stack.json(["retry", runId, "waits-for"], "submitter")).toEqual({ count: 4, lines: 1, sum: 6 });
    const { retry, stages } = await stack.json(["status", `${runId}.retry2`]);
    expect(retry.kept).toMatchObject([{ name: "count" }]);
    expect(stages.filter(({ name, attempts }) => name.startsWith("repartition") && attempts > 0)).toEqual([]);
  });

  test("is not left waiting for a run that cannot start", async () => {
    expect(await stack.execute({ args: "text" })).toMatchObject({ status: "FAILED", error: "Flintwork.RunRejected" });
  });
});

describe("an upload", () => {
  const key = "in/a b+c.csv";
  const csv = "city,amount\nOslo,1\nLima,20\nOslo,300\n";
  const ending = (key: string, except?: string) =>
    stack.event(
      ({ detail }) =>
        detail.program === "totals" && detail.args?.input === stack.address(key) && detail.runId !== except,
    );

  test("starts a run with a shuffle, which ends with no client attached", async () => {
    await stack.upload(key, csv);
    const event = await ending(key);
    const runId = String(event.detail.runId);
    expect(event).toMatchObject({ source: "flintwork", "detail-type": "Run Succeeded" });
    expect(event.detail).toEqual({
      stack: stack.name,
      runId,
      program: "totals",
      status: "succeeded",
      args: { input: stack.address(key), output: stack.address("in/totals") },
    });

    const [Bucket, Prefix] = [stack.outputs.DataBucket, `in/totals/${runId}/`];
    const { Contents = [] } = await s3.send(new ListObjectsV2Command({ Bucket, Prefix }));
    const texts = await Promise.all(
      Contents.map(async ({ Key }) => (await s3.send(new GetObjectCommand({ Bucket, Key }))).Body?.transformToString()),
    );
    const rows = texts.flatMap((text = "") => text.trim().split(/\r?\n/).slice(1));
    expect(rows.sort()).toEqual(["Lima,20", "Oslo,301"]);
    expect(Contents.map(({ Key }) => Key)).toContain(`${Prefix}_SUCCESS`);
  });

  test("is followed by the program that is chained to its ending", async () => {
    const { args } = await resultOf(({ program }) => program === "report");
    expect(args).toMatchObject({
      input: stack.address(key),
      program: "totals",
      runId: (await ending(key)).detail.runId,
    });
  });

  test("starts no second run when its event is repeated, and one when the key is written again", async () => {
    const first = (await ending(key)).detail.runId;
    const event = await stack.event(({ detail }) => detail.object?.key === key);
    const args = { output: stack.address("in/totals") };
    await stack.submit({ program: "totals", args, event });
    await stack.submit({ program: "totals", args, event: { ...event, id: "another" } });
    await stack.upload(key, csv);
    const second = (await ending(key, first)).detail.runId;
    expect((await runsOf("totals")).map(({ id }) => id)).toEqual([second, first]);
  });

  test("keeps a key with a percent sign, brackets, quotes and other scripts", async () => {
    const odd = 'in/100%25 "é" [東京]*.CSV';
    await stack.upload(odd, csv);
    expect((await ending(odd)).detail.status).toBe("succeeded");
  });

  test("that cannot be read ends in an event that says why", async () => {
    await stack.upload("in/ragged.csv", 'city,amount\n"Oslo,1\n');
    const event = await ending("in/ragged.csv");
    expect(event["detail-type"]).toBe("Run Failed");
    expect(event.detail.error).toContain("ragged.csv");
  });
});

describe("a submission", () => {
  test("by SQS starts a run, and bad ones are set aside with their reasons", async () => {
    await stack.submit("not JSON");
    await stack.submit({ program: "echo", bundle: "0123" });
    await stack.submit({ program: "ecko" });
    await stack.submit({ program: "echo", id: "by-sqs", args: { day: "Monday" } });
    expect(await resultOf(({ runId }) => runId === "by-sqs")).toEqual({ args: { day: "Monday" }, greeting: "hello" });

    for (const cause of ["not JSON", '"bundle"', 'Did you mean "echo"']) {
      await stack.message<{ reason: string }>("FlintworkRejectedQueueUrl", ({ reason }) => reason.includes(cause));
    }
  });

  test("by EventBridge takes its arguments from the event's detail", async () => {
    const Detail = JSON.stringify({ order: 'a "quoted"\nline', items: [1, 2], fixed: "overridden" });
    await eventBridge.send(
      new PutEventsCommand({ Entries: [{ Source: "shop.orders", DetailType: "Placed", Detail }] }),
    );
    const { args } = await resultOf(({ args }) => args?.order !== undefined);
    expect(args).toEqual({ order: 'a "quoted"\nline', items: "[1,2]", fixed: '<"é">' });
  });

  test("by the CLI runs a deployed name, whose status and logs can then be read", async () => {
    const result = await stack.json(["run", "echo", "--arg", "day=Friday", "--id", "by-name"], "submitter");
    expect(result).toEqual({ args: { day: "Friday" }, greeting: "hello" });
    expect(await stack.json(["status", "by-name"], "submitter")).toMatchObject({ id: "by-name", status: "succeeded" });
    await untilLogged("by-name", "printed by the body");
    await untilLogged("by-name", "printed by a task");
  });

  test("by the CLI runs a local file with no redeploy", async () => {
    const output = `output=${stack.address("wide")}`;
    const text = await stack.json<string>(["run", "localstack/programs/wide.ts", "--id", "by-file", "--arg", output]);
    expect(text.length).toBe(4 * 400_000 + 200 * 12_000);
    const { stdout } = await stack.cli(["event-log", "by-file"], "reader");
    expect(stdout.match(/"SparkListenerJobEnd"/g)).toHaveLength(3);
  });

  test("by the CLI says what to do about an unknown name or stack", async () => {
    expect(await stack.cli(["run", "ecko"])).toMatchObject({ code: 2, stderr: expect.stringContaining('"echo"') });
    const noStack = await flintwork(["ls", "--master", "aws://Missing"]);
    expect(noStack.code).not.toBe(0);
    expect(noStack.stderr).toContain("cdk deploy");
  });

  test("by a schedule gets the time that was due", async () => {
    const { args } = await resultOf(({ program }) => program === "tick");
    await eventBridge.send(new DisableRuleCommand({ Name: stack.outputs.ScheduleRule }));
    expect(args).toEqual({ time: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/) });
  });
});

describe("a run", () => {
  test("goes on in a fresh executor when one reaches its timeout", async () => {
    const [winner] = await stack.json<Attempt[]>(["run", "slow", "--arg", "seconds=600", "--id", "timed-out"]);
    const { stdout, stderr } = await stack.cli(["logs", "timed-out"]);
    const first = /attempt 0 on (\S+)/.exec(stdout + stderr)?.[1];
    expect(first).toBeDefined();
    expect(winner?.attemptNumber).toBeGreaterThan(0);
    expect(winner?.executorId).not.toBe(first);
  });

  test("goes on in a fresh executor when one dies without a word", async () => {
    const [winner] = await stack.json<Attempt[]>(["run", "slow", "--arg", "crash=true"]);
    expect(winner?.attemptNumber).toBeGreaterThan(0);
  });

  test("can be cancelled", async () => {
    await stack.json(["run", "slow", "--detach", "--id", "cancelled", "--arg", "seconds=600", "--arg", "attempts=9"]);
    await untilLogged("cancelled", "attempt 0");
    expect((await stack.cli(["cancel", "cancelled"])).code).toBe(0);
    expect((await endingOf("cancelled"))["detail-type"]).toBe("Run Cancelled");
    expect((await stack.cli(["result", "cancelled"])).code).toBe(1);
  });

  test("gives tasks to a standalone worker", async () => {
    const worker = spawn(
      process.execPath,
      ["dist/cli.mjs", "worker", "--master", `aws://${stack.name}`, "--cores", "2"],
      {
        env: { ...process.env, ...recordedAs("worker", stack.recorder?.endpoint), MACHINE: "standalone" },
        stdio: "ignore",
      },
    );
    const exited = once(worker, "exit");
    try {
      // A run may end before the worker has joined.
      await eventually(async () => {
        const attempts = await stack.json<Attempt[]>(["run", "slow", "--arg", "tasks=12", "--arg", "seconds=1"]);
        expect(attempts).toHaveLength(12);
        expect(attempts.map(({ machine }) => machine)).toContain("standalone");
      });
    } finally {
      worker.kill("SIGTERM");
    }
    expect(await exited).toEqual([0, null]);
  });

  test("keeps its program across a redeploy, and the next run gets the new one", async () => {
    await stack.json(["run", "gated", "--detach", "--id", "pinned", "--arg", `gate=${stack.address("gate/")}`]);
    await stack.deploy("-c", "gated=echo");
    expect(await stack.json(["run", "gated"])).toEqual({ args: {}, greeting: "hello" });
    expect(await stack.json(["status", "pinned"])).toMatchObject({ status: "running" });
    await stack.upload("gate/open.txt", "open\n");
    expect(await resultOf(({ runId }) => runId === "pinned")).toBe("the first version");
  });
});

describe("a pipeline", () => {
  test("appends every row of 30 uploads once, though an executor is killed and a run fails after its save", {
    timeout: 900_000,
  }, async () => {
    const files = Array.from({ length: 30 }, (_, file) =>
      Array.from({ length: 9 }, (_, row) => ({ day: `2026-01-0${1 + (row % 3)}`, id: `${file}-${row}` })),
    );
    const toJsonl = (rows: object[]) => rows.map((row) => JSON.stringify(row)).join("\n");
    await Promise.all(files.map((rows, file) => stack.upload(`inbox/${file}.jsonl`, toJsonl(rows))));
    // Polling `ls` would take the processor from the emulator.
    for (const ended = new Set<unknown>(); ended.size < files.length; ) {
      const { detail } = await stack.event(({ detail }) => detail.program === "ingest" && !ended.has(detail.runId));
      ended.add(detail.runId);
    }
    const runs = await runsOf("ingest");
    expect(runs).toHaveLength(30);
    const failures = runs.filter(({ status }) => status !== "succeeded");
    expect(failures).toMatchObject([{ error: { message: "failed after its save, and after 1 retried tasks" } }]);

    const Bucket = stack.outputs.DataBucket;
    const { Contents = [] } = await s3.send(new ListObjectsV2Command({ Bucket, Prefix: "table/" }));
    const rows: string[] = [];
    for (const { Key = "" } of Contents.filter((each) => each.Key?.includes("/part-"))) {
      const text = await (await s3.send(new GetObjectCommand({ Bucket, Key }))).Body?.transformToString();
      for (const line of text?.split("\n").slice(0, -1) ?? []) rows.push(`${Key.split("/")[1]} ${JSON.parse(line).id}`);
    }
    const expected = files.flat().map(({ day, id }) => `day=${day} ${id}`);
    expect(rows.sort()).toEqual(expected.sort());

    const bookmark = { name: "inbox", files: 30 };
    expect(await stack.json(["bookmarks", "show", "inbox"], "reader")).toMatchObject(bookmark);
    expect(await stack.json(["bookmarks", "reset", "inbox"])).toMatchObject(bookmark);
    expect(await stack.json(["bookmarks"], "reader")).toMatchObject([{ name: "inbox", files: 0 }]);
  });
});

describe("afterwards", () => {
  test("no program has been started by its own output, and only successes were followed", async () => {
    expect(await runsOf("totals")).toHaveLength(4);
    expect(await runsOf("report")).toHaveLength(3);
  });

  test.runIf(process.env.RECORD_CALLS)("the stack falls silent", async () => {
    await eventually(async () => {
      const before = stack.recorder?.calls.length;
      await sleep(25_000);
      expect(stack.recorder?.calls.length).toBe(before);
    });
  });

  test
    .runIf(process.env.RECORD_CALLS)
    .each(["driver", "scheduler", "executor", "workflow", "worker", "operator", "submitter", "reader"])(
    "every call that the %s made is allowed by its policy",
    async (name) => {
      const policy = await stack.policyOf(name);
      const needs = (stack.recorder?.calls ?? []).filter(({ caller }) => caller === name).flatMap(needsOf);
      expect(needs).not.toEqual([]);
      const denied = needs.filter((need) => !allows(policy, need)).map((need) => JSON.stringify(need));
      expect([...new Set(denied)]).toEqual([]);
    },
  );

  test.runIf(process.env.RECORD_CALLS)("every recorded call has a known caller", () => {
    expect(stack.recorder?.calls.filter(({ caller }) => caller === "unknown")).toEqual([]);
  });
});
