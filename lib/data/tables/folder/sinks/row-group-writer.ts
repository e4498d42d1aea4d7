import { renameSync, rmSync, statSync } from "node:fs";
import { PermanentError } from "../../../../core/errors.ts";
import { infoOf } from "../../../../core/file-info.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import { emptyMetrics } from "../../../../core/protocol/tasks.ts";
import type { TaskScope } from "../../../../core/runtime.ts";
import { sizeOf } from "../../../codec/size-of.ts";
import type { Columns } from "../../../columns/column-type.ts";
import { asRow, type Row } from "../../../columns/rows.ts";
import type { SaveSchema } from "../../../columns/save-schema.ts";
import type { ParquetSaveOptions } from "../../../formats/options.ts";
import { type Codec, FileEncoder, loadCodec } from "../../../formats/parquet/file-encoder.ts";
import { readRowGroups } from "../../../formats/parquet/read-row-groups.ts";
import { wholeFile } from "../../../formats/splits.ts";
import type { StagedFile } from "../publishing/destination.ts";
import { type FileWriter, heldLimit } from "./write-partition.ts";

const MAX_GROUP_ROWS = 200_000;
const SMALL_FILE = 64 * 1024;
const PARALLEL_SMALL_FILES = 8;

/** What all the files of one task share. */
export interface WriteScope {
  readonly task: TaskScope;
  readonly schema: SaveSchema;
  readonly codec: Codec;
}

export async function openScope(task: TaskScope, schema: SaveSchema, options: ParquetSaveOptions): Promise<WriteScope> {
  return { task, schema, codec: await loadCodec(options.compression) };
}

/**
 * Holds rows, and writes a row group at each flush. A file's columns are fixed by its first row group, so if later rows
 * need others, it goes on in a new piece, and the pieces are joined when it is closed.
 */
export class RowGroupWriter implements FileWriter<Columns> {
  private readonly pieces: FileEncoder[] = [];
  private rows: Row[] = [];
  private held = 0;

  constructor(
    private readonly file: string,
    private readonly scope: WriteScope,
  ) {}

  write(records: readonly unknown[]): number {
    for (const record of records) {
      const row = asRow(record, "saveAsParquet");
      this.scope.schema.see(row);
      this.held += sizeOf(row);
      // A copy, in case the program fills one object again for each batch.
      if (this.rows.push({ ...row }) >= MAX_GROUP_ROWS) this.flush();
    }
    return this.held;
  }

  flush(): void {
    if (this.rows.length > 0) this.currentPiece().writeGroup(this.rows);
    this.rows = [];
    this.held = 0;
  }

  async close(): Promise<Columns> {
    this.flush();
    const last = this.currentPiece();
    last.finish();
    if (this.pieces.length === 1) {
      renameSync(last.file, this.file);
    } else {
      const pieces = this.pieces.map(({ file }) => infoOf(file, statSync(file, { bigint: true })) as BlobInfo);
      await rewrite(pieces, this.file, last.columns, this.scope);
      for (const { key } of pieces) rmSync(key);
    }
    return last.columns;
  }

  private currentPiece(): FileEncoder {
    const { task, schema, codec } = this.scope;
    const columns = schema.columns();
    const last = this.pieces.at(-1);
    if (last?.columns === columns) return last;
    last?.finish();
    const piece = new FileEncoder(task.scratchFile(), columns, schema, codec);
    this.pieces.push(piece);
    return piece;
  }
}

/** Stages files again with other columns, and returns by each old key where its replacement is. */
export function restage(
  files: readonly StagedFile[],
  columns: Columns,
  staging: string,
  scope: WriteScope,
): Promise<[string, Pick<StagedFile, "key" | "size">][]> {
  const { task } = scope;
  let count = 0;
  async function one(file: StagedFile): Promise<[string, Pick<StagedFile, "key" | "size">]> {
    const key = `${staging}${task.taskId}-${count++}`;
    const staged = await task.files.head(file.key);
    if (staged?.size !== file.size) throw new PermanentError(`${file.key} was changed or removed during the save.`);
    const scratch = task.scratchFile();
    await rewrite([staged], scratch, columns, scope);
    const { size } = statSync(scratch);
    await task.files.upload(key, scratch);
    task.metrics.bytesWritten += size;
    return [file.key, { key, size }];
  }
  return inParallel(files, one, files.every(({ size }) => size < SMALL_FILE) ? PARALLEL_SMALL_FILES : 1);
}

/** Writes the rows of files that this save wrote into the local file `to`, with other columns. */
async function rewrite(from: readonly BlobInfo[], to: string, columns: Columns, scope: WriteScope): Promise<void> {
  const { task, schema, codec } = scope;
  const encoder = new FileEncoder(to, columns, schema, codec);
  const files = from.map((file) => ({ ...file, rootLength: file.key.length }));
  // These are not the job's input, so they are not counted as read.
  const reader: TaskScope = Object.create(task, { metrics: { value: emptyMetrics() } });
  let rows: Row[] = [];
  let held = 0;
  for await (const batch of readRowGroups(files.map(wholeFile), { readAs: schema.readAs }, reader)) {
    rows.push(...(batch as Row[]));
    held += sizeOf(batch);
    if (rows.length < MAX_GROUP_ROWS && held < heldLimit(task)) continue;
    encoder.writeGroup(rows);
    rows = [];
    held = 0;
  }
  if (rows.length > 0) encoder.writeGroup(rows);
  encoder.finish();
}
