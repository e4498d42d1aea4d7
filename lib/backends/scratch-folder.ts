import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const NAME = /^flintwork-scratch-(\d+)-/;

/**
 * Makes this process's folder for spills and cached blocks. Those of dead processes are removed first:
 * Lambda keeps `/tmp` when it restarts a function that ran out of time or memory, and it would fill up.
 */
export function makeScratchFolder(parent: string = tmpdir()): string {
  for (const name of readdirSync(parent)) {
    const pid = Number(NAME.exec(name)?.[1]);
    // A restarted function may get the same process id as before, so a folder with this id is stale too.
    if (pid === process.pid || (pid > 0 && isDead(pid))) removeScratchFolder(join(parent, name));
  }
  return mkdtempSync(join(parent, `flintwork-scratch-${process.pid}-`));
}

export function removeScratchFolder(folder: string): void {
  try {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  } catch {
    // It is another user's, or the next process will try again.
  }
}

function isDead(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
