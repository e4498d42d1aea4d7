import { totalmem } from "node:os";

export const MIB = 2 ** 20;

export function rssMb(): number {
  return Math.round(process.memoryUsage.rss() / MIB);
}

/** What an executor may take of a machine that has other things to do: half of it, or of its container. */
export function spareMemoryMb(): number {
  return Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 / MIB);
}
