import { readFile } from "node:fs/promises";
import type { Platform } from "../core/ports.ts";
import { objects } from "./layout.ts";
import { requireBlob } from "./records.ts";

const DAY_MS = 86_400_000;

/** A program's packages or assets, packed into a file on this disk. */
export interface Archive {
  readonly hash: string;
  readonly file: string;
}

/**
 * Stores archives for the runs that are about to use them. They expire as bundles do, but are too large to write
 * for every run. So each is written once a day, and an empty object beside it says that today's is there.
 */
export class ArchiveStore {
  private readonly underWay = new Map<string, Promise<void>>();

  constructor(private readonly platform: Pick<Platform, "blobs" | "clock">) {}

  async put(archives: readonly Archive[] = []): Promise<void> {
    for (const archive of archives) {
      const { hash, file } = archive;
      const stored =
        this.underWay.get(hash) ?? this.refresh(hash, () => readFile(file)).finally(() => this.underWay.delete(hash));
      this.underWay.set(hash, stored);
      await stored;
    }
  }

  /** Restarts the expiry time of archives that an earlier run stored. */
  async renew(hashes: readonly string[]): Promise<void> {
    for (const hash of hashes) await this.refresh(hash, () => requireBlob(this.platform.blobs, objects.archive(hash)));
  }

  private async refresh(hash: string, read: () => Promise<Uint8Array>): Promise<void> {
    const { blobs, clock } = this.platform;
    const mark = objects.archive(`${hash}.${Math.floor(clock.now() / DAY_MS)}`);
    // `list` instead of `head`, because an operator may list these objects but not read them.
    if ((await blobs.list(mark)).blobs.length > 0) return;
    await blobs.put(objects.archive(hash), await read());
    await blobs.put(mark, new Uint8Array());
  }
}
