import { createHash } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { FlintworkError } from "../../core/errors.ts";
import type { BlobInfo, SharedStore } from "../../core/ports.ts";
import { fromStored, toStored } from "../stored.ts";
import { type Batch, objectKeys } from "./bookmark.ts";

export interface BatchFile extends BlobInfo {
  readonly rootLength: number;
  /** Its own run appended it in another batch, so it goes when that batch is taken over. */
  readonly isUnsettled?: boolean;
}

const HASH_BYTES = 8;

/**
 * The files that a bookmark has read, as the sorted hashes of their keys and ETags: 8 MB for a million.
 * With that many, the chance that a new file is mistaken for one of them is 1 in 18 trillion.
 */
export class SeenFiles {
  private constructor(private readonly hashes: Buffer) {}

  static async load(shared: SharedStore, name: string, closed: Batch | undefined): Promise<SeenFiles> {
    const bytes = closed ? await required(shared, name, objectKeys.seen(name, closed.token)) : new Uint8Array();
    return new SeenFiles(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
  }

  get size(): number {
    return this.hashes.length / HASH_BYTES;
  }

  has(file: BlobInfo): boolean {
    const wanted = hashOf(file);
    for (let [low, high] = [0, this.size]; low < high; ) {
      const middle = (low + high) >>> 1;
      const found = this.hashes.readBigUInt64BE(middle * HASH_BYTES);
      if (found === wanted) return true;
      if (found < wanted) low = middle + 1;
      else high = middle;
    }
    return false;
  }

  /** The stored form of these and `files`. */
  with(files: readonly BlobInfo[]): Uint8Array {
    const all = new BigUint64Array(this.size + files.length);
    const bytes = Buffer.from(all.buffer);
    bytes.set(this.hashes);
    for (const [index, file] of files.entries()) bytes.writeBigUInt64BE(hashOf(file), (this.size + index) * HASH_BYTES);
    // Node runs on little-endian machines, and the bytes are stored the other way round.
    bytes.swap64();
    all.sort();
    return bytes.swap64();
  }
}

function hashOf({ key, etag }: BlobInfo): bigint {
  return createHash("sha256").update(`${etag}\n${key}`).digest().readBigUInt64BE();
}

export async function storeBatch(
  shared: SharedStore,
  name: string,
  token: string,
  files: readonly BatchFile[],
  seen: SeenFiles,
): Promise<Batch> {
  await Promise.all([
    shared.putObject(objectKeys.files(name, token), gzipSync(toStored({ files }))),
    shared.putObject(objectKeys.seen(name, token), seen.with(files)),
  ]);
  return { token, files: files.length, totalFiles: seen.size + files.length };
}

export async function filesOf(shared: SharedStore, name: string, batch: Batch | undefined): Promise<BatchFile[]> {
  if (!batch) return [];
  const key = objectKeys.files(name, batch.token);
  return fromStored<{ files: BatchFile[] }>(gunzipSync(await required(shared, name, key)), key).files;
}

async function required(shared: SharedStore, name: string, key: string): Promise<Uint8Array> {
  const bytes = await shared.getObject(key);
  if (bytes) return bytes;
  throw new FlintworkError(
    `The bookmark ${name} no longer has its list of files, ${key}. Another run has taken this run's batch over, or ` +
      `the list was deleted. In that case, "flintwork bookmarks reset ${name}" starts the bookmark afresh.`,
  );
}
