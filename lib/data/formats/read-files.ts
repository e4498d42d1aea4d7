import { CorruptFileError, PermanentError } from "../../core/errors.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { sizeOf } from "../codec/size-of.ts";
import type { Batches } from "../shuffle/batches.ts";
import { openAhead } from "./file-bytes.ts";
import type { FileOptions } from "./options.ts";
import type { Split } from "./splits.ts";

/** How one format reads a split. */
export interface SplitReader<S extends Split, Opened, T> {
  /** Called before the split's turn, so that its first bytes are on their way. */
  open(split: S): Opened;
  read(split: S, opened: Opened): Batches<T>;
  /** Throws if the file is damaged in a way that may first have shown as a bad record. */
  verify?(split: S): Promise<void>;
}

/** A file is left out whole or not at all, so one task must see all of it. */
export function mayCut({ onCorruptFile }: FileOptions): boolean {
  return onCorruptFile !== "skip";
}

/** A partition's records. It applies `onCorruptFile`, and tells the task which file each batch is from. */
export async function* readFiles<S extends Split, Opened, T>(
  splits: readonly S[],
  options: FileOptions,
  task: TaskScope,
  reader: SplitReader<S, Opened, T>,
): AsyncGenerator<T[]> {
  for (const [split, opened] of openAhead(splits, reader.open)) {
    task.inputFile = split.file.key;
    try {
      const batches = mayCut(options) ? reader.read(split, opened) : await readIfSound(split, opened, task, reader);
      for await (const batch of batches) {
        task.inputFile = split.file.key;
        yield batch;
      }
    } catch (error) {
      throw withAdvice(error);
    }
  }
  task.inputFile = undefined;
}

/** The same, for files that can be read without waiting, and of which none is to be skipped. */
export function* readFilesNow<S extends Split, T>(
  splits: readonly S[],
  task: TaskScope,
  read: (split: S) => Iterable<T[]>,
): Generator<T[]> {
  for (const split of splits) {
    task.inputFile = split.file.key;
    try {
      for (const batch of read(split)) {
        task.inputFile = split.file.key;
        yield batch;
      }
    } catch (error) {
      throw withAdvice(error);
    }
  }
  task.inputFile = undefined;
}

function withAdvice(error: unknown): unknown {
  if (!(error instanceof CorruptFileError)) return error;
  return new PermanentError(`${error.message} To skip such files, set onCorruptFile: "skip".`);
}

/** Reads a file to its end before giving any of it. One that is too large to hold is then read again. */
async function readIfSound<S extends Split, Opened, T>(
  split: S,
  opened: Opened,
  task: TaskScope,
  reader: SplitReader<S, Opened, T>,
): Promise<Batches<T>> {
  const { recordsRead, bytesRead, recordsSkipped } = task.metrics;
  const uncount = (): unknown => Object.assign(task.metrics, { recordsRead, bytesRead, recordsSkipped });
  const held: T[][] = [];
  let room = task.memory / 8;
  try {
    try {
      for await (const batch of reader.read(split, opened)) {
        if (room >= 0) room -= sizeOf(batch);
        if (room >= 0) held.push(batch);
        else held.length = 0;
      }
    } catch (error) {
      if (error instanceof PermanentError && !(error instanceof CorruptFileError)) await reader.verify?.(split);
      throw error;
    }
  } catch (error) {
    if (!(error instanceof CorruptFileError)) throw error;
    uncount();
    task.metrics.filesSkipped += 1;
    task.warn("skipped files", `Skipped the whole of ${error.message}`);
    return [];
  }
  if (room >= 0) return held;
  uncount();
  return reader.read(split, reader.open(split));
}
