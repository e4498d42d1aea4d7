import { statSync } from "node:fs";
import { PermanentError } from "../../../../core/errors.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import type { TaskScope } from "../../../../core/runtime.ts";
import { type DateNaming, FolderNamer } from "../../../hive-partitions.ts";
import type { Batches } from "../../../shuffle/batches.ts";
import { sortPairs } from "../../../shuffle/external-sorter.ts";
import type { StagedFile } from "../publishing/destination.ts";

/** A `Signature` is what must be the same in all the files of a table. */
export interface FileFormat<Signature = string | undefined> {
  readonly extension: string;
  /** Whether a file with no records is a valid one. */
  readonly writesEmpty: boolean;
  dateNaming?(column: string): DateNaming;
  open(file: string): FileWriter<Signature> | Promise<FileWriter<Signature>>;
}

export interface FileWriter<Signature = string | undefined> {
  /** Returns about how many bytes of memory the writer now holds. */
  write(records: readonly unknown[]): number;
  flush(): void;
  close(): Signature | Promise<Signature>;
}

export interface WrittenFile<Signature = string | undefined> extends StagedFile {
  readonly signature: Signature;
}

/** The records of further folders are sorted, and written after those of the open files. */
const MAX_OPEN_FILES = 1000;
const MAX_FILES = 20_000;
const MAX_HELD_BYTES = 64 * 2 ** 20;
const PARALLEL_UPLOADS = 16;

/** Memory is checked between writes, so a large batch is written in pieces. */
const RECORDS_PER_WRITE = 1024;

/** How much memory a task's writers may hold together. */
export function heldLimit(task: TaskScope): number {
  return Math.min(MAX_HELD_BYTES, task.memory / 6);
}

export function folderNamer(format: FileFormat<unknown>, partitionBy: readonly string[]): FolderNamer {
  const naming = (column: string): DateNaming => format.dateNaming?.(column) ?? "either";
  return new FolderNamer(partitionBy, naming);
}

/** Writes one partition to a scratch file for each folder, and stages them under keys that are this attempt's alone. */
export async function writePartition<Signature>(
  batches: Batches<unknown>,
  task: TaskScope,
  format: FileFormat<Signature>,
  partitionBy: readonly string[],
  staging: string,
): Promise<WrittenFile<Signature>[]> {
  const namer = folderNamer(format, partitionBy);
  const files = new PartFiles(task, format, staging);
  if (partitionBy.length === 0 && format.writesEmpty) await files.write("", []);

  async function* overflow(): AsyncGenerator<[folder: string, record: unknown][]> {
    for await (const batch of batches) {
      for (let from = 0; from < batch.length; from += RECORDS_PER_WRITE) {
        const left: [string, unknown][] = [];
        for (const [folder, records] of namer.group(batch.slice(from, from + RECORDS_PER_WRITE))) {
          if (files.admit(folder)) await files.write(folder, records);
          else for (const record of records) left.push([folder, record]);
        }
        if (left.length > 0) yield left;
      }
      task.metrics.recordsWritten += batch.length;
      task.progress();
    }
  }

  for (const pairs of await sortPairs(overflow(), true, task)) {
    for (const [folder, record] of pairs) await files.write(folder, [record]);
    task.progress();
  }
  const written = await files.finish();
  const about = {
    ...(namer.typedColumns.size > 0 && { typedColumns: [...namer.typedColumns] }),
    ...(namer.untypedDates.size > 0 && { untypedDates: [...namer.untypedDates] }),
  };
  return written.map((file) => ({ ...file, ...about }));
}

interface OpenFile<Signature> {
  readonly name: string;
  readonly scratch: string;
  readonly writer: FileWriter<Signature>;
  held: number;
  rows: number;
}

class PartFiles<Signature> {
  /** By folder, the first opened first. */
  private readonly open = new Map<string, OpenFile<Signature>>();
  private readonly folders = new Set<string>();
  private readonly written: WrittenFile<Signature>[] = [];
  private held = 0;

  constructor(
    private readonly task: TaskScope,
    private readonly format: FileFormat<Signature>,
    private readonly staging: string,
  ) {}

  /** Says whether the folder can be written to without finishing another's file. */
  admit(folder: string): boolean {
    if (this.folders.add(folder).size > MAX_FILES) {
      throw new PermanentError(
        `partitionBy would make one task write over ${MAX_FILES} files, such as ${folder}. ` +
          "Partition by a field with fewer values, or sortBy that field first.",
      );
    }
    return this.open.has(folder) || this.open.size < MAX_OPEN_FILES;
  }

  async write(folder: string, records: readonly unknown[]): Promise<void> {
    const file = this.open.get(folder) ?? (await this.begin(folder));
    file.rows += records.length;
    this.account(file, file.writer.write(records));
    if (this.held > heldLimit(this.task)) this.flushLargest();
  }

  async finish(): Promise<WrittenFile<Signature>[]> {
    while (this.open.size > 0) await this.stageOldest();
    return this.written;
  }

  /** Flushes only the larger files. The others keep growing, so that they are not cut into tiny row groups. */
  private flushLargest(): void {
    const mean = this.held / this.open.size;
    for (const file of this.open.values()) {
      if (file.held < mean) continue;
      file.writer.flush();
      this.account(file, 0);
    }
  }

  private account(file: OpenFile<Signature>, held: number): void {
    this.held += held - file.held;
    file.held = held;
  }

  private async begin(folder: string): Promise<OpenFile<Signature>> {
    if (this.open.size >= MAX_OPEN_FILES) await this.stageOldest();
    const part = String(this.task.context.partitionId).padStart(5, "0");
    const scratch = this.task.scratchFile();
    const writer = await this.format.open(scratch);
    const file = { name: `${folder}part-${part}${this.format.extension}`, scratch, writer, held: 0, rows: 0 };
    this.open.set(folder, file);
    return file;
  }

  private async stageOldest(): Promise<void> {
    const { task } = this;
    const uploads: [key: string, scratch: string][] = [];
    // One at a time, because closing a file can take memory.
    for (const [folder, file] of [...this.open].slice(0, PARALLEL_UPLOADS)) {
      const key = `${this.staging}${task.taskId}-${this.written.length}`;
      const signature = await file.writer.close();
      const { size } = statSync(file.scratch);
      this.written.push({ key, name: file.name, size, rows: file.rows, signature });
      this.open.delete(folder);
      this.account(file, 0);
      task.metrics.bytesWritten += size;
      uploads.push([key, file.scratch]);
    }
    await inParallel(uploads, (upload) => task.files.upload(...upload));
    task.progress();
  }
}
