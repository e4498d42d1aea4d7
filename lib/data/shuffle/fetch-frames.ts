import { FetchFailedError } from "../../core/errors.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { type Frame, isIntact, recordsIn, splitFrames } from "./frames.ts";

const MIB = 2 ** 20;
const PIECE_BYTES = 8 * MIB;
const MAX_REQUESTS = 16;
/** A read is repeated once it has kept its reader waiting this long, plus the time its bytes take at a slow rate. */
const PATIENCE_MS = 400;
const SLOW_BYTES_PER_MS = 10_000;

/** Part of an object that holds whole frames. */
export interface FrameRange {
  readonly key: string;
  readonly start: number;
  readonly end: number;
  lost(how: string): Error;
}

interface Piece {
  readonly of: FrameRange;
  readonly start: number;
  readonly end: number;
}

/** One block of each of some maps. */
export function shuffleRanges(
  task: TaskScope,
  shuffleId: number,
  maps: readonly number[],
  block: number,
): FrameRange[] {
  const outputs = task.mapOutputs(shuffleId);
  return maps.map((mapIndex) => {
    const lost = (how: string): Error =>
      new FetchFailedError(`The output of map ${mapIndex} in shuffle ${shuffleId} is ${how}`, shuffleId, mapIndex);
    const output = outputs[mapIndex];
    if (!output) throw lost("missing");
    let start = 0;
    for (let earlier = 0; earlier < block; earlier++) start += output.sizes[earlier] ?? 0;
    const end = start + (output.sizes[block] ?? 0);
    task.metrics.shuffleBytesRead += end - start;
    return { key: output.key, start, end, lost };
  });
}

export async function* fetchRecords<T>(ranges: readonly FrameRange[], task: TaskScope): AsyncGenerator<T[]> {
  for await (const frames of fetchFrames(ranges, task)) {
    for (const frame of frames) {
      const records = recordsIn<T>(frame);
      task.metrics.shuffleRecordsRead += records.length;
      yield records;
    }
  }
}

/** Reads ahead in parallel, within a bound, and gives the frames in the order of the ranges. */
export async function* fetchFrames(ranges: readonly FrameRange[], task: TaskScope): AsyncGenerator<Frame[]> {
  const pieces = ranges.flatMap(piecesOf);
  const window = Math.min(task.memory / 8, 64 * MIB);
  const reads: Promise<Uint8Array | undefined>[] = [];
  let requested = 0;
  let bytesAhead = 0;
  let rest: Uint8Array = new Uint8Array();
  for (const piece of pieces) {
    while (requested < pieces.length && reads.length < MAX_REQUESTS && bytesAhead < window) {
      const next = pieces[requested++] as Piece;
      bytesAhead += next.end - next.start;
      reads.push(read(next, task));
    }
    const bytes = await repeatIfSlow(reads.shift() as Promise<Uint8Array | undefined>, piece, task);
    bytesAhead -= piece.end - piece.start;
    if (!bytes) throw piece.of.lost("missing");
    if (bytes.length < piece.end - piece.start) throw piece.of.lost("cut short");
    const split = splitFrames(rest.length > 0 ? Buffer.concat([rest, bytes]) : bytes);
    rest = split.rest;
    if (!split.frames.every(isIntact) || (piece.end === piece.of.end && rest.length > 0))
      throw piece.of.lost("corrupt");
    yield split.frames;
  }
}

function piecesOf(range: FrameRange): Piece[] {
  const pieces: Piece[] = [];
  for (let start = range.start; start < range.end; start += PIECE_BYTES) {
    pieces.push({ of: range, start, end: Math.min(start + PIECE_BYTES, range.end) });
  }
  return pieces;
}

function read({ of, start, end }: Piece, task: TaskScope): Promise<Uint8Array | undefined> {
  const bytes = task.blobs.get(of.key, { range: { start, end } });
  // Avoids an unhandled rejection: it may fail before it is awaited, or after the reader has stopped.
  bytes.catch(() => {});
  return bytes;
}

async function repeatIfSlow(
  first: Promise<Uint8Array | undefined>,
  piece: Piece,
  task: TaskScope,
): Promise<Uint8Array | undefined> {
  const arrived = new AbortController();
  const second = task.clock
    .sleep(PATIENCE_MS + (piece.end - piece.start) / SLOW_BYTES_PER_MS, arrived.signal)
    .then(() => (arrived.signal.aborted ? first : read(piece, task).catch(() => first)));
  try {
    return await Promise.race([first, second]);
  } finally {
    arrived.abort("arrived");
  }
}
