// What only other engines write, made by hand. `npm run test:iceberg` has Spark make the real thing.
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { deletedRanges } from "../../../../lib/data/tables/iceberg/deletion-vector.ts";
import { currentSnapshot, toJson } from "../../../../lib/data/tables/iceberg/metadata.ts";
import { planFiles } from "../../../../lib/data/tables/iceberg/plan-files.ts";
import { readManifestList } from "../../../../lib/data/tables/iceberg/read-manifests.ts";
import { PENDING, writeManifestList, writeManifests } from "../../../../lib/data/tables/iceberg/write-manifests.ts";
import { duck } from "../../../api/sql/folder.ts";
import { Lake, realIo } from "./lake.ts";

const { files } = realIo();
let made = 0;

/** Commits one file to the table `t`. */
async function add(lake, query, fieldIds, file) {
  const base = await lake.catalog("t").load();
  const { metadata } = base;
  const [snapshotId, head] = [++made, currentSnapshot(metadata)];
  const path = lake.path(`t/data/${made}.parquet`);
  const [[rows]] = await duck(
    `copy (${query}) to '${path}' (format parquet${fieldIds && `, field_ids {${fieldIds}}`})`,
  );
  const sizes = { record_count: Number(rows), file_size_in_bytes: statSync(path).size };
  const data_file = { content: 0, file_path: path, file_format: "PARQUET", partition: [], ...sizes, ...file };
  const entry = { status: 1, snapshot_id: BigInt(snapshotId), sequence_number: PENDING, data_file };
  const added = await writeManifests({ files, metadata, snapshotId, nextPath: () => `${path}.avro` }, 0, [entry]);
  const snapshot = {
    ...head,
    "snapshot-id": snapshotId,
    "sequence-number": head["sequence-number"] + 1,
    "manifest-list": `${path}.list`,
  };
  await writeManifestList(files, snapshot, [...added, ...(await readManifestList(files, head))]);
  await lake.catalog("t").commit(base, { snapshots: [snapshot] });
}

async function dataFiles(lake) {
  const metadata = await lake.metadata("t");
  const planned = await planFiles(files, metadata, await readManifestList(files, currentSnapshot(metadata)), {
    limits: [],
  });
  return planned.map(({ path }) => path);
}

async function edit(lake, change) {
  const { file, metadata } = await lake.catalog("t").load();
  change(metadata, metadata.schemas.at(-1).fields);
  writeFileSync(file, toJson(metadata));
}

test("rows that were deleted by position stay deleted in every split, and through an overwrite", async () => {
  const lake = new Lake();
  await lake.append("t", "select i as id, i as file_row_number from range(130000) t(i)");
  const [path] = await dataFiles(lake);
  const deletes = `select '${path}' as file_path, i as pos from range(130000) t(i) where i % 64000 <> 1 union all select 'other', 1`;
  await add(lake, deletes, "file_path: 2147483546, pos: 2147483545", { content: 1 });
  expect(await lake.ids("t", { minPartitions: 4 })).toEqual([1, 64001, 128001]);
  const result = await lake.sql((db) =>
    db.iceberg("t").overwrite(db.sql`select 5 as id`, { where: db.expr`id < 100` }),
  );
  expect([result.deleted, await lake.ids("t")]).toEqual([1, [5, 64001, 128001]]);
  expect(await lake.sql((db) => db.iceberg("t").overwrite(db.sql`select 6 as id`))).toMatchObject({ deleted: 3 });
  expect(currentSnapshot(await lake.metadata("t")).summary).toMatchObject({
    "removed-delete-files": "2",
    "total-delete-files": "0",
  });
});

test("equality deletes take older rows of their partition, null included, even by a column that was dropped", async () => {
  const lake = new Lake();
  const rows =
    "from (values (1, 'a', {k: 'x'}), (2, 'a', null), (3, 'a', {k: 'y'}), (4, 'b', {k: 'x'})) t(id, kind, s)";
  await lake.append("t", rows, { partitionBy: "kind" });
  const file = { content: 2, equality_ids: [4], partition: [Buffer.from("a")] };
  await add(lake, "from (values ({k: 'x'}), ({k: null})) t(s)", "s: {__duckdb_field_id: 3, k: 4}", file);
  await lake.append("t", "select 5 as id, 'a' as kind, {k: 'x'} as s");
  expect(await lake.ids("t")).toEqual([3, 4, 5]);
  await edit(lake, (metadata, fields) => {
    metadata.schemas.push({ type: "struct", "schema-id": 1, fields: fields.slice(0, 2) });
    metadata["current-schema-id"] = 1;
  });
  expect(await lake.ids("t")).toEqual([3, 4, 5]);
});

