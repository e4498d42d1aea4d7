// A deletion vector is a Roaring bitmap of row positions, in the format that every Roaring library shares.
import { crc32 } from "node:zlib";
import { PermanentError } from "../../../core/errors.ts";

const MAGIC = 0xd1d33964;
const WITH_RUNS = 12347;
const WITHOUT_RUNS = 12346;
/** A container of more values is a bitmap. */
const MAX_ARRAY = 4096;
/** A bitmap with runs has offsets only from this many containers on. */
const MIN_WITH_OFFSETS = 4;

/** The deleted positions, as ranges from `start` up to, not including, `end`. */
export function deletedRanges(blob: Buffer, path: string): [start: number, end: number][] {
  const bytes = blob.subarray(4, -4);
  const isWhole = bytes.length >= 12 && bytes.readUInt32BE() === MAGIC;
  if (!isWhole || crc32(bytes) !== blob.readUInt32BE(blob.length - 4)) {
    throw new PermanentError(`A deletion vector in ${path} is damaged.`);
  }
  const ranges: [number, number][] = [];
  const add = (start: number, length = 1): void => {
    const last = ranges.at(-1);
    if (last?.[1] === start) last[1] += length;
    else ranges.push([start, start + length]);
  };
  let at = 4;
  const take = (length: number): Buffer => {
    at += length;
    return bytes.subarray(at - length, at);
  };

  for (let bitmaps = take(8).readUInt32LE(); bitmaps > 0; bitmaps--) {
    const high = take(4).readUInt32LE() * 2 ** 32;
    const cookie = take(4).readUInt32LE();
    const hasRuns = (cookie & 0xffff) === WITH_RUNS;
    if (!hasRuns && cookie !== WITHOUT_RUNS) throw new PermanentError(`A deletion vector in ${path} is damaged.`);
    const count = hasRuns ? (cookie >>> 16) + 1 : take(4).readUInt32LE();
    const areRuns = take(hasRuns ? Math.ceil(count / 8) : 0);
    const headers = take(4 * count);
    if (!hasRuns || count >= MIN_WITH_OFFSETS) take(4 * count);
    for (let index = 0; index < count; index++) {
      const base = high + headers.readUInt16LE(4 * index) * 2 ** 16;
      const values = headers.readUInt16LE(4 * index + 2) + 1;
      if (hasBit(areRuns, index)) {
        const runs = take(4 * take(2).readUInt16LE());
        for (let i = 0; i < runs.length; i += 4) add(base + runs.readUInt16LE(i), runs.readUInt16LE(i + 2) + 1);
      } else if (values <= MAX_ARRAY) {
        const array = take(2 * values);
        for (let i = 0; i < array.length; i += 2) add(base + array.readUInt16LE(i));
      } else {
        const bitmap = take(2 ** 13);
        for (let bit = 0; bit < 2 ** 16; bit++) if (hasBit(bitmap, bit)) add(base + bit);
      }
    }
  }
  return ranges;
}

function hasBit(bytes: Buffer, bit: number): boolean {
  return (((bytes[bit >> 3] ?? 0) >> (bit & 7)) & 1) === 1;
}
