import type { Conf } from "../../core/conf/settings.ts";
import type { Steps, TaskScope } from "../../core/runtime.ts";
import type { InputColumn } from "../columns/column-type.ts";
import type { InputFile } from "../paths.ts";
import type { Batches } from "../shuffle/batches.ts";
import type { ReadOptions } from "./options.ts";

/** The records of a file that begin from byte `start` up to, not including, byte `end`. */
export interface Split {
  readonly file: InputFile;
  readonly start: number;
  readonly end: number;
}

/** How files of one kind become records. */
export interface RecordFormat<T, S extends Split = Split> {
  /** In the driver: the splits of each partition. */
  cut(steps: Steps, files: readonly InputFile[]): S[][] | Promise<S[][]>;
  read(splits: readonly S[], task: TaskScope): Batches<T>;
  count?(splits: readonly S[], task: TaskScope): Promise<number>;
  /** In the driver: the types that the files give their columns. */
  columns?(steps: Steps, files: readonly InputFile[]): Promise<ReadonlyMap<string, InputColumn>>;
}

/** Opening a file takes about as long as reading this many bytes. */
const OPEN_COST = 512 * 1024;

/** Less than this is not worth a task of its own. */
const MIN_SPLIT_BYTES = 4 * 1024 * 1024;

export function totalBytes(files: readonly InputFile[]): number {
  return files.reduce((sum, file) => sum + file.size, 0);
}

/** At most `count` items, evenly from the first to the last. */
export function spread<T>(items: readonly T[], count: number): readonly T[] {
  if (items.length <= count) return items;
  return Array.from({ length: count }, (_, at) => items[Math.round((at * (items.length - 1)) / (count - 1))] as T);
}

export function splitSize(files: readonly InputFile[], conf: Conf, { minPartitions }: ReadOptions): number {
  const bytes = totalBytes(files);
  const most = conf["files.maxPartitionBytes"];
  const perCore = (bytes + files.length * OPEN_COST) / conf["default.parallelism"];
  // Every core gets as many partitions as the next, with slack for files of nearly equal size.
  const even = Math.ceil((perCore / Math.max(1, Math.ceil(perCore / most))) * 1.05);
  const usual = Math.min(most, Math.max(MIN_SPLIT_BYTES, even));
  return minPartitions ? Math.min(usual, sizeForAtLeast(minPartitions, files)) : usual;
}

/**
 * Files of nearly equal size stay whole if there are enough of them. Otherwise those just above the mean would be split
 * in two.
 */
function sizeForAtLeast(partitions: number, files: readonly InputFile[]): number {
  const share = Math.max(1, Math.floor(totalBytes(files) / partitions));
  const largest = files.reduce((most, file) => Math.max(most, file.size), share);
  const enough = largest <= 1.1 * share && packSplits(files.map(wholeFile), largest).length >= partitions;
  return enough ? largest : share;
}

export function wholeFile(file: InputFile): Split {
  return { file, start: 0, end: file.size };
}

export function cutEvenly(file: InputFile, size: number): Split[] {
  const count = Math.max(1, Math.ceil(file.size / size));
  const at = (index: number): number => Math.round((file.size / count) * index);
  return Array.from({ length: count }, (_, index) => ({ file, start: at(index), end: at(index + 1) }));
}

/** Each file whole, or cut anywhere if `mayCut` says so, and then packed. */
export function cutAndPack(
  files: readonly InputFile[],
  size: number,
  mayCut: (file: InputFile) => boolean = () => false,
): Split[][] {
  return packSplits(
    files.flatMap((file) => (mayCut(file) ? cutEvenly(file, size) : wholeFile(file))),
    size,
  );
}

/** Lets small files share a partition. The order is kept. */
export function packSplits<S extends Split>(splits: readonly S[], size: number): S[][] {
  const partitions: S[][] = [];
  let room = -1;
  for (const split of splits) {
    const bytes = split.end - split.start;
    if (bytes > room) {
      partitions.push([]);
      room = size;
    }
    partitions.at(-1)?.push(split);
    room -= bytes + OPEN_COST;
  }
  return partitions;
}
