import { chmodSync, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { FlintworkError, messageOf, RunOwnedError, UsageError } from "../../core/errors.ts";
import type { Clock } from "../../core/ports.ts";
import { checkRunId } from "../../core/protocol/runs.ts";
import { systemClock } from "../../core/system-clock.ts";
import { sweepLeftovers } from "../../engine/driver/retry/leftovers.ts";
import { items, objects } from "../../state/layout.ts";
import { DiskBlobs } from "../disk-blobs.ts";
import { DurableTable } from "./durable-table.ts";
import { inheritRun } from "./inherit-run.ts";
import { localFiles } from "./local-files.ts";
import { claim, isOwned, type Ownership, ownerPid } from "./run-owner.ts";

const DEFAULT_RETENTION_DAYS = 14;
const DAY = 86_400_000;

export interface RunPaths {
  readonly folder: string;
  readonly table: string;
  readonly blobs: string;
  /** Executors' spills and caches. Nothing here outlives its process. */
  readonly scratch: string;
  /** What the functions log: the local counterpart of CloudWatch. */
  readonly log: string;
  /** On `local-cluster`, the functions' processes. */
  readonly processes: string;
}

export function runPaths(home: string, runId: string): RunPaths {
  const folder = join(home, "runs", runId);
  return {
    folder,
    table: join(folder, "table.log"),
    blobs: join(folder, "blobs"),
    scratch: join(folder, "scratch"),
    log: join(folder, "functions.log"),
    processes: join(folder, "processes.json"),
  };
}

export function runFolderNames(home: string): string[] {
  const runs = join(home, "runs");
  if (!existsSync(runs)) return [];
  return readdirSync(runs, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? [entry.name] : []));
}

/** One run's state on disk, held by the process that works on it. */
export class RunFolder {
  readonly table: DurableTable;
  readonly blobs: DiskBlobs;
  /** Whether an earlier process left a run here. */
  readonly resumed: boolean;

  private constructor(
    readonly paths: RunPaths,
    private readonly ownership: Ownership,
    private readonly pruning: Promise<void>,
    clock?: Clock,
  ) {
    this.table = new DurableTable(paths.table, clock);
    this.blobs = new DiskBlobs(paths.blobs);
    this.resumed = this.table.items().length > 0;
  }

  /** `onMessage` gets what other processes send to the run's driver. */
  static async open(
    home: string,
    runId: string,
    onMessage: (body: string) => void,
    clock?: Clock,
    retries?: string,
  ): Promise<RunFolder> {
    checkRunId(runId);
    const keepSince = Date.now() - retentionDays() * DAY;
    const paths = runPaths(home, runId);
    makeFolders(home, paths.folder);
    const ownership = await claim(paths.folder, onMessage);
    if (!ownership) throw new RunOwnedError(`Run ${runId} is already running, in process ${ownerPid(paths.folder)}.`);
    try {
      await remove(paths.scratch);
      if (retries !== undefined) await inheritOnce(runPaths(home, retries), paths, runId);
      return new RunFolder(paths, ownership, prune(home, keepSince), clock);
    } catch (error) {
      ownership.release();
      throw error;
    }
  }

  /** A folder in which no run was ever submitted is removed. */
  async close(): Promise<void> {
    try {
      this.table.close();
      const unused = this.table.items().length === 0;
      await Promise.all([this.pruning, remove(unused ? this.paths.folder : this.paths.scratch)]);
    } finally {
      this.ownership.release();
    }
  }
}

async function inheritOnce(from: RunPaths, to: RunPaths, runId: string): Promise<void> {
  const table = new DurableTable(to.table);
  try {
    if (!(await table.get(items.spec(runId)))) await inheritRun(from, to, table);
  } finally {
    table.close();
  }
}

export function makeHome(home: string): void {
  if (mkdirSync(home, { recursive: true })) writeFileSync(join(home, ".gitignore"), "*\n");
  keepPrivate(home);
}

function makeFolders(home: string, folder: string): void {
  try {
    makeHome(home);
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    throw new FlintworkError(
      `Cannot keep runs in ${home} (${messageOf(error)}). Set FLINTWORK_HOME to another folder.`,
    );
  }
}

/**
 * Restricts permissions, because runs hold arguments and results. A home that other things share, such as `/tmp`, keeps
 * its own permissions.
 */
function keepPrivate(home: string): void {
  const folders = ["runs", "bookmarks"];
  const isShared = readdirSync(home).some((name) => name !== ".gitignore" && !folders.includes(name));
  for (const path of isShared ? folders.map((name) => join(home, name)) : [home]) {
    mkdirSync(path, { recursive: true });
    if (statSync(path).uid === process.getuid?.()) chmodSync(path, 0o700);
  }
}

function retentionDays(): number {
  const written = process.env.FLINTWORK_RETENTION_DAYS?.trim() || String(DEFAULT_RETENTION_DAYS);
  if (Number(written) > 0) return Number(written);
  throw new UsageError(`FLINTWORK_RETENTION_DAYS must be a number of days above zero, not "${written}"`);
}

/** Removes the runs that nobody owns and nothing has touched since `keepSince`, and others' expired leftovers. */
async function prune(home: string, keepSince: number): Promise<void> {
  for (const name of runFolderNames(home)) {
    const { folder, table, blobs } = runPaths(home, name);
    try {
      const isOld = statSync(table).mtimeMs < keepSince;
      if (existsSync(join(blobs, objects.leftovers)) && !(await isOwned(folder))) {
        await sweepLeftovers({ blobs: new DiskBlobs(blobs), files: localFiles() }, isOld ? Infinity : Date.now());
      }
      if (!isOld) continue;
      const ownership = await claim(folder, () => {});
      if (!ownership) continue;
      // Renamed first, so that nobody finds or resumes half a run.
      const doomed = join(home, "runs", `.pruned-${systemClock.uniqueId()}`);
      await rename(folder, doomed).finally(ownership.release);
      await remove(doomed);
    } catch {
      // Not a run, or another process is pruning it. Either way it is no reason to fail this run.
    }
  }
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}
