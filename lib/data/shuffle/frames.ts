import { crc32 } from "node:zlib";
import { viewOf } from "../codec/bytes.ts";
import { decodeBatch, encodeBatch } from "../codec/values.ts";

/**
 * An encoded batch behind three 32-bit words: a CRC of all that follows it, the frame's length, and a tag, which in a
 * shuffle is the bucket. Map outputs, spills, cached blocks and checkpoints are all frames back to back.
 */
export type Frame = Uint8Array;

export const FRAME_HEADER = 12;

export function toFrame(records: readonly unknown[], tag = 0, areUnpacked = false): Frame {
  const frame = encodeBatch(records, areUnpacked, FRAME_HEADER);
  const view = viewOf(frame);
  view.setUint32(4, frame.length, true);
  view.setUint32(8, tag, true);
  view.setUint32(0, crc32(frame.subarray(4)), true);
  return frame;
}

export function recordsIn<T>(frame: Frame): T[] {
  return decodeBatch(frame.subarray(FRAME_HEADER));
}

export function lengthOf(header: Uint8Array): number {
  return viewOf(header).getUint32(4, true);
}

export function tagOf(frame: Frame): number {
  return viewOf(frame).getUint32(8, true);
}

export function isIntact(frame: Frame): boolean {
  return viewOf(frame).getUint32(0, true) === crc32(frame.subarray(4));
}

/** The whole frames that `bytes` starts with, and what is left. */
export function splitFrames(bytes: Uint8Array): { frames: Frame[]; rest: Uint8Array } {
  const frames: Frame[] = [];
  let rest = bytes;
  while (rest.length >= FRAME_HEADER) {
    const length = lengthOf(rest);
    if (length < FRAME_HEADER || length > rest.length) break;
    frames.push(rest.subarray(0, length));
    rest = rest.subarray(length);
  }
  return { frames, rest };
}
