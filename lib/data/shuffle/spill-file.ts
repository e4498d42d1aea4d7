import { appendFileSync, closeSync, openSync, readSync, rmSync } from "node:fs";
import type { TaskScope } from "../../core/runtime.ts";
import { FRAME_HEADER, type Frame, lengthOf, recordsIn, toFrame } from "./frames.ts";

/** Frames on the task's local disk. Synchronous, so that whatever reads them can feed `mapPartitions`. */
export class SpillFile<T> {
  readonly path: string;
  size = 0;

  /** A file that `isChosen` was asked for by the program, so it is no sign of too little memory. */
  constructor(
    readonly task: TaskScope,
    private readonly isChosen = false,
  ) {
    this.path = task.scratchFile();
  }

  append(frames: Uint8Array): void {
    try {
      appendFileSync(this.path, frames);
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code !== "ENOSPC") throw cause;
      throw new Error("The executor's disk filled up while spilling. Use more partitions or a larger disk.", { cause });
    }
    this.size += frames.length;
    if (!this.isChosen) this.task.metrics.bytesSpilled += frames.length;
  }

  write(batches: Iterable<readonly T[]>): this {
    for (const batch of batches) {
      this.task.progress();
      if (batch.length > 0) this.append(toFrame(batch));
    }
    return this;
  }

  *read(): Generator<T[]> {
    if (this.size > 0) for (const frame of readFrames(openSync(this.path, "r"))) yield recordsIn(frame);
  }

  *readOnce(): Generator<T[]> {
    yield* this.read();
    this.remove();
  }

  remove(): void {
    rmSync(this.path, { force: true });
  }
}

/** Closes the file when it ends or is abandoned. */
export function* readFrames(fd: number): Generator<Frame> {
  try {
    const header = Buffer.alloc(FRAME_HEADER);
    for (let at = 0; readSync(fd, header, 0, FRAME_HEADER, at) > 0; at += lengthOf(header)) {
      yield readAt(fd, at, lengthOf(header));
    }
  } finally {
    closeSync(fd);
  }
}

export function readAt(fd: number, at: number, length: number): Uint8Array {
  const bytes = Buffer.allocUnsafe(length);
  if (length === 0 || readSync(fd, bytes, 0, length, at) < length) throw new Error("A spill file is damaged");
  return bytes;
}
