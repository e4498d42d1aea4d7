import type { TaskScope } from "../../core/runtime.ts";
import { isS3 } from "../paths.ts";
import type { Batches } from "../shuffle/batches.ts";
import { type Decoding, isPlain, type ReadScope, readChunks, verifyPacking } from "./file-bytes.ts";
import { type LineBlock, type LineBytes, LineCutter, type LineSplit, recordLimit } from "./line-cutter.ts";
import type { TextFileOptions } from "./options.ts";
import { mayCut, readFiles, readFilesNow } from "./read-files.ts";
import { cutAndPack, type RecordFormat, splitSize } from "./splits.ts";
import type { Chunks } from "./unpack.ts";

/** Turns one split's lines into records. */
export interface LineParser<T> {
  parse(block: LineBlock): T[];
  end?(): T[];
}

/** What a parser knows of the split that it reads. */
export interface ParseScope<S extends LineSplit = LineSplit> {
  readonly split: S;
  readonly task: TaskScope;
  place(line: number): string;
}

/** Small batches are freed while still in the young generation, which keeps garbage collection cheap. */
export const BLOCK_BYTES = 96 * 1024;

/** A format with one record on each line, so that its files can be cut anywhere. */
export function linesFormat<T>(
  options: TextFileOptions,
  createParser: (scope: ParseScope) => LineParser<T>,
): RecordFormat<T> {
  return {
    cut: ({ conf }, files) =>
      cutAndPack(files, splitSize(files, conf, options), (file) => mayCut(options) && isPlain(file, options)),
    read: (splits, task) => readLines(splits, options, task, createParser),
  };
}

export function readLines<T, S extends LineSplit>(
  splits: readonly S[],
  options: TextFileOptions,
  task: TaskScope,
  createParser: (scope: ParseScope<S>) => LineParser<T>,
): Batches<T> {
  const open = (split: S, scope: ReadScope = task): LineReader =>
    new LineReader(split, options, scope, recordLimit(task.memory));
  const parserOf = (split: S, { cutter }: LineReader): LineParser<T> =>
    createParser({ split, task, place: (line) => cutter.place(line) });
  const counted = (batch: T[] = []): T[][] => {
    task.metrics.recordsRead += batch.length;
    task.progress();
    return batch.length > 0 ? [batch] : [];
  };
  function* now(split: S, reader: LineReader): Generator<T[]> {
    const parser = parserOf(split, reader);
    for (const block of reader) yield* counted(parser.parse(block));
    yield* counted(parser.end?.());
  }
  async function* later(split: S, reader: LineReader): AsyncGenerator<T[]> {
    const parser = parserOf(split, reader);
    for await (const block of reader) yield* counted(parser.parse(block));
    yield* counted(parser.end?.());
  }
  if (!mayCut(options) || splits.some(({ file }) => isS3(file.key) || !isPlain(file, options)))
    return readFiles(splits, options, task, {
      open,
      read: later,
      verify: (split) => verifyPacking(split, options, task),
    });
  const scope = { files: task.files, metrics: task.metrics, reused: Buffer.allocUnsafeSlow(4 * BLOCK_BYTES) };
  return readFilesNow(splits, task, (split) => now(split, open(split, scope)));
}

/** A split's blocks. Only a plain local file can be iterated synchronously. */
export class LineReader {
  readonly cutter: LineCutter;
  private readonly chunks: Chunks;

  constructor(
    split: LineSplit,
    decoding: Decoding,
    private readonly scope: ReadScope,
    limit: number,
    private readonly blockBytes = BLOCK_BYTES,
  ) {
    this.cutter = new LineCutter(split, limit);
    this.chunks = readChunks(split, decoding, scope, this.cutter.firstByte);
  }

  *[Symbol.iterator](): Generator<LineBlock> {
    for (const chunk of this.chunks as Iterable<Buffer>) {
      for (const lines of this.linesIn(chunk)) yield this.cutter.decode(lines);
      if (this.cutter.done) return;
    }
    const last = this.cutter.cutLast();
    if (last) yield this.cutter.decode(last);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<LineBlock> {
    for await (const lines of this.bytes()) yield this.cutter.decode(lines);
  }

  /** If the scope has a buffer that is `reused`, each block lasts only until the next is asked for. */
  async *bytes(): AsyncGenerator<LineBytes> {
    for await (const chunk of this.chunks) {
      yield* this.linesIn(chunk);
      if (this.cutter.done) return;
    }
    const last = this.cutter.cutLast();
    if (last) yield last;
  }

  private *linesIn(chunk: Buffer): Generator<LineBytes> {
    for (let at = 0; at < chunk.length && !this.cutter.done; at += this.blockBytes) {
      const lines = this.cutter.cut(chunk.subarray(at, at + this.blockBytes));
      if (lines) yield lines;
    }
    if (this.scope.reused) this.cutter.letGoOf(chunk);
  }
}
