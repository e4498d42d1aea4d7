import { appendFileSync, closeSync, openSync } from "node:fs";
import { crc32 } from "node:zlib";
import { known } from "../../core/known.ts";
import type { MapOutput } from "../../core/protocol/tasks.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { copyBatch } from "../codec/values.ts";
import { type Batches, drain } from "./batches.ts";
import { Flow } from "./flow.ts";
import { type Frame, toFrame } from "./frames.ts";
import { sizeOfRecord } from "./memory.ts";
import { readAt, SpillFile } from "./spill-file.ts";

const MIB = 2 ** 20;
const PINNED_BATCHES = 64;
/** A larger output is handed over as a file, which spares copying it whole in memory. */
const MOST_IN_MEMORY = 4 * MIB;

interface Block {
  size: number;
  held: Frame[];
  readonly spilled: { readonly at: number; readonly length: number }[];
}

/** Gathers frames into blocks, and stores the blocks back to back as one object. */
export class MapOutputWriter {
  readonly #blocks: Block[];
  #heldBytes = 0;
  #checksum = 0;
  #spill: SpillFile<unknown> | undefined;

  constructor(
    readonly task: TaskScope,
    blocks: number,
  ) {
    this.#blocks = Array.from({ length: blocks }, () => ({ size: 0, held: [], spilled: [] }));
  }

  append(blockIndex: number, frame: Frame): void {
    const block = this.#blocks[blockIndex] as Block;
    block.held.push(frame);
    block.size += frame.length;
    this.#checksum = crc32(frame.subarray(0, 4), this.#checksum);
    this.#heldBytes += frame.length;
    if (this.#heldBytes > Math.min(this.task.memory / 8, 128 * MIB)) this.#spillHeld();
  }

  async commit(): Promise<MapOutput> {
    const key = `${this.task.blobPrefix}blocks`;
    if (this.#spill || this.#heldBytes > MOST_IN_MEMORY) await this.task.blobs.upload(key, this.#assemble(this.#spill));
    else if (this.#heldBytes > 0) await this.task.blobs.put(key, concat(this.#blocks.flatMap((block) => block.held)));
    return { key, sizes: this.#blocks.map((block) => block.size), checksum: this.#checksum };
  }

  #spillHeld(): void {
    this.#spill ??= new SpillFile(this.task);
    for (const block of this.#blocks) {
      if (block.held.length === 0) continue;
      const bytes = concat(block.held.splice(0));
      block.spilled.push({ at: this.#spill.size, length: bytes.length });
      this.#spill.append(bytes);
    }
    this.#heldBytes = 0;
  }

  #assemble(spill: SpillFile<unknown> | undefined): string {
    const file = this.task.scratchFile();
    const out = openSync(file, "w");
    let fd: number | undefined;
    try {
      fd = spill && openSync(spill.path, "r");
      for (const block of this.#blocks) {
        this.task.progress();
        for (const { at, length } of block.spilled) appendFileSync(out, readAt(known(fd), at, length));
        for (const frame of block.held.splice(0)) appendFileSync(out, frame);
      }
    } finally {
      closeSync(out);
      if (fd !== undefined) closeSync(fd);
    }
    spill?.remove();
    return file;
  }
}

/** Unlike `Buffer.concat`, never a view of Node's shared pool, so it can be moved to another thread. */
export function concat(parts: readonly Uint8Array[]): Uint8Array {
  const whole = Buffer.allocUnsafeSlow(parts.reduce((total, part) => total + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export interface Buckets<T> {
  readonly count: number;
  readonly perBlock: number;
  /** The records are pairs, of which the reader takes only the key and the value. */
  readonly areUnpacked?: boolean | undefined;
  of(record: T): number;
}

/** The bytes depend on the records alone, not on how they were batched or on the task's memory. */
export async function writeShuffle<T>(input: Batches<T>, buckets: Buckets<T>, task: TaskScope): Promise<MapOutput> {
  const writer = new MapOutputWriter(task, Math.ceil(buckets.count / buckets.perBlock));
  const flushAt = Math.min(Math.max(buckets.count * 32 * 1024, MIB), 8 * MIB);
  const pending: T[] = [];
  let bytes = 0;
  let copied = 0;
  let batches = 0;
  let unpinAt = PINNED_BATCHES;

  function flush(): void {
    const byBucket = new Array<T[] | undefined>(buckets.count);
    for (let i = 0; i < pending.length; i++) {
      const bucket = buckets.of(pending[i] as T);
      byBucket[bucket] ??= [];
      byBucket[bucket].push(pending[i] as T);
    }
    for (const [bucket, records] of byBucket.entries()) {
      if (records) writer.append(Math.floor(bucket / buckets.perBlock), toFrame(records, bucket, buckets.areUnpacked));
    }
    task.metrics.shuffleRecordsWritten += pending.length;
    pending.length = bytes = copied = 0;
    unpinAt = batches + PINNED_BATCHES;
  }

  /** The few strings that a selective filter lets through would each keep a buffer of the input alive. */
  function unpinPending(): void {
    unpinAt = batches + PINNED_BATCHES;
    for (const copy of copyBatch(pending.splice(copied))) pending.push(copy);
    copied = pending.length;
  }

  if (input instanceof Flow) {
    const flow: Flow<T> = input;
    const stored = (record: T): T => {
      if (!buckets.areUnpacked || !Array.isArray(record) || record.length !== 2) return flow.stored(record);
      return [flow.stored(record.at(0)), flow.stored(record.at(1))] as T;
    };
    await flow.each((record) => {
      batches = flow.batchesRead;
      bytes += sizeOfRecord(record, task);
      pending.push(bytes >= flushAt ? record : stored(record));
      if (bytes >= flushAt) flush();
      if (batches >= unpinAt) unpinPending();
    });
  } else {
    await drain(input, task, (batch) => {
      for (let i = 0; i < batch.length; i++) {
        pending.push(batch[i] as T);
        bytes += sizeOfRecord(batch[i], task);
        if (bytes >= flushAt) flush();
      }
      if (++batches >= unpinAt) unpinPending();
    });
  }
  flush();
  return countWritten(await writer.commit(), task);
}

export function countWritten(output: MapOutput, task: TaskScope): MapOutput {
  for (const size of output.sizes) task.metrics.shuffleBytesWritten += size;
  return output;
}
