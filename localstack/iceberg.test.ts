import { execFileSync } from "node:child_process";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { RunSummary } from "../lib/core/protocol/runs.ts";
import { installPyIceberg, PYTHON } from "../test/iceberg/install.ts";
import { allows } from "../test/infra/allows.ts";
import { needsOf } from "./needs.ts";
import { eventually, TestStack } from "./test-stack.ts";

const READ = `
import json, os, sys
from pyiceberg.catalog.glue import GlueCatalog
endpoint, region = os.environ["AWS_ENDPOINT_URL"], os.environ["AWS_REGION"]
catalog = GlueCatalog("glue", **{"glue.endpoint": endpoint, "s3.endpoint": endpoint, "client.region": region})
rows = catalog.load_table(sys.argv[1]).scan(row_filter=sys.argv[2], selected_fields=("id", "note")).to_arrow()
print(json.dumps(rows.sort_by("id").to_pylist()))`;

const stack = new TestStack("iceberg-app");

beforeAll(async () => {
  installPyIceberg();
  await stack.deploy();
});
afterAll(() => stack.close());

const runs = () => stack.json<RunSummary[]>(["ls"]);

/** Gives how the run that it starts ends. */
async function upload(name: string, text: string) {
  const before = (await runs()).map(({ id }) => id);
  await stack.upload(`inbox/${name}`, text);
  return eventually(async () => {
    const run = (await runs()).find(({ id, program }) => program === "load" && !before.includes(id));
    expect(run?.endedAt).toBeDefined();
    return run?.error?.message ?? run?.status;
  });
}

test("uploads reach a table in Glue once, and PyIceberg reads it there", async () => {
  expect(await upload("1.csv", "id,placed,total\n1,2026-01-05 10:00:00,20.5\n2,2026-01-06 09:00:00,8.5\n")).toBe(
    "succeeded",
  );
  expect(await upload("2.csv", "id,placed,total,note\n3,2026-01-06 11:00:00,-1.5,bad\n")).toBe("1 negative totals");
  expect(await upload("2.csv", "id,placed,total,note\n3,2026-01-06 11:00:00,1.5,mended\n")).toBe("succeeded");
  const args = ["-c", READ, `${stack.name.toLowerCase()}.orders`, "placed >= '2026-01-06T00:00:00'"];
  expect(JSON.parse(execFileSync(PYTHON, args, { encoding: "utf8" }))).toEqual([
    { id: 2, note: null },
    { id: 3, note: "mended" },
  ]);
});

test("each load that commits starts the follower, which reads only what that added", async () => {
  const followers = await eventually(async () => {
    const found = (await runs()).filter(({ program }) => program === "follow");
    expect(found.filter(({ endedAt }) => endedAt !== undefined)).toHaveLength(2);
    return found;
  });
  expect(followers.map(({ status, error }) => error?.message ?? status)).toEqual(["succeeded", "succeeded"]);
  const results = await Promise.all(followers.map(({ id }) => stack.json<{ inserted: number }>(["result", id])));
  expect(results.reduce((sum, { inserted }) => sum + inserted, 0)).toBe(3);
  const args = ["-c", READ, `${stack.name.toLowerCase()}.orders_copy`, "id > 0"];
  expect(JSON.parse(execFileSync(PYTHON, args, { encoding: "utf8" })).map(({ id }) => id)).toEqual([1, 2, 3]);
});

test.runIf(process.env.RECORD_CALLS).each(["driver", "executor"])(
  "the grant allows all that the %s did",
  async (name) => {
    const policy = await stack.policyOf(name);
    // A catalog is called without the SDK, which would name the caller.
    const calls = stack.recorder?.calls.filter(
      ({ caller, service }) => (service === "glue" ? "driver" : caller) === name,
    );
    const needs = (calls ?? []).flatMap(needsOf);
    expect(needs.filter(({ resource }) => resource.includes("/shop/orders/"))).not.toEqual([]);
    expect([...new Set(needs.filter((need) => !allows(policy, need)).map((need) => JSON.stringify(need)))]).toEqual([]);
  },
);
