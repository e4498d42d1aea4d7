import { describe, expect, test } from "vitest";
import { DEFAULT_CONF } from "../../../lib/core/conf/parse-conf.ts";
import { shownArgs } from "../../../lib/core/credentials.ts";
import { noteIn, noteWrite } from "../../../lib/data/tables/iceberg/scratch-files.ts";
import { Causes } from "../../../lib/engine/triggers/causes.ts";
import { items } from "../../../lib/state/layout.ts";
import { Records } from "../../../lib/state/records.ts";
import { FrontDoor } from "./front-door.ts";

const inputs = (door: FrontDoor) => door.runs.map(({ args }) => args.input);
const formEncoded = (key: string) => encodeURIComponent(key).replaceAll("%2F", "/").replaceAll("%20", "+");

describe("an upload", () => {
  const KEYS = ["in/a b+c.csv", "in/100%.csv", "in/a%20b.csv", "in/été/東京.csv"];

  test.each(KEYS)("of %s arrives intact, whether or not the event encodes the key", async (key) => {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest", event: await door.upload(key) });
    await door.deliver({ program: "ingest", event: await door.upload(key, formEncoded(key)) });
    expect(inputs(door)).toEqual([`s3://data/${key}`, `s3://data/${key}`]);
  });

  test("is told by its ETag from an object whose key is its other spelling", async () => {
    const door = new FrontDoor();
    const [plus, space] = [await door.upload("a+b"), await door.upload("a b", "a+b")];
    await door.deliver({ program: "ingest", event: plus });
    await door.deliver({ program: "ingest", event: space });
    expect(inputs(door)).toEqual(["s3://data/a+b", "s3://data/a b"]);
  });

  test("starts one run however its event is repeated, and another when the key is written again", async () => {
    const door = new FrontDoor();
    const event = await door.upload("a.csv");
    await door.deliver({ program: "ingest", event }, { program: "ingest", event: { ...event, id: "another" } });
    expect(door.runs).toHaveLength(1);
    await door.deliver({ program: "ingest", event: await door.upload("a.csv") });
    expect(door.runs).toHaveLength(2);
  });

  test("starts a run for each trigger that differs in its program, arguments or settings", async () => {
    const door = new FrontDoor();
    const event = await door.upload("a.csv");
    await door.deliver(
      { program: "ingest", event },
      { program: "report", event },
      { program: "ingest", event, args: { output: "elsewhere" } },
      { program: "ingest", event, conf: { speculation: "false" } },
    );
    expect(door.runs).toHaveLength(4);
  });

  test("must match the prefix, and the suffix in any letter case, and is never a folder or a marker", async () => {
    const door = new FrontDoor();
    for (const key of ["in é/a.CSV", "in é/a.csv.bak", "in+é/a.csv"]) {
      const event = await door.upload(key, formEncoded(key));
      await door.deliver({ program: "ingest", keys: { prefix: "in é/", suffix: ".csv" }, event });
    }
    for (const key of ["folder/", "folder/_SUCCESS"]) {
      await door.deliver({ program: "ingest", event: await door.upload(key) });
    }
    expect([inputs(door), door.rejected]).toEqual([["s3://data/in é/a.CSV"], []]);
  });

  test("whose event names no object is set aside", async () => {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest", event: door.event("aws.s3", "Object Created", { bucket: { name: "b" } }) });
    expect(door.rejected).toMatchObject([{ reason: expect.stringContaining("not an S3 event. object") }]);
  });
});

