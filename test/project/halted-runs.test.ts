import { existsSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { DEFAULT_CONF } from "../../lib/core/conf/parse-conf.ts";
import { ENGINE_VERSION } from "../../lib/core/engine-version.ts";
import { FORMAT_VERSION } from "../../lib/core/protocol/messages.ts";
import { decodeValue } from "../../lib/data/codec/values.ts";
import { runMachine } from "../../lib/engine/driver/run-machine.ts";
import { announceRestart } from "../../lib/engine/scheduler/restart.ts";
import { schedulerMachine } from "../../lib/engine/scheduler/scheduler-machine.ts";
import { readEntries, snapshotKey } from "../../lib/state/journal/entries.ts";
import { HistoryReader } from "../../lib/state/journal/history-reader.ts";
import { runStream, SCHEDULER_STREAM } from "../../lib/state/layout.ts";
import { decodeRecord } from "../../lib/state/record-format.ts";
import { Records } from "../../lib/state/records.ts";
import { RunStore } from "../../lib/state/run-store.ts";
import { Stack } from "./stored/stack.ts";
import { statefulResources } from "./stored/stateful-ids.ts";

const pathOf = (format: number, name: string) => `test/project/stored/format-${format}/${name}.json`;
const read = (format: number, name: string) => JSON.parse(readFileSync(pathOf(format, name), "utf8"));
/** Until the current format is released its shapes may change, so it need not have these examples yet. */
const formats = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1).filter(
  (format) => format < FORMAT_VERSION || existsSync(pathOf(format, "snapshots")),
);

async function finish(format: number, name: string, prepare = async (_: Stack) => {}) {
  const stack = await Stack.from(read(format, name));
  onTestFinished(() => stack.halt());
  await prepare(stack);
  const store = new RunStore(stack.storage);
  expect(await store.summary("halted")).toMatchObject({ status: "running" });
  await announceRestart(stack.storage, "halted");
  stack.start(2);
  await stack.until(async () => (await store.summary("halted")).endedAt);
  const { status, error } = await store.summary("halted");
  expect({ status, error }).toEqual({ status: "succeeded" });
  const history = await new HistoryReader(stack.storage, "halted").read();
  return { stack, history, spec: await store.spec("halted"), result: decodeValue(await store.result("halted")) };
}

/** The numbers below 120 that leave `k` when divided by 6 add up to 1140 + 20k. `BigInt(k - 2)` and `k - 2` are one key. */
const SUMS = [0, 1, 2, 3, 4, 5].flatMap((k) => [
  [BigInt(k - 2), 2 * (1140 + 20 * k)],
  ...[2n ** 70n + BigInt(k), k + 0.5, `é${k}`, [k, `k${k}`, BigInt(k)]].map((key) => [key, 1140 + 20 * k]),
]);

/** Leaves a snapshot as the only way to know what its entries said. A reader needs the last, to see none is lost. */
async function dropCoveredEntries({ storage: { table } }: Stack) {
  for (const pk of ["cluster#journal", "run#halted#journal"]) await table.delete((await table.query(pk)).slice(0, -1));
}

describe.each(formats)("what format %i stored", (format) => {
  test.each([
    ["its journals", "mid-shuffle", undefined],
    ["its snapshots", "snapshots", dropCoveredEntries],
  ])("a run in mid-shuffle goes on from %s", async (_, name, prepare) => {
    const { result, history, spec } = await finish(format, name, prepare);
    expect(result).toHaveLength(SUMS.length);
    expect(result).toEqual(expect.arrayContaining(SUMS));

    const ofType = (type: string) => history.filter((event) => event.type === type);
    const isOlder = ofType("RunSubmitted")[0].spec.engine < ENGINE_VERSION;
    expect(ofType("RunRestarted")).toMatchObject(isOlder ? [{ spec }] : []);
    const maps = ofType("TaskLaunched").filter(({ taskSetId }) => taskSetId.startsWith("0."));
    const attemptsAt = (partition: number) => maps.filter((map) => map.partition === partition).length;
    if (!isOlder) expect([0, 1, 2, 3, 4, 5].map(attemptsAt)).toEqual([1, 2, 1, 2, 1, 2]);
    expect(spec.engine).toBe(ENGINE_VERSION);
    expect(Object.keys(spec.conf).sort()).toEqual(Object.keys(DEFAULT_CONF).sort());
  });

  // This fails when the state has gained a field that has no entry in `UPGRADES`.
  test.each([
    ["runState", runStream("halted"), runMachine],
    ["schedulerState", SCHEDULER_STREAM, schedulerMachine],
  ])("an upgraded %s is the state that today's code builds from the same facts", async (kind, stream, machine) => {
    const stack = await Stack.from(read(format, "snapshots"));
    onTestFinished(() => stack.halt());
    const state = machine.initial();
    for (const { facts, at } of await readEntries(stack.storage, stream, 1)) {
      for (const fact of facts) machine.apply(state, fact, at);
    }
    const { key } = await new Records(stack.storage).require(snapshotKey(stream));
    expect(decodeRecord(await stack.storage.blobs.get(key), kind)).toEqual(state);
  });

  test("a run in mid-publish leaves the whole new output, and nothing of the old", async () => {
    const { stack, result } = await finish(format, "mid-publish");
    expect(result).toBe("saved");
    const output = Object.entries(await stack.files.contents("utf8", "s3://data/out/"));
    const parts = output.filter(([key]) => /out\/part-\d+$/.test(key));
    const others = output.filter((file) => !parts.includes(file)).map(([key]) => key.slice("s3://data/out/".length));
    expect(others).toEqual(format < 3 ? ["_SUCCESS"] : ["_SUCCESS", "_rewritten"]);
    expect(parts.map(([, text]) => text).join("")).toBe(Array.from({ length: 60 }, (_, n) => `new ${n}\n`).join(""));
  });

  test("a redeploy replaces no table, bucket, queue or log group", () => {
    const today = statefulResources();
    for (const [id, resource] of Object.entries(read(format, "stateful-ids"))) expect(today[id], id).toEqual(resource);
  });
});
