import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { SharedRecord, SharedStore } from "../../core/ports.ts";
import { DiskBlobs } from "../disk-blobs.ts";
import { runPaths } from "./run-folder.ts";
import { isOwned } from "./run-owner.ts";

/**
 * What the runs under one home folder share, whichever processes have them. Nothing here is pruned.
 * A record is its folder's highest `record-N` file.
 */
export class HomeStore implements SharedStore {
  private readonly root: string;
  private readonly objects: DiskBlobs;

  constructor(private readonly home: string) {
    this.root = join(home, "bookmarks");
    this.objects = new DiskBlobs(this.root);
  }

  async get(name: string): Promise<SharedRecord | undefined> {
    for (;;) {
      const [version] = this.versions(name);
      if (version === undefined) return undefined;
      try {
        return { name, version, body: readFileSync(this.path(name, version)) };
      } catch (error) {
        // Rethrow, unless the file is gone because a later version has just replaced it.
        if (this.versions(name)[0] === version) throw error;
      }
    }
  }

  async list(): Promise<SharedRecord[]> {
    const entries = existsSync(this.root) ? readdirSync(this.root, { withFileTypes: true }) : [];
    const names = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
    return (await Promise.all(names.sort().map((name) => this.get(name)))).flatMap((record) => record ?? []);
  }

  async putIfNewer({ name, version, body }: SharedRecord, writer: string): Promise<boolean> {
    const draft = join(this.root, name, `draft-${writer}`);
    mkdirSync(join(this.root, name), { recursive: true });
    try {
      writeFileSync(draft, body, { flush: true });
      // A hard link is atomic: it appears with its full content, and only if the name is free.
      linkSync(draft, this.path(name, version));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
      throw error;
    } finally {
      rmSync(draft, { force: true });
    }
    const [latest, ...older] = this.versions(name);
    for (const old of older) rmSync(this.path(name, old), { force: true });
    // A slow writer can find its name free after later versions have replaced it, so check that it is the latest.
    return latest === version;
  }

  getObject(key: string): Promise<Uint8Array | undefined> {
    return this.objects.get(key);
  }

  putObject(key: string, bytes: Uint8Array): Promise<void> {
    return this.objects.put(key, bytes);
  }

  deleteObjects(keys: readonly string[]): Promise<void> {
    return this.objects.delete(keys);
  }

  async isRunning(runId: string): Promise<boolean | undefined> {
    const { folder } = runPaths(this.home, runId);
    return existsSync(folder) ? isOwned(folder) : undefined;
  }

  private path(name: string, version: number): string {
    return join(this.root, name, `record-${version}`);
  }

  /** The highest first. */
  private versions(name: string): number[] {
    const folder = join(this.root, name);
    const found = existsSync(folder) ? readdirSync(folder).map((file) => /^record-(\d+)$/.exec(file)?.[1]) : [];
    return found.flatMap((version) => (version ? [Number(version)] : [])).sort((a, b) => b - a);
  }
}
