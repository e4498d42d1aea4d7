import { existsSync, statSync } from "node:fs";
import { FlintworkError } from "../../core/errors.ts";
import type { Platform } from "../../core/ports.ts";
import { checkRunId } from "../../core/protocol/runs.ts";
import { systemClock } from "../../core/system-clock.ts";
import type { RunCatalog } from "../backend.ts";
import { DiskBlobs } from "../disk-blobs.ts";
import { HomeStore } from "./home-store.ts";
import { runFolderNames, runPaths } from "./run-folder.ts";
import { isOwned, sendToOwner } from "./run-owner.ts";
import { TableFollower } from "./table-follower.ts";

/** The runs under a home folder, whichever processes have them. Their tables can be read but not written. */
export class LocalCatalog implements RunCatalog {
  private readonly opened = new Map<string, Platform>();

  readonly shared: HomeStore;

  constructor(private readonly home: string) {
    this.shared = new HomeStore(home);
  }

  async platforms(): Promise<Platform[]> {
    return this.ids().flatMap((id) => this.open(id) ?? []);
  }

  async idsSince(at: number): Promise<string[]> {
    const writtenAt = (id: string): number =>
      statSync(runPaths(this.home, id).table, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return this.ids().filter((id) => writtenAt(id) >= at);
  }

  async platformOf(runId: string): Promise<Platform | undefined> {
    checkRunId(runId);
    return this.open(runId);
  }

  async isOrphaned(runId: string): Promise<boolean> {
    return !(await this.platformOf(runId)) || !(await isOwned(runPaths(this.home, runId).folder));
  }

  async close(): Promise<void> {
    this.opened.clear();
  }

  private ids(): string[] {
    return runFolderNames(this.home).filter((name) => !name.startsWith("."));
  }

  private open(runId: string): Platform | undefined {
    if (!existsSync(runPaths(this.home, runId).table)) this.opened.delete(runId);
    else if (!this.opened.has(runId)) this.opened.set(runId, onlooker(this.home, runId));
    return this.opened.get(runId);
  }
}

function onlooker(home: string, runId: string): Platform {
  const paths = runPaths(home, runId);
  const refuse = (): Promise<never> => Promise.reject(new Error(`Only the process of run ${runId} schedules it`));
  return {
    table: new TableFollower(paths.table),
    blobs: new DiskBlobs(paths.blobs),
    files: new DiskBlobs(),
    driverQueue: {
      async send(body) {
        if (await sendToOwner(paths.folder, body)) return;
        throw new FlintworkError(
          `The process of run ${runId} is no longer running. "flintwork status ${runId}" says how to resume it.`,
        );
      },
    },
    offersQueue: { send: refuse },
    launcher: { launch: refuse, capacity: refuse },
    clock: systemClock,
    monitor: { log: () => {}, count: () => {}, runEnded: refuse },
  };
}
