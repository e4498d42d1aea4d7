import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { Records } from "../../lib/state/records.ts";
import { memoryPlatform } from "./memory-platform.ts";

test.each([
  [100, true],
  [5000, false],
])("a record of 20 KB that %d read at once is in the table: %s", async (readers, isInTable) => {
  const { platform } = memoryPlatform();
  const [records, key, value] = [new Records(platform), { pk: "p", sk: "s" }, randomBytes(20_000).toString("base64")];
  await records.put(key, { value }, { overflow: "values/", readers });
  expect(((await platform.table.get(key))?.body.length ?? 0) > 4096).toBe(isInTable);
  expect(await records.get(key)).toEqual({ value });
});
