import { readFileSync, rmSync } from "node:fs";
import type { BlobInfo, BlobPage, BlobRead, Blobs } from "../../core/ports.ts";
import { checkFolder, compareKeys, firstPage } from "../limits.ts";

/** Never waits for real I/O, so it can be used in virtual time. */
export class MemoryBlobs implements Blobs {
  private readonly blobs = new Map<string, { readonly bytes: Uint8Array; readonly etag: string }>();
  private writes = 0;

  async get(key: string, { range, etag }: BlobRead = {}): Promise<Uint8Array | undefined> {
    const blob = this.blobs.get(key);
    if (etag !== undefined && etag !== blob?.etag) return undefined;
    return blob?.bytes.slice(range?.start, range?.end);
  }

  async head(key: string): Promise<BlobInfo | undefined> {
    return this.info(key);
  }

  async list(prefix: string, after = "", shallow = false): Promise<BlobPage> {
    const keys = this.keys(prefix).filter((key) => compareKeys(key, after) > 0);
    const folderOf = (key: string): string => (shallow ? key.slice(0, key.indexOf("/", prefix.length) + 1) : "");
    const entries = keys.sort(compareKeys).flatMap((key) => folderOf(key) || (this.info(key) ?? []));
    return firstPage([...new Set(entries)]);
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    this.blobs.set(key, { bytes: new Uint8Array(bytes), etag: String(++this.writes) });
  }

  async putIfAbsent(key: string, bytes: Uint8Array): Promise<boolean> {
    if (this.blobs.has(key)) return false;
    await this.put(key, bytes);
    return true;
  }

  async upload(key: string, file: string): Promise<void> {
    await this.put(key, readFileSync(file));
    rmSync(file);
  }

  async move(from: string, to: string): Promise<void> {
    const blob = this.blobs.get(from) ?? this.blobs.get(to);
    if (!blob) throw new Error(`Cannot move ${from}: it does not exist`);
    this.blobs.delete(from);
    this.blobs.set(to, blob);
  }

  async delete(keys: readonly string[], etags?: readonly string[]): Promise<void> {
    for (const [index, key] of keys.entries()) {
      if (!etags || etags[index] === this.blobs.get(key)?.etag) this.blobs.delete(key);
    }
  }

  async deleteFolder(prefix: string): Promise<void> {
    checkFolder(prefix);
    await this.delete(this.keys(prefix));
  }

  /** Every key that starts with `prefix`, in no order. */
  keys(prefix = ""): string[] {
    return [...this.blobs.keys()].filter((key) => key.startsWith(prefix));
  }

  private info(key: string): BlobInfo | undefined {
    const blob = this.blobs.get(key);
    return blob && { key, size: blob.bytes.length, etag: blob.etag };
  }
}
