// What the driver learns from a table's footers: its columns, and how large each is.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inParallel } from "../../core/in-parallel.ts";
import type { BlobInfo, Blobs } from "../../core/ports.ts";
import type { Steps } from "../../core/runtime.ts";
import { isS3 } from "../paths.ts";
import { DuckDb } from "./duckdb.ts";
import { copyFooter, NotParquetError, readFooter } from "./sparse-file.ts";
import { type Column, quotePath } from "./sql-text.ts";

const FILES_PER_STEP = 1000;

export interface Footers {
  /** The different sets of columns that the files have. */
  readonly shapes: (readonly Column[])[];
  /** For each file, its index in `shapes`. It is -1 for one that is not Parquet, which fails only if it is scanned. */
  readonly shapeOf: number[];
  readonly rows: number;
  readonly chunks: Chunks[];
}

/** All of one leaf column's chunks. The range is that of a column of whole numbers. */
type Chunks = [path: string, bytes: number, least: number | null, greatest: number | null];

export function readParquet(paths: readonly string[]): string {
  return `read_parquet([${paths.map(quotePath).join(", ")}], hive_partitioning = false)`;
}

/** Whether a leaf, as `parquet_metadata` names it, is part of a column. */
export function isPartOf(path: string, column: string): boolean {
  return path === column || path.startsWith(`${column}, `);
}

export async function readFooters(steps: Steps, files: readonly BlobInfo[]): Promise<Footers> {
  const pages: Footers[] = [];
  for (let from = 0; from < files.length; from += FILES_PER_STEP) {
    const page = files.slice(from, from + FILES_PER_STEP);
    pages.push(await steps.step("read footers", [page], (io) => readPage(page, io.files)));
  }
  const shapes = new Map(pages.flatMap((page) => page.shapes).map((shape) => [JSON.stringify(shape), shape]));
  const keys = [...shapes.keys()];
  return {
    shapes: [...shapes.values()],
    shapeOf: pages.flatMap((page) => {
      const indexes = page.shapes.map((shape) => keys.indexOf(JSON.stringify(shape)));
      return page.shapeOf.map((index) => indexes[index] ?? -1);
    }),
    rows: pages.reduce((sum, { rows }) => sum + rows, 0),
    chunks: pages.flatMap(({ chunks }) => chunks),
  };
}

async function readPage(files: readonly BlobInfo[], blobs: Blobs): Promise<Footers> {
  const folder = mkdtempSync(join(tmpdir(), "flintwork-footers-"));
  try {
    const paths = await inParallel([...files.entries()], async ([index, file]) => {
      try {
        const footer = await readFooter(file, { files: blobs, metrics: { bytesRead: 0 } });
        if (!isS3(file.key)) return file.key;
        copyFooter({ ...file, size: footer.length + 4 }, footer, join(folder, String(index)));
        return join(folder, String(index));
      } catch (error) {
        if (error instanceof NotParquetError) return undefined;
        throw error;
      }
    });
    return await DuckDb.use((db) => describeFiles(db, paths));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function describeFiles(db: DuckDb, paths: readonly (string | undefined)[]): Promise<Footers> {
  const readable = paths.filter((path) => path !== undefined);
  if (readable.length === 0) return { shapes: [], shapeOf: paths.map(() => -1), rows: 0, chunks: [] };
  const list = `[${readable.map(quotePath).join(", ")}]`;
  const groups = await db.rows<[string[]]>(`
    SELECT list(file_name ORDER BY file_name) AS files FROM (
      SELECT file_name, list((name, type, duckdb_type, repetition_type, num_children) ORDER BY column_id) AS shape
      FROM parquet_schema(${list}) WHERE column_id > 0 GROUP BY file_name)
    GROUP BY shape ORDER BY files[1]`);
  const shapes: Column[][] = [];
  for (const [files] of groups) shapes.push(await db.describe(`FROM ${readParquet(files.slice(0, 1))}`));
  const shapeByPath = new Map(groups.flatMap(([files], index) => files.map((file) => [file, index])));
  const found = await db.rows<[...Chunks, number]>(`
    SELECT path_in_schema, sum(total_compressed_size)::DOUBLE, min(TRY_CAST(stats_min_value AS BIGINT))::DOUBLE,
      max(TRY_CAST(stats_max_value AS BIGINT))::DOUBLE, coalesce(sum(row_group_num_rows) FILTER (column_id = 0), 0)::DOUBLE
    FROM parquet_metadata(${list}) GROUP BY ALL ORDER BY ALL`);
  return {
    shapes,
    shapeOf: paths.map((path) => shapeByPath.get(path ?? "") ?? -1),
    rows: found.reduce((sum, row) => sum + row[4], 0),
    chunks: found.map(([path, bytes, least, greatest]) => [path, bytes, least, greatest]),
  };
}