describe("a run's output", () => {
  async function savedByIngest(partitions: string[][]) {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest", id: "run-1.a" });
    return { door, events: await door.save("run-1.a", "out", partitions) };
  }

  test.each([
    ["part files", [["a"], ["b"]]],
    ["no part file", []],
  ])("with %s never starts the program that wrote it", async (_, partitions) => {
    const { door, events } = await savedByIngest(partitions);
    // Each part and _SUCCESS are staged and then moved. The others are the plan, the claim and the open mark.
    expect(events).toHaveLength(2 * (partitions.length + 1) + 3);
    for (const suffix of [undefined, "_SUCCESS"]) {
      await door.deliver(...events.map((event) => ({ program: "ingest", keys: { suffix }, event })));
    }
    expect([door.runs.length, door.rejected]).toEqual([1, []]);
  });

  test("starts another program for each published file, or once if it waits for _SUCCESS", async () => {
    const { door, events } = await savedByIngest([["a"], ["b"]]);
    for (const suffix of [undefined, "_SUCCESS"]) {
      for (const event of events) await door.deliver({ program: "report", keys: { suffix }, event });
    }
    const part = expect.stringMatching(/^s3:\/\/data\/out\/part-\d+/);
    expect(inputs(door)).toEqual([undefined, part, part, "s3://data/out/_SUCCESS"]);
  });

  test("in an Iceberg table starts other programs, and never the one that wrote it", async () => {
    const { door } = await savedByIngest([]);
    const uuid = "0a1b2c3d-0000-4000-a000-000000000000";
    const note = noteIn(`s3://data/t/_temporary-run-1.a-${uuid}/`);
    await noteWrite(new Causes(door.platform).notingWriters(), { note, folder: "", manifests: "" });
    for (const name of [`data/${uuid}/0.parquet`, "metadata/snap-1.avro", "metadata/v1.metadata.json"]) {
      const event = await door.upload(`t/${name}`);
      for (const program of ["ingest", "report"]) await door.deliver({ program, event });
    }
    expect(door.runs.map(({ program }) => program)).toEqual(["ingest", "report", "report", "report"]);
  });

  test("does not hide a file that someone uploads beside it", async () => {
    const { door } = await savedByIngest([["a"]]);
    await door.deliver({ program: "ingest", event: await door.upload("out/new.csv") });
    expect(inputs(door)).toContain("s3://data/out/new.csv");
  });
});

test("a schedule starts one run for each time that is due", async () => {
  const door = new FrontDoor();
  const times = ["2026-01-31T10:00:00Z", "2026-01-31T10:00:00Z", "2026-01-31T11:00:00Z"];
  for (const time of times) {
    await door.deliver({ program: "report", event: door.event("aws.events", "Scheduled Event", {}, { time }) });
  }
  expect(door.runs.map(({ args }) => args)).toEqual([{ time: times[0] }, { time: times[2] }]);
});

test("any other event gives its detail as arguments, under the trigger's own, and nothing else", async () => {
  const door = new FrontDoor();
  const event = door.event("shop", "Placed", { items: [1], output: "theirs", program: "ingest", conf: { a: 1 } });
  const message = { program: "report", args: { output: "ours" }, event };
  await door.deliver(message, message);
  expect(door.runs).toHaveLength(1);
  expect(door.runs[0].program).toBe("report");
  expect(door.runs[0].conf).toEqual({});
  expect(door.runs[0].args).toEqual({ items: "[1]", output: "ours", program: "ingest", conf: '{"a":1}' });
});

describe("an ending", () => {
  test("passes on the run's arguments, and starts one run when it is announced twice", async () => {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest", id: "first", args: { day: "Monday", error: "an earlier run's" } });
    for (const _ of [1, 2]) await door.deliver({ program: "report", event: door.ending(door.runs[0]) });
    expect(door.runs.slice(1).map(({ args }) => args)).toEqual([
      { day: "Monday", stack: "Stack", runId: "first", program: "ingest", status: "succeeded" },
    ]);
  });

  test("shows no credential, and the run that follows it still gets them", async () => {
    const door = new FrontDoor();
    const args = { db: "postgres://ann:secret@db/shop", apiKey: "abc" };
    await door.deliver({ program: "ingest", id: "first", args });
    await new Records(door.platform).put(items.spec("first"), door.runs[0]);
    await door.deliver({ program: "report", event: door.ending(door.runs[0], { args: shownArgs(args) }) });
    expect(door.runs[1].args).toMatchObject(args);
  });

  test("that would close a loop of programs is set aside, with the loop named", async () => {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest" });
    await door.deliver({ program: "report", event: door.ending(door.runs[0]) });
    await door.deliver({ program: "ingest", event: door.ending(door.runs[1]) });
    expect(door.runs).toHaveLength(2);
    expect(door.rejected).toMatchObject([{ reason: "These triggers form a loop: ingest -> report -> ingest" }]);
  });

  test("of a retry has the first run's causes, so it does not start its own program", async () => {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest", id: "first" });
    const retry = { ...door.runs[0], id: "first.retry1", conf: DEFAULT_CONF, origin: { id: "first" } };
    await new Records(door.platform).put(items.spec(retry.id), retry);
    await door.deliver(...["ingest", "report"].map((program) => ({ program, event: door.ending(retry) })));
    expect(door.runs.map(({ program }) => program)).toEqual(["ingest", "report"]);
  });

  test("in another stack is not mistaken for this stack's run of the same id", async () => {
    const door = new FrontDoor();
    await door.deliver({ program: "ingest" });
    await door.deliver({ program: "ingest", event: door.ending(door.runs[0], { stack: "Other" }) });
    expect(door.runs).toHaveLength(2);
  });
});
