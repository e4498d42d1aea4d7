import { parquetMetadata } from "hyparquet";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { parquetSource } from "../../../lib/data/tables/index.ts";
import { Workspace } from "../../data/formats/workspace.ts";
import { run, upTo } from "./run.ts";

/** `b` has a sound footer and first row group, so its damage shows only after rows have been read. */
function table() {
  const file = () =>
    parquetWriteBuffer({ columnData: [{ name: "n", data: upTo(300), type: "INT32" }], rowGroupSize: 100 });
  const last = parquetMetadata(file()).row_groups.at(-1)?.columns[0]?.meta_data;
  const start = Number(last?.dictionary_page_offset ?? last?.data_page_offset);
  return new Workspace({
    "t/a.parquet": Buffer.from(file()),
    "t/b.parquet": Buffer.from(file()).fill(0xff, start, start + 40),
    "t/c.parquet": Buffer.from(file()).subarray(0, -20),
  });
}

test("a corrupt Parquet file is left out whole, and named", async () => {
  const space = table();
  await expect(space.read(parquetSource("t"))).rejects.toThrow(/b\.parquet.*onCorruptFile/);
  const rows = await space.read(parquetSource("t", { onCorruptFile: "skip", pathColumn: "file" }), 500);
  expect(rows).toEqual(upTo(300).map((n) => ({ n, file: space.path("t/a.parquet") })));
  expect(space.warnings).toEqual([expect.stringContaining("b.parquet"), expect.stringContaining("c.parquet")]);
});

test("count does not take a skipped file's rows from its footer", async () => {
  const path = table().path("t");
  expect(await run((sc) => sc.parquet(path, { onCorruptFile: "skip" }).count())).toBe(300);
});

test("an error names the Parquet file that its row came from", async () => {
  const path = table().path("t/a.parquet");
  const failing = run(
    (sc) =>
      sc
        .parquet(path)
        .map((row) => JSON.parse(`{${row.n}`))
        .count(),
    { conf: { "task.maxFailures": 1 } },
  );
  await expect(failing).rejects.toThrow(`(while reading ${path})`);
});
