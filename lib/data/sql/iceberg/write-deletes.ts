// A task's part of removing rows: a file of position deletes for each data file that keeps some of its rows.
import { statSync } from "node:fs";
import { inParallel } from "../../../core/in-parallel.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import { POSITION_DELETES } from "../../tables/iceberg/manifest-schemas.ts";
import { keyOf } from "../../tables/iceberg/metadata.ts";
import { DELETED_PATH_ID, DELETED_POSITION_ID } from "../../tables/iceberg/plan-files.ts";
import type { Deleted } from "../../tables/iceberg/removal.ts";
import type { DuckDb } from "../duckdb.ts";
import { quoteName, quoteText } from "../sql-text.ts";
import { PLACE } from "./read-splits.ts";
import { fileNameOf, PARALLEL_UPLOADS } from "./write-files.ts";

const OPTIONS = `FORMAT parquet, COMPRESSION snappy, FIELD_IDS {file_path: ${DELETED_PATH_ID}, pos: ${DELETED_POSITION_ID}}`;

/** `query` has the columns of `PLACE`. */
export async function writeDeletes(db: DuckDb, query: string, folder: string, task: TaskScope): Promise<Deleted[]> {
  const [path, position, rows] = [PLACE.path, PLACE.position, PLACE.rows].map(quoteName);
  // Sorted by the path's hash, so that DuckDB can find one file's rows without reading the rest.
  await db.run(`CREATE TEMP TABLE deleted AS SELECT hash(${path}) AS path_hash, ${path} AS file_path, ${position} AS pos,
    ${rows} AS file_rows FROM (${query}) ORDER BY path_hash`);
  const found = await db.rows<[string, bigint, boolean]>(
    "SELECT file_path, count(*), count(*) = first(file_rows) FROM deleted GROUP BY 1 ORDER BY 1",
  );
  const copies: { path: string; rows: number; copy: string | undefined }[] = [];
  for (const [path, rows, isAll] of found) {
    const copy = isAll ? undefined : task.scratchFile();
    const own = `path_hash = hash(${quoteText(path)}) AND file_path = ${quoteText(path)}`;
    if (copy)
      await db.run(
        `COPY (SELECT file_path, pos FROM deleted WHERE ${own} ORDER BY pos) TO ${quoteText(copy)} (${OPTIONS})`,
      );
    copies.push({ path, rows: Number(rows), copy });
  }
  const upload = async ([index, { path, rows, copy }]: [number, (typeof copies)[number]]): Promise<Deleted> => {
    if (!copy) return { path, rows };
    const [file_path, { size }] = [`${folder}${fileNameOf(task, index)}-deletes.parquet`, statSync(copy)];
    await task.files.upload(keyOf(file_path), copy);
    task.metrics.bytesWritten += size;
    // These tell readers that it applies to one data file only.
    const bounds = [{ key: DELETED_PATH_ID, value: new TextEncoder().encode(path) }];
    const about = { referenced_data_file: path, lower_bounds: bounds, upper_bounds: bounds };
    const sizes = { record_count: rows, file_size_in_bytes: size };
    return { path, rows, file: { content: POSITION_DELETES, file_path, file_format: "PARQUET", ...sizes, ...about } };
  };
  return inParallel([...copies.entries()], upload, PARALLEL_UPLOADS);
}
