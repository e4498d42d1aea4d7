import { expect, test, vi } from "vitest";
import { encodeSubmission } from "../../../lib/engine/triggers/submission.ts";
import { objects } from "../../../lib/state/layout.ts";
import { FrontDoor } from "./front-door.ts";

const codeOf = async (door: FrontDoor, run: number) =>
  Buffer.from((await door.platform.blobs.get(objects.bundle(door.runs[run].bundle))) ?? []).toString();

test("a submission starts the deployed program, with its settings under the message's", async () => {
  const door = new FrontDoor();
  const args = { day: "Monday", limit: 10, tags: ["a"] };
  expect(await door.deliver({ program: "ingest", id: "first", args, conf: { "spark.task.maxFailures": 9 } })).toEqual(
    [],
  );
  expect(door.runs).toMatchObject([
    {
      id: "first",
      program: "ingest",
      args: { day: "Monday", limit: "10", tags: '["a"]' },
      conf: { speculation: "true", "task.maxFailures": "9" },
    },
  ]);
  expect(await codeOf(door, 0)).toBe("ingest's code");
});

test("a message delivered twice starts one run, and two equal messages start two", async () => {
  const door = new FrontDoor();
  await door.deliverAs([["a", { program: "ingest" }]]);
  await door.deliverAs([["a", { program: "ingest" }]]);
  expect(door.runs).toHaveLength(1);
  await door.deliverAs([["b", { program: "ingest" }]]);
  expect(door.runs).toHaveLength(2);
});

test("a run keeps its code when the program is deployed again", async () => {
  const door = new FrontDoor();
  await door.deliver({ program: "ingest" });
  door.programs.write([{ name: "ingest", code: "newer code", conf: {} }]);
  await door.deliver({ program: "ingest" });
  expect([await codeOf(door, 0), await codeOf(door, 1)]).toEqual(["ingest's code", "newer code"]);
});

test("an argument in any script crosses the queue as ASCII and arrives intact", async () => {
  const door = new FrontDoor();
  const args = { text: "é 東京 😀 \uffff \ud800 \u0001" };
  const body = encodeSubmission({ program: "ingest", args });
  expect(body).toMatch(/^[ -~]+$/);
  await door.deliver(body);
  expect(door.runs[0].args).toEqual(args);
});

test.each([
  ["text that is not JSON", "ingest, please", "not JSON"],
  ["null", "null", "not a submission"],
  ["a raw S3 notification", { Records: [] }, "not a submission"],
  ["a misspelt program", { program: "injest" }, 'Did you mean "ingest"?'],
  ["a path for a program", { program: "../index.mjs" }, "No program named"],
  ["a name that every object has", { program: "constructor" }, "No program named"],
  ["a bundle", { program: "ingest", bundle: "0123" }, '"bundle"'],
  ["a working folder", { program: "ingest", cwd: "/" }, '"cwd"'],
  ["an id that is a path", { program: "ingest", id: "../other" }, "cannot be a run id"],
  ["a misspelt setting", { program: "ingest", conf: { speculaton: true } }, "speculation"],
  ["a setting's wrong value", { program: "ingest", conf: { "run.timeout": "soon" } }, "run.timeout"],
  [
    "a pool file",
    { program: "ingest", conf: { "spark.scheduler.allocation.file": "x" } },
    "cannot change a deployed program's pools",
  ],
  ["arguments past the limit", { program: "ingest", args: { text: "x".repeat(300_000) } }, "200 KiB"],
])("%s is set aside with its reason, and blocks nothing", async (_, message, reason) => {
  const door = new FrontDoor();
  expect(await door.deliver(message, { program: "report" })).toEqual([]);
  const body = typeof message === "string" ? message : JSON.stringify(message);
  expect(door.rejected).toMatchObject([{ reason: expect.stringContaining(reason), message: body }]);
  expect(door.runs.map(({ program }) => program)).toEqual(["report"]);
});

test("a message in a newer format is left for a later release", async () => {
  const door = new FrontDoor();
  expect(await door.deliverAs([["a", { v: 99, program: "ingest", novelty: true }]])).toEqual(["a"]);
  expect([door.runs, door.rejected]).toEqual([[], []]);
});

test("a passing fault brings back only the message that met it", async () => {
  const door = new FrontDoor();
  vi.spyOn(door.platform.blobs, "put").mockRejectedValueOnce(new Error("Slow down"));
  const batch: [string, unknown][] = [
    ["a", { program: "ingest" }],
    ["b", { program: "report" }],
  ];
  expect(await door.deliverAs(batch)).toEqual(["a"]);
  expect(await door.deliverAs(batch.slice(0, 1))).toEqual([]);
  expect(door.runs.map(({ program }) => program)).toEqual(["report", "ingest"]);
  expect(door.rejected).toEqual([]);
});
