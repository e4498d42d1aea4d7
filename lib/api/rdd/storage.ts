import { openSync } from "node:fs";
import { PermanentError } from "../../core/errors.ts";
import type { BlockId } from "../../core/protocol/tasks.ts";
import type { TaskScope } from "../../core/runtime.ts";
import type { Batches } from "../../data/shuffle/batches.ts";
import { drain } from "../../data/shuffle/batches.ts";
import { fetchFrames } from "../../data/shuffle/fetch-frames.ts";
import { type Frame, recordsIn, splitFrames, toFrame } from "../../data/shuffle/frames.ts";
import { concat, MapOutputWriter } from "../../data/shuffle/map-output-writer.ts";
import { readFrames, SpillFile } from "../../data/shuffle/spill-file.ts";
import type { StorageLevel, StoredPartition } from "./node.ts";

export async function readCached<T>(id: BlockId, task: TaskScope): Promise<Iterable<T[]> | undefined> {
  const block = await task.blocks.get(id);
  if (!block) return undefined;
  if ("chunks" in block)
    return readBack(
      block.chunks.flatMap((chunk) => splitFrames(chunk).frames),
      task,
    );
  try {
    return readBack(readFrames(openSync(block.file, "r")), task);
  } catch (error) {
    // Another thread's block has just evicted it.
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** Stores the whole partition, if its level has room for it, and gives its records back. */
export async function writeCached<T>(
  id: BlockId,
  level: StorageLevel,
  batches: Batches<T>,
  task: TaskScope,
): Promise<Iterable<T[]>> {
  let room = level === "DISK_ONLY" ? 0 : task.memory * task.conf["memory.storageFraction"];
  const frames: Frame[] = [];
  let file: SpillFile<T> | undefined;
  await drain(batches, task, (batch) => {
    const frame = toFrame(batch);
    frames.push(frame);
    room -= frame.length;
    if (room >= 0) return;
    file ??= new SpillFile(task, level === "DISK_ONLY");
    for (const held of frames.splice(0)) file.append(held);
  });
  const useDisk = level !== "MEMORY_ONLY";
  if (!file) {
    await task.blocks.put(id, { chunks: [concat(frames)] }, useDisk);
    return decode(frames);
  }
  // Opened first, because the cache moves the file.
  const fd = openSync(file.path, "r");
  if (useDisk) await task.blocks.put(id, { file: file.path }, true);
  return decode(readFrames(fd));
}

export async function writeCheckpoint<T>(batches: Batches<T>, task: TaskScope): Promise<StoredPartition> {
  const writer = new MapOutputWriter(task, 1);
  await drain(batches, task, (batch) => writer.append(0, toFrame(batch)));
  const { key, sizes } = await writer.commit();
  return { key, size: sizes[0] ?? 0 };
}

export async function* readCheckpoint<T>({ key, size }: StoredPartition, task: TaskScope): AsyncGenerator<T[]> {
  const lost = (how: string): Error =>
    new PermanentError(
      `The checkpoint ${key} is ${how}, and a checkpointed RDD cannot be computed again. Start a new run.`,
    );
  for await (const frames of fetchFrames([{ key, start: 0, end: size, lost }], task)) yield* readBack<T>(frames, task);
}

/** Frames that an earlier task stored, which are this one's input. */
function* readBack<T>(frames: Iterable<Frame>, { metrics }: TaskScope): Generator<T[]> {
  for (const frame of frames) {
    const records = recordsIn<T>(frame);
    metrics.cacheRecordsRead += records.length;
    metrics.cacheBytesRead += frame.length;
    yield records;
  }
}

function* decode<T>(frames: Iterable<Frame>): Generator<T[]> {
  for (const frame of frames) yield recordsIn(frame);
}
