// Rows cross an exchange as Parquet files, cut into the frames of an ordinary shuffle. DuckDB writes and reads them.
import { appendFileSync, closeSync, openSync, rmSync } from "node:fs";
import { crc32 } from "node:zlib";
import type { MapOutput } from "../../core/protocol/tasks.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { fetchFrames, shuffleRanges } from "../shuffle/fetch-frames.ts";
import { recordsIn, tagOf, toFrame } from "../shuffle/frames.ts";
import { countWritten, MapOutputWriter } from "../shuffle/map-output-writer.ts";
import { readAt } from "../shuffle/spill-file.ts";
import { carrierOf } from "./carriers.ts";
import { type CopiedFile, copyTo } from "./copy-to.ts";
import type { DuckDb } from "./duckdb.ts";
import { readParquet } from "./parquet-footers.ts";
import { type Column, noRows, quoteName, selectList } from "./sql-text.ts";
import type { ScanRequest } from "./table-source.ts";

const FRAME_BYTES = 4 * 2 ** 20;

/** Dictionaries, and the Bloom filters made from them, cost more to build than they save in files that are read once. */
const FORMAT = "FORMAT parquet, COMPRESSION snappy, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 1024";

export interface Outgoing {
  /** With several buckets, it has a column `bucket` too. */
  readonly query: string;
  readonly columns: readonly Column[];
  readonly buckets: number;
  readonly isVolatile: boolean;
}

export async function writeExchange(db: DuckDb, outgoing: Outgoing, task: TaskScope): Promise<MapOutput> {
  const { query, columns, buckets } = outgoing;
  const items = columns.map(({ name, type }) =>
    carrierOf(type) === type ? quoteName(name) : `CAST(${quoteName(name)} AS ${carrierOf(type)}) AS ${quoteName(name)}`,
  );
  const select = `SELECT ${selectList(items)}${buckets > 1 ? ", bucket" : ""} FROM (${query})`;
  const written = await copyTo(db, select, task.scratchFile(), {
    format: FORMAT,
    partBy: buckets > 1 ? "bucket" : undefined,
  });
  const files = written.filter(({ rows }) => rows > 0);
  const checksum = await checksumOf(db, files, outgoing);
  const writer = new MapOutputWriter(task, buckets);
  for (const { path, size, rows, key } of files) {
    const fd = openSync(path, "r");
    try {
      // The frame that begins a file is tagged with its rows.
      for (let at = 0; at < size; at += FRAME_BYTES) {
        const bytes = readAt(fd, at, Math.min(FRAME_BYTES, size - at));
        writer.append(Number(key ?? 0), toFrame([bytes], at === 0 ? Math.min(rows, 2 ** 32 - 1) : 0));
      }
    } finally {
      closeSync(fd);
    }
    rmSync(path);
    task.metrics.shuffleRecordsWritten += rows;
    task.progress();
  }
  return { ...countWritten(await writer.commit(), task), checksum };
}

/**
 * A checksum of the rows, not of the bytes, because their order may change when a rerun spills. Rows that depend only
 * on files and earlier stages are just counted.
 */
async function checksumOf(
  db: DuckDb,
  files: readonly CopiedFile[],
  { buckets, isVolatile }: Outgoing,
): Promise<number> {
  const counts = new Array<number>(buckets).fill(0);
  for (const { key, rows } of files) counts[Number(key ?? 0)] = (counts[Number(key ?? 0)] ?? 0) + rows;
  const from = isVolatile && files.length > 0 && readParquet(files.map(({ path }) => path));
  return crc32(String([counts, from && (await db.rows(`SELECT sum(hash(*COLUMNS(*))) FROM ${from}`))]));
}

export interface Incoming {
  readonly shuffleId: number;
  readonly maps: readonly number[];
  readonly buckets: readonly [from: number, to: number];
  readonly columns: ScanRequest["columns"];
}

/** Returns the query that reads the rows, which are in the order of their maps. */
export async function readExchange({ shuffleId, maps, buckets, columns }: Incoming, task: TaskScope): Promise<string> {
  const [from, to] = buckets;
  const byBucket = Array.from({ length: to - from }, (_, index) => shuffleRanges(task, shuffleId, maps, from + index));
  // A map's neighbouring buckets lie side by side, and take one request.
  const ranges = (byBucket[0] ?? []).map((range, map) => ({ ...range, end: byBucket.at(-1)?.[map]?.end ?? range.end }));
  const paths: string[] = [];
  for await (const frames of fetchFrames(ranges, task)) {
    for (const frame of frames) {
      if (tagOf(frame) > 0) paths.push(task.scratchFile());
      task.metrics.shuffleRecordsRead += tagOf(frame);
      for (const bytes of recordsIn<Uint8Array>(frame)) appendFileSync(paths.at(-1) as string, bytes);
    }
    task.progress();
  }
  if (paths.length === 0) return noRows(columns.map(({ as, type }) => ({ name: as, type })));
  const items = columns.map(({ name, type, as }) => `CAST(${quoteName(name)} AS ${type}) AS ${as}`);
  return `SELECT ${selectList(items)} FROM ${readParquet(paths)}`;
}
