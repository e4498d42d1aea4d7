import { readdirSync, readFileSync } from "node:fs";

/** Watches the resident memory of a process and all its descendants, through Linux's `/proc`. */
export class ProcessTree {
  peakBytes = 0;
  private readonly members: Set<number>;
  private readonly parents = new Map<number, number>();

  constructor(root: number) {
    this.members = new Set([root]);
    this.parents.set(root, process.pid);
  }

  sample(): void {
    const alive = readdirSync("/proc").map(Number).filter(Number.isInteger);
    let total = 0;
    for (const pid of alive) {
      if (!this.parents.has(pid)) {
        this.parents.set(pid, field(status(pid), "PPid"));
        // A process counts from its second sample. Just after a fork it reports its parent's memory as its own.
        continue;
      }
      if (this.members.has(this.parents.get(pid) ?? 0)) this.members.add(pid);
      if (!this.members.has(pid)) continue;
      const text = status(pid);
      total += field(text, "VmRSS") * 1024;
      // The kernel's high-water mark catches a peak between two samples.
      this.peakBytes = Math.max(this.peakBytes, total, field(text, "VmHWM") * 1024);
    }
  }
}

/** Empty if the process has gone. */
function status(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/status`, "utf8");
  } catch {
    return "";
  }
}

function field(text: string, name: string): number {
  return Number(text.match(new RegExp(`^${name}:\\s+(\\d+)`, "m"))?.[1] ?? 0);
}
