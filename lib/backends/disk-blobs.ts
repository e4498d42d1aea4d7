import {
  type BigIntStats,
  closeSync,
  type Dirent,
  fstatSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  read,
  readdirSync,
  readSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { copyFile, rm, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { infoOf } from "../core/file-info.ts";
import type { BlobInfo, BlobPage, BlobRead, Blobs } from "../core/ports.ts";
import { systemClock } from "../core/system-clock.ts";
import { BLOBS_PER_PAGE, checkFolder, compareKeys, firstPage } from "./limits.ts";

/** Below this, a trip through Node's thread pool costs more than the I/O, so the calls are synchronous. */
const SMALL_BYTES = 256 * 1024;

/** Starts the name of a file that is still being written. */
const PARTIAL = ".flintwork-partial-";

const readAsync = promisify(read);

/** A file, or in a shallow listing a folder's name. */
type Entry = BlobInfo | string;

/** Blobs as files under `root`. With no root, keys are absolute paths. */
export class DiskBlobs implements Blobs {
  /**
   * Where the last unfinished listing stopped. Without it, each page of a huge folder would read and sort the folder
   * again.
   */
  private paused?: { readonly at: string; readonly next: Entry; readonly rest: Iterator<Entry> };

  constructor(private readonly root?: string) {}

  async get(key: string, { range, etag }: BlobRead = {}): Promise<Uint8Array | undefined> {
    const fd = unlessMissing(() => openSync(this.path(key), "r"));
    if (fd === undefined) return undefined;
    try {
      const info = infoOf(key, fstatSync(fd, { bigint: true }));
      if (!info || (etag !== undefined && etag !== info.etag)) return undefined;
      const start = range?.start ?? 0;
      const length = Math.max(0, Math.min(range?.end ?? Infinity, info.size) - start);
      const bytes = new Uint8Array(Buffer.allocUnsafeSlow(length).buffer);
      for (let filled = 0; filled < length; ) {
        const part = [fd, bytes, filled, Math.min(length - filled, 2 ** 30), start + filled] as const;
        const count = length < SMALL_BYTES ? readSync(...part) : (await readAsync(...part)).bytesRead;
        if (count === 0) throw new Error(`${key} shrank while it was being read`);
        filled += count;
      }
      return bytes;
    } finally {
      closeSync(fd);
    }
  }

  async head(key: string): Promise<BlobInfo | undefined> {
    return infoOf(key, stat(this.path(key)));
  }

  async list(prefix: string, after = "", shallow = false): Promise<BlobPage> {
    const place = (key: string): string => JSON.stringify([prefix, key, shallow]);
    const paused = this.paused?.at === place(after) ? this.paused : undefined;
    // A new listing must read the folder again, not continue from an old listing's cached entries.
    if (paused || after === "") this.paused = undefined;
    const entries = paused ? [paused.next] : [];
    const rest =
      paused?.rest ?? this.walk(prefix.slice(0, prefix.lastIndexOf("/") + 1), { prefix, after, shallow }, []);
    for (let step = rest.next(); !step.done; step = rest.next()) {
      if (entries.push(step.value) <= BLOBS_PER_PAGE) continue;
      const last = entries.at(-2);
      if (typeof last === "object") this.paused = { at: place(last.key), next: step.value, rest };
      break;
    }
    return firstPage(entries);
  }

  put(key: string, bytes: Uint8Array): Promise<void> {
    return writeWhole(this.path(key), (file) => (bytes.length < SMALL_BYTES ? writeFileSync : writeFile)(file, bytes));
  }

  /** A link, unlike a rename, fails if the name is taken. */
  async putIfAbsent(key: string, bytes: Uint8Array): Promise<boolean> {
    try {
      await writeWhole(this.path(key), (file) => writeFileSync(file, bytes, { flush: true }), linkSync);
      return true;
    } catch (error) {
      if (codeOf(error) === "EEXIST" && stat(this.path(key))) return false;
      throw error;
    }
  }

  async upload(key: string, file: string): Promise<void> {
    const path = this.path(key);
    try {
      mkdirSync(dirname(path), { recursive: true });
      renameSync(file, path);
    } catch (error) {
      if (codeOf(error) !== "EXDEV") throw error;
      await writeWhole(path, (partial) => copyFile(file, partial));
      await rm(file);
    }
  }

  async move(from: string, to: string): Promise<void> {
    try {
      await this.upload(to, this.path(from));
    } catch (error) {
      if (codeOf(error) !== "ENOENT" || stat(this.path(from)) || !stat(this.path(to))?.isFile()) throw error;
    }
  }

  async delete(keys: readonly string[], etags?: readonly string[]): Promise<void> {
    for (const [index, key] of keys.entries()) {
      const info = infoOf(key, stat(this.path(key)));
      if (info && (!etags || etags[index] === info.etag)) rmSync(this.path(key), { force: true });
    }
  }

  async deleteFolder(prefix: string): Promise<void> {
    checkFolder(prefix);
    const folder = this.path(prefix.slice(0, -1));
    // A task that was killed a moment ago may still be adding files.
    if (stat(folder)?.isDirectory()) await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }

  private path(key: string): string {
    if (this.root === undefined) {
      if (!isAbsolute(key)) throw new RangeError(`${key} is not an absolute path`);
      return key;
    }
    if (key.split(/[\\/]/).includes("..")) throw new RangeError(`${key} leads out of its folder`);
    return join(this.root, key);
  }

  private loops(folder: string): boolean {
    const real = (path: string): string | undefined => unlessMissing(() => realpathSync.native(path));
    const path = this.path(folder.slice(0, -1));
    if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return false;
    for (let outer = path; outer !== dirname(outer); outer = dirname(outer)) {
      if (real(dirname(outer)) === real(path)) return true;
    }
    return false;
  }

  /** In key order, and only as far as it is read. It follows links, except back into a folder that it is in. */
  private *walk(
    folder: string,
    wanted: { readonly prefix: string; readonly after: string; readonly shallow: boolean },
    ancestors: readonly string[],
  ): Generator<Entry> {
    const { prefix, after, shallow } = wanted;
    const stats = stat(this.path(folder));
    const identity = `${stats?.dev}:${stats?.ino}`;
    if (!stats?.isDirectory() || ancestors.includes(identity)) return;
    const isFolder = (entry: Dirent): boolean | undefined =>
      entry.isSymbolicLink() ? stat(this.path(folder + entry.name))?.isDirectory() : entry.isDirectory();
    const keys = (unlessMissing(() => readdirSync(this.path(folder), { withFileTypes: true })) ?? [])
      .filter((entry) => (folder + entry.name).startsWith(prefix) && !entry.name.startsWith(PARTIAL))
      .map((entry) => folder + entry.name + (isFolder(entry) ? "/" : ""))
      .filter((key) => compareKeys(key, after) > 0 || (!shallow && key.endsWith("/") && after.startsWith(key)));
    for (const key of keys.sort(compareKeys)) {
      if (key.endsWith("/")) {
        // A link back to an outer folder would make a listing by levels endless.
        if (shallow && !this.loops(key)) yield key;
        if (!shallow) yield* this.walk(key, wanted, [...ancestors, identity]);
      } else {
        const info = infoOf(key, stat(this.path(key)));
        if (info) yield info;
      }
    }
  }
}

async function writeWhole(
  path: string,
  write: (partial: string) => Promise<void> | void,
  name = renameSync,
): Promise<void> {
  const partial = join(dirname(path), PARTIAL + systemClock.uniqueId());
  mkdirSync(dirname(path), { recursive: true });
  try {
    await write(partial);
    name(partial, path);
    if (name !== renameSync) rmSync(partial);
  } catch (error) {
    rmSync(partial, { force: true });
    throw error;
  }
}

function stat(path: string): BigIntStats | undefined {
  return unlessMissing(() => statSync(path, { bigint: true, throwIfNoEntry: false }));
}

function unlessMissing<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}
