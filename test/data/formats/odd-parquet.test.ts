import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { parquetSource } from "../../../lib/data/tables/index.ts";
import { runSql } from "../../api/sql/folder.ts";
import { Workspace } from "./workspace.ts";

test("an INT96 that overflowed as Spark wrote it is the time that was meant in SQL, and refused in an RDD", async () => {
  const perDay = 86_400_000_000n;
  const julian = BigInt.asIntN(64, 9_089_380_393_200_000_000n + 2_440_588n * perDay);
  const value = Buffer.alloc(12);
  value.writeBigInt64LE((julian % perDay) * 1000n);
  value.writeInt32LE(Number(julian / perDay), 8);
  const schema = [
    { name: "root", num_children: 1 },
    { name: "at", repetition_type: "REQUIRED", type: "FIXED_LEN_BYTE_ARRAY", type_length: 12 },
  ];
  const columnData = [{ name: "at", data: [new Uint8Array(value)], encoding: "PLAIN" }];
  // The library writes no INT96, so the type of twelve plain bytes is changed, in the schema and in the chunk.
  const parts = Buffer.from(parquetWriteBuffer({ schema, columnData, statistics: false }))
    .toString("latin1")
    .split("\x15\x0e");
  expect(parts).toHaveLength(3);
  const space = new Workspace({ in: Buffer.from(parts.join("\x15\x06"), "latin1") });
  await expect(space.read(parquetSource("in"))).rejects.toThrow('"at" is an INT96 that has overflowed');
  const rows = await runSql((db) => db.sql`select "at"::varchar as t from ${db.parquet(space.path("in"))}`.collect());
  expect(rows).toEqual([{ t: "290000-12-30 23:00:00" }]);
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
  const space = new Workspace({ in: bytes });
  expect(await space.read(parquetSource("in"))).toEqual([{ set: [1, 2] }, { set: null }]);
  await expect(runSql((db) => db.parquet(space.path("in")).collect())).rejects.toThrow("Try sc.parquet");
});
