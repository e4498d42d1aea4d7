import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { DuckDb } from "./duckdb.ts";
import { quoteText } from "./sql-text.ts";

export interface CopiedFile {
  readonly path: string;
  /**
   * For several text files DuckDB gives only the total. Each file then counts as one row, and the first gets the rest.
   */
  readonly rows: number;
  readonly size: number;
  /** Its rows' value in the column that they were split by. */
  readonly key?: string;
}

export interface Copying {
  /** The options of `COPY`. */
  readonly format: string;
  /** Each value of this column gets files of its own, which leave it out. */
  readonly partBy?: string;
  /** Those values, if they are known and the query can be run again at little cost. */
  readonly parts?: readonly string[];
  /** Another file is begun past this size. */
  readonly fileBytes?: number;
}

/** Up to this many parts, one pass for each is faster than DuckDB's partitioned write. */
const MAX_PASSES = 8;

/** Writes a query's rows to one local file or, if they are to be split, to files in a folder. */
export async function copyTo(db: DuckDb, query: string, path: string, how: Copying): Promise<CopiedFile[]> {
  const { format, partBy, parts, fileBytes } = how;
  if (parts && parts.length <= MAX_PASSES) {
    const files: CopiedFile[] = [];
    for (const [at, key] of parts.entries()) {
      const own = `SELECT * EXCLUDE (${partBy}) FROM (${query}) WHERE ${partBy} = ${quoteText(key)}`;
      files.push(...(await copyTo(db, own, `${path}-${at}`, { format, fileBytes })).map((file) => ({ ...file, key })));
    }
    return files;
  }
  const parting = [partBy && `PARTITION_BY (${partBy})`, fileBytes && `FILE_SIZE_BYTES ${fileBytes}`].filter(Boolean);
  const copy = (...options: string[]): string =>
    `COPY (${query}) TO ${quoteText(path)} (${[format, ...parting, ...options]})`;
  if (parting.length === 0) return [{ path, rows: Number((await db.rows(copy()))[0]?.[0]), size: statSync(path).size }];
  const files = format.startsWith("FORMAT parquet")
    ? await db.rows<[string, bigint]>(copy("RETURN_STATS"))
    : (await db.rows<[bigint, string[]]>(copy("RETURN_FILES"))).flatMap(([rows, paths]) =>
        paths.map((file, index) => [file, index > 0 ? 1 : Number(rows) - paths.length + 1] as const),
      );
  return files
    .map(([file, rows]) => {
      const key = partBy && basename(dirname(file)).slice(partBy.length + 1);
      return { path: file, rows: Number(rows), size: statSync(file).size, key };
    })
    .sort((a, b) => a.path.length - b.path.length || (a.path < b.path ? -1 : 1));
}