test("a deletion vector gives its arrays, bitmaps and runs, and is checked", () => {
  const words = (...values) => Buffer.from(Uint16Array.from(values).buffer);
  const bitmap = Buffer.alloc(8192).fill(0xff, 0, 513);
  const body = Buffer.concat([
    Buffer.from("d1d33964", "hex"),
    words(1, 0, 0, 0, 0, 0, 12347, 2),
    Buffer.of(0b100),
    words(0, 1, 1, 4103, 2, 9, 3, 7),
    bitmap,
    words(1, 5, 9),
  ]);
  const blob = Buffer.concat([Buffer.alloc(4), body, Buffer.alloc(4)]);
  blob.writeUInt32BE(crc32(body), blob.length - 4);
  expect(deletedRanges(blob, "v")).toEqual([
    [3, 4],
    [7, 8],
    [65536, 65536 + 4104],
    [131077, 131087],
  ]);
  blob[40]++;
  expect(() => deletedRanges(blob, "v")).toThrow(/deletion vector in v is damaged/);
});

test("a field is found by id, by the name mapping, in the partition, or as its default", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as id, 'a' as kind, [{x: 1, y: 2}] as items", { partitionBy: "kind" });
  await add(lake, "select [{x: 3}] as items, 2 as key", "", { partition: [Buffer.from("b")] });
  await expect(lake.ids("t")).rejects.toThrow(/has no field ids.*Set the table's property schema.name-mapping.default/);
  await edit(lake, (metadata, fields) => {
    const [x, y] = fields[2].type.element.fields;
    [x.name, y.name] = ["y", "x"];
    fields.push({ id: 9, name: "day", required: true, type: "date", "initial-default": "2026-01-05" });
    const element = { "field-id": 4, names: ["element"], fields: [{ "field-id": x.id, names: ["x"] }] };
    const mapping = [
      { "field-id": 1, names: ["id", "key"] },
      { "field-id": 3, names: ["items"], fields: [element] },
    ];
    metadata.properties["schema.name-mapping.default"] = JSON.stringify(mapping);
  });
  const day = new Date("2026-01-05");
  expect(await lake.sql((db) => db.sql`from ${db.iceberg("t")} order by id`.collect())).toEqual([
    { id: 1, kind: "a", items: [{ y: 1, x: 2 }], day },
    { id: 2, kind: "b", items: [{ y: 3, x: null }], day },
  ]);
});

test("nanoseconds are read, and a function that takes none refuses only a value that has some", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as id, timestamptz '2026-01-05' as placed");
  await add(lake, "select 2 as id, '2026-01-05 00:00:00.000000007'::timestamptz_ns as placed", "id: 1, placed: 2");
  await edit(lake, (_, fields) => Object.assign(fields[1], { type: "timestamptz_ns" }));
  const select = (item, where) =>
    lake.sql((db) =>
      db.query(`select ${item} as v from t where ${where}`, { tables: { t: db.iceberg("t") } }).collect(),
    );
  expect(await select("epoch_ns(placed) % 1000", "id = 2")).toEqual([{ v: 7n }]);
  expect(await select("placed + interval 1 day", "id = 0 + 1")).toEqual([{ v: new Date("2026-01-06") }]);
  await expect(select("placed + interval 1 day", "id = 2")).rejects.toThrow(/placed is .*007.* does not fit/);
});

test("what is not supported, or is damaged, is refused by name", async () => {
  for (const [harm, message] of [
    [
      (lake) => add(lake, "select 2 as id", "id: 1", { file_format: "ORC" }),
      /is ORC. Flintwork reads Iceberg tables of Parquet/,
    ],
    [(lake) => add(lake, "select 1 as id", "id: 1", { content: 2, equality_ids: [1], file_format: "avro" }), /is AVRO/],
    [(lake) => add(lake, "select 2 as id", "id: 1", { key_metadata: Buffer.of(1) }), /is encrypted/],
    [(lake) => add(lake, "select 1 as other", "other: 7", { content: 2, equality_ids: [1] }), /lacks the column id/],
    [
      (lake) => edit(lake, (metadata) => Object.assign(metadata, { "format-version": 4 })),
      /version 4. Flintwork reads 1 to 3/,
    ],
    [
      (lake) => edit(lake, (_, [id]) => Object.assign(id, { type: "geometry" })),
      /type geometry, which is not supported/,
    ],
    [async (lake) => rmSync((await dataFiles(lake))[0]), /a file of an Iceberg table, is missing/],
    [
      async (lake) => {
        const list = currentSnapshot(await lake.metadata("t"))["manifest-list"];
        writeFileSync(list, readFileSync(list).subarray(0, -20));
      },
      /cannot be read \(it is cut short\)/,
    ],
  ]) {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    await harm(lake);
    await expect(lake.sql((db) => db.iceberg("t").collect())).rejects.toThrow(message);
  }
});
