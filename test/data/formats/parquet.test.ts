import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { parquetMetadata } from "hyparquet";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { z } from "zod";
import { parquetSink, parquetSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "./workspace.ts";

const FLIGHTS = fileURLToPath(new URL("../../../node_modules/vega-datasets/data/flights-3m.parquet", import.meta.url));

const ids = Array.from({ length: 1000 }, (_, id) => id);
const numbered = () =>
  new Uint8Array(
    parquetWriteBuffer({
      columnData: [
        { name: "id", data: ids, type: "INT32" },
        { name: "text", data: ids.map((id) => `row ${id}`), type: "STRING" },
      ],
      rowGroupSize: 70,
    }),
  );

const footerOf = (path: string) => parquetMetadata(new Uint8Array(readFileSync(path)).buffer);

test("every row is read exactly once at any split size and in any memory", async () => {
  const space = new Workspace({ in: numbered() });
  await fc.assert(
    fc.asyncProperty(
      fc.integer({ min: 200, max: 20_000 }),
      fc.integer({ min: 5000, max: 50_000 }),
      async (size, memory) => {
        space.memory = memory;
        expect(await space.read(parquetSource("in"), size)).toEqual(ids.map((id) => ({ id, text: `row ${id}` })));
      },
    ),
    { seed: 7, numRuns: 15 },
  );
});

test("a zstd file from another writer is cut by row group, and only the columns asked for are fetched", async () => {
  const space = new Workspace();
  const plan = await space.plan(parquetSource(FLIGHTS, { columns: ["origin"], minPartitions: 11 }));
  const { value: batch } = await (await plan.read(0, space.task(0)))[Symbol.asyncIterator]().next();
  const group = footerOf(FLIGHTS).row_groups[0];
  expect(group.columns[0].meta_data.codec).toBe("ZSTD");
  expect(batch[0]).toEqual({ origin: "LAS" });
  expect(space.metrics.bytesRead).toBeLessThan(plan.bytes / 11 / 3);
});

test.each(["snappy", "gzip", "none"] as const)(
  "every type comes back the same with compression %s",
  async (compression) => {
    const space = new Workspace();
    const schema = {
      s: "string",
      b: "boolean",
      i: "int32",
      l: "int64",
      f: "float",
      d: "double",
      t: "timestamp",
      day: "date",
      raw: "bytes",
      j: "json",
    } as const;
    const row = {
      s: "é😀",
      b: true,
      i: -1,
      l: 2n ** 62n,
      f: 0.5,
      d: 0.1,
      t: new Date(1234),
      day: new Date("2025-01-31"),
      raw: Uint8Array.of(255, 0),
      j: { a: [1, 2n ** 62n + 1n] },
    };
    const nulls = Object.fromEntries(Object.keys(schema).map((name) => [name, null]));
    await space.save(parquetSink("given", { schema, compression }), [[row, {}], []]);
    await space.save(parquetSink("inferred", { compression }), [[{}, row], []]);
    expect(await space.read(parquetSource("given"))).toEqual([row, nulls]);
    expect(await space.read(parquetSource("inferred"))).toEqual([nulls, row]);
    const types = footerOf(space.path("given/part-00001.parquet")).schema.slice(1);
    expect(types.map((column) => column.converted_type ?? column.type).join(" ")).toBe(
      "UTF8 BOOLEAN INT32 INT64 FLOAT DOUBLE TIMESTAMP_MILLIS DATE BYTE_ARRAY JSON",
    );
  },
);

test("a writer short of memory writes several row groups", async () => {
  const space = new Workspace();
  const rows = Array.from({ length: 3000 }, (_, id) => ({ id }));
  space.memory = 60_000;
  await space.save(parquetSink("out"), [rows]);
  expect(footerOf(space.path("out/part-00000.parquet")).row_groups).toHaveLength(3);
  expect(await space.read(parquetSource("out"))).toEqual(rows);
});

test("a value that its column cannot hold, and files that disagree, are refused", async () => {
  const space = new Workspace();
  const save = (partitions: object[][], schema?: { n: "int32" }) =>
    space.save(parquetSink("out", { schema }), partitions);
  await expect(save([[{ n: 2 ** 31 }]], { n: "int32" })).rejects.toThrow('int32 column "n" cannot hold 2147483648');
  await expect(save([[{ n: 1.5 }]], { n: "int32" })).rejects.toThrow("cannot hold 1.5");
  await expect(save([[{ n: 1 }, { n: "a" }]])).rejects.toThrow('"n" holds strings and numbers');
  await expect(save([[{ n: 1 }], [{ n: true }]])).rejects.toThrow(/booleans and numbers.*a schema/);
  expect(space.tree()).toEqual({});
});

test("a missing column, a failed schema and a file that is not Parquet name the file", async () => {
  const space = new Workspace({ in: numbered(), short: numbered().subarray(0, 5000), empty: "" });
  const schema = z.object({ id: z.number().max(997) });
  await expect(space.read(parquetSource("in", { columns: ["txt"] }))).rejects.toThrow('Did you mean "text"?');
  await expect(space.read(parquetSource("in", { schema }))).rejects.toThrow("in, row 999: id: ");
  expect(await space.read(parquetSource("in", { schema, onInvalid: "skip" }))).toHaveLength(998);
  await expect(space.read(parquetSource("short"))).rejects.toThrow("short: its footer cannot be read as Parquet");
  expect(await space.read(parquetSource(["empty", "in"]))).toHaveLength(1000);
  space.write("damaged", Buffer.from(numbered()).fill(0xff, 4, 40));
  await expect(space.read(parquetSource("damaged"))).rejects.toThrow(/"id" in rows 1 to .*set columns/);
  expect(await space.read(parquetSource("damaged", { columns: ["text"] }))).toHaveLength(1000);
});

test("a decimal is an exact number, or an error that says how to have it as text", async () => {
  const decimal = { converted_type: "DECIMAL", repetition_type: "OPTIONAL", scale: 2 } as const;
  const file = parquetWriteBuffer({
    columnData: [
      { name: "short", data: [-5n, null, 100n] },
      { name: "long", data: [-(10n ** 20n), null, 12345678901234567891n] },
    ],
    schema: [
      { name: "root", num_children: 2 },
      { name: "short", type: "INT32", precision: 9, ...decimal },
      { name: "long", type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, precision: 38, ...decimal },
    ],
  });
  const space = new Workspace({ in: new Uint8Array(file) });
  await expect(space.read(parquetSource("in"))).rejects.toThrow(
    /in, row 3: "long" is 123456789012345678\.91, .*decimals: "string"/,
  );
  expect(await space.read(parquetSource("in", { decimals: "string" }))).toEqual([
    { short: "-0.05", long: "-1000000000000000000.00" },
    { short: null, long: null },
    { short: "1.00", long: "123456789012345678.91" },
  ]);
});
