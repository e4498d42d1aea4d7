import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { FlintworkError, PermanentError } from "../../core/errors.ts";
import { MIB } from "../../core/machine.ts";
import type { Blobs } from "../../core/ports.ts";
import type { Archived, InPlace } from "../../core/shipment.ts";
import { hashFile, unpackArchive } from "../../data/archive.ts";
import { objects } from "../../state/layout.ts";
import { requireBlob } from "../../state/records.ts";

/** What may stay on the disk for programs that are not running, in case they run again. */
const KEPT_BYTES = 256 * MIB;

/** The program's packages were built for another kind of machine. */
export class WrongPlatformError extends FlintworkError {
  override name = "WrongPlatformError";
}

interface Unpacked {
  readonly folder: string;
  readonly ready: Promise<void>;
  /** 0 until it is ready. */
  bytes: number;
  users: number;
}

/** The archives that this process has unpacked. Each is fetched once, for all the sandboxes that need it. */
export class ShippedFiles {
  /** The least recently used is first. */
  private readonly unpacked = new Map<string, Unpacked>();
  private parent: string | undefined;

  constructor(private readonly scratchFolder: () => string) {}

  /** Gives the folder that the program's paths start from. It stays until `released` aborts. */
  async open(shipment: Archived, blobs: Blobs, released: AbortSignal): Promise<string> {
    checkPlatform(shipment);
    released.throwIfAborted();
    const key = shipment.archives.join();
    const entry = this.unpacked.get(key) ?? this.unpack(key, shipment, blobs);
    this.unpacked.delete(key);
    this.unpacked.set(key, entry);
    entry.users++;
    released.addEventListener("abort", () => entry.users--);
    this.evict();
    await entry.ready;
    return join(entry.folder, shipment.cwd);
  }

  private unpack(key: string, { archives }: Archived, blobs: Blobs): Unpacked {
    this.parent ??= this.scratchFolder();
    const folder = mkdtempSync(join(this.parent, "shipped-"));
    const fill = async (): Promise<void> => {
      let bytes = 0;
      for (const hash of archives)
        bytes += await unpackArchive(await requireBlob(blobs, objects.archive(hash)), folder);
      entry.bytes = bytes;
    };
    const ready = fill().catch((error: unknown) => {
      this.remove(key, folder);
      throw error;
    });
    const entry: Unpacked = { folder, ready, bytes: 0, users: 0 };
    return entry;
  }

  private evict(): void {
    let idleBytes = 0;
    for (const [key, { folder, bytes, users }] of [...this.unpacked].reverse()) {
      if (users > 0 || bytes === 0) continue;
      idleBytes += bytes;
      if (idleBytes > KEPT_BYTES) this.remove(key, folder);
    }
  }

  private remove(key: string, folder: string): void {
    this.unpacked.delete(key);
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

function checkPlatform({ builtFor }: Archived): void {
  if (!builtFor) return;
  const isMusl = ["x86_64", "aarch64"].some((cpu) => existsSync(`/lib/ld-musl-${cpu}.so.1`)) && !hasGlibc();
  const here = `${process.platform}-${process.arch}${isMusl ? "-musl" : ""}`;
  if (here === builtFor.platform) return;
  throw new WrongPlatformError(
    `This run's build of ${builtFor.packages.join(", ")} is for ${builtFor.platform}, and this machine is ${here}`,
  );
}

function hasGlibc(): boolean {
  return "glibcVersionRuntime" in (process.report.getReport() as { header: object }).header;
}

/**
 * A local run uses files in place. It fails if one has changed, instead of mixing two versions of a package or an
 * asset.
 */
export function checkInPlace({ packages, assets }: InPlace, cwd: string): void {
  const refuse = (what: string): never => {
    throw new PermanentError(`${what} has changed since the run began. Put it back, or start a new run.`);
  };
  for (const [name, { from, version }] of Object.entries(packages)) {
    const folders = createRequire(join(resolve(cwd, from), "program.js")).resolve.paths(name) ?? [];
    const manifest = folders.map((folder) => join(folder, name, "package.json")).find(existsSync);
    const installed = manifest && (JSON.parse(readFileSync(manifest, "utf8")).version ?? "");
    if (installed !== version) refuse(`The package ${name} ${version}`);
  }
  for (const [path, hash] of Object.entries(assets)) {
    const file = resolve(cwd, path);
    if (!existsSync(file) || hashFile(file) !== hash) refuse(`The asset ${path}`);
  }
}
