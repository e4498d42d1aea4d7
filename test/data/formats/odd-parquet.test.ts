import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { readInt96 } from "../../../lib/data/columns/leaf-types.ts";
import { parquetSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "./workspace.ts";

test("an INT96 that overflowed as Spark wrote it is the time that was meant", () => {
  const perDay = 86_400_000_000n;
  const julian = BigInt.asIntN(64, 9_089_380_393_200_000_000n + 2_440_588n * perDay);
  const stored = (BigInt.asUintN(32, julian / perDay) << 64n) | BigInt.asUintN(64, (julian % perDay) * 1000n);
  expect(readInt96(stored, { timestamps: "string" })).toBe("+290000-12-30T23:00:00.000000");
  expect(() => readInt96(stored, {})).toThrow("beyond the years that a Date holds");
});

test("a map with no values is the list of its keys", async () => {
  const schema = [
    { name: "root", num_children: 1 },
    { name: "set", repetition_type: "OPTIONAL", num_children: 1, converted_type: "LIST" },
    { name: "key_value", repetition_type: "REPEATED", num_children: 1 },
    { name: "key", repetition_type: "REQUIRED", type: "INT32" },
  ];
  const bytes = Buffer.from(parquetWriteBuffer({ schema, columnData: [{ name: "set", data: [[1, 2], null] }] }));
  // The library writes no such map, so the list's label, which follows its name and its count of children, is changed.
  const label = bytes.indexOf("set\x15\x02\x15\x06") + 6;
  expect(label).toBeGreaterThan(6);
  bytes[label] = 2;
  expect(await new Workspace({ in: bytes }).read(parquetSource("in"))).toEqual([{ set: [1, 2] }, { set: null }]);
});
