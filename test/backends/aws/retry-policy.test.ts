import { expect, onTestFinished, test, vi } from "vitest";
import { SILENCE_MS } from "../../../lib/backends/aws/client-options.ts";
import { DynamoTable } from "../../../lib/backends/aws/dynamo-table.ts";
import { DEFAULT_CONF } from "../../../lib/core/conf/parse-conf.ts";
import { systemClock } from "../../../lib/core/system-clock.ts";
import { FUNCTIONS } from "../../simulation/world/deployment.ts";
import { json, type Reply, stubService } from "./stub-service.ts";

const THROTTLED = json({ __type: "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException" }, 400);

/** Reads through the real SDK, on a clock that only its pauses and `replyMs` move. */
async function failingRead(reply: Reply, { luck = 0.999, replyMs = 5, repeatsThrottled = true } = {}) {
  let now = 0;
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(Math, "random").mockReturnValue(luck);
  vi.spyOn(systemClock, "now").mockImplementation(() => now);
  vi.spyOn(systemClock, "sleep").mockImplementation(async (ms) => {
    now += ms;
  });
  const { connection, seen } = await stubService((response, request) => {
    now += replyMs;
    reply(response, request);
  });
  const table = new DynamoTable("table", connection, repeatsThrottled);
  const error = await table.get({ pk: "p", sk: "s" }).catch((error) => error);
  return { name: error.name, tries: seen.length, ms: now, throttles: table.throttles() };
}

test.each([0, 0.5, 0.999])("A throttled table is tried for seconds, and given up in time (luck %d)", async (luck) => {
  const { name, ms, tries, throttles } = await failingRead(THROTTLED, { luck });
  expect(throttles).toBe(tries);
  expect(name).toBe("ProvisionedThroughputExceededException");
  expect(ms).toBeGreaterThan(7000);
  // Even if the last try meets silence, the next heartbeat is in time, and so is the scheduler's end.
  expect(ms + SILENCE_MS + DEFAULT_CONF["executor.heartbeatInterval"]).toBeLessThan(DEFAULT_CONF["network.timeout"]);
  expect(ms + SILENCE_MS).toBeLessThan(FUNCTIONS.scheduler.timeoutMs);
});

test("An executor's table leaves a throttle to its caller, and still repeats after a server's error", async () => {
  expect(await failingRead(THROTTLED, { repeatsThrottled: false })).toMatchObject({ tries: 1, throttles: 1 });
  expect(await failingRead(json({}, 500), { repeatsThrottled: false })).toMatchObject({ tries: 6, throttles: 0 });
});

test.each([
  ["A server's error gets six tries", json({}, 500), 5, 6],
  ["Slow failures get as many as begin in ten seconds", json({}, 500), 4000, 3],
  ["One that outlasts them still gets a second", json({}, 500), 60_000, 2],
  ["A refusal gets one", json({ __type: "ValidationException" }, 400), 5, 1],
])("%s", async (_, reply, replyMs, tries) => {
  expect(await failingRead(reply, { replyMs })).toMatchObject({ tries });
});
