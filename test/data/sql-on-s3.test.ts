import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { S3Blobs, s3Client } from "../../lib/backends/aws/s3-blobs.ts";
import { startEmulators } from "../../lib/backends/local-cluster/emulators.ts";
import { DuckDb } from "../../lib/data/sql/duckdb.ts";
import { parquetTable } from "../../lib/data/sql/parquet-table.ts";
import { folderOf } from "../api/sql/folder.ts";
import { Workspace } from "./formats/workspace.ts";

test("a scan on S3 fetches only the row groups and columns that it reads, and their Bloom filters", async () => {
  const emulators = await startEmulators();
  onTestFinished(() => emulators.close());
  await emulators.createBucket("data");
  const rows = "select md5(i::varchar) as text, i, {n: i % 7} as s, (i % 5)::varchar as kind from range(40960) t(i)";
  const bytes = readFileSync((await folderOf({ "a.parquet": rows }, ", row_group_size 4096"))("a.parquet"));
  const size = bytes.length;
  const space = new Workspace({}, new S3Blobs(s3Client(emulators.connection)));
  await space.files.put("s3://data/t/a.parquet", bytes);
  const steps = space.steps({});
  const source = parquetTable("s3://data/t", {});
  const table = await source.open(steps);

  async function select(items: string, names: string[], where: string, limits = [], wanted = []) {
    const columns = (await table.describe(steps)).columns.filter(({ name }) => names.includes(name));
    const request = { columns: columns.map((each) => ({ ...each, as: each.name })), limits };
    const { partitions, common } = await table.scan(steps, request);
    return DuckDb.use(async (db) => {
      const rows = await source.read(partitions.flat(), { db, task: space.task(0), request, wanted }, common);
      return db.rows(`select ${items} from (${rows}) where ${where}`);
    });
  }

  const limits = [{ name: "i", type: "BIGINT", operator: "=", values: ["5003", "30003"] }];
  const found = await select("i, s.n", ["i", "s", "kind"], "i in (5003, 30003) and kind = '3'", limits);
  expect(found).toEqual([
    [5003n, 5n],
    [30003n, 1n],
  ]);
  // A join's keys do as a filter does.
  const wanted = [{ as: "i", keys: "select unnest([7, null, 40000]) as key" }];
  expect(await select("count(*)", ["i"], "true", [], wanted)).toEqual([[2n * 4096n]]);
  expect(await select("count(*)", [], "true")).toEqual([[40960n]]);
  expect(space.metrics.bytesRead).toBeLessThan(size / 6);
});
