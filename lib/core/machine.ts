import { readFileSync } from "node:fs";
import { totalmem } from "node:os";

export const MIB = 2 ** 20;

/** The processes that run this one's sandboxes. They share its memory limit. */
export const sandboxPids = new Set<number>();

/** The memory used by this process and, on Linux, by its sandboxes' processes. */
export function rssMb(): number {
  return Math.round([...sandboxPids].reduce((sum, pid) => sum + ownBytesOf(pid), process.memoryUsage.rss()) / MIB);
}

/** Leaves out mapped files, such as Node itself, because all the processes share them. */
function ownBytesOf(pid: number): number {
  try {
    return 1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0);
  } catch {
    return 0;
  }
}

const MEMORY_CHECK_MS = 20;
/** Shares of the limit. */
const GROWTH = { from: 0.7, step: 0.04 };

/** Calls `onGrowth` for each step that this process takes toward its memory limit, until `signal` aborts. */
export function watchMemory(limitMb: number, onGrowth: () => void, signal: AbortSignal): void {
  let mark = GROWTH.from;
  const timer = setInterval(() => {
    const share = rssMb() / limitMb;
    if (share >= mark) onGrowth();
    mark = Math.max(GROWTH.from, share >= mark ? share + GROWTH.step : Math.min(mark, share + 3 * GROWTH.step));
  }, MEMORY_CHECK_MS).unref();
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** The memory that an executor may use on a shared machine: half of the machine's, or of its container's. */
export function spareMemoryMb(): number {
  return Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 / MIB);
}
