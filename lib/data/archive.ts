// An archive is the length of its index in four bytes, the index in JSON, and then each file, gzipped by itself.
import { createHash } from "node:crypto";
import { createWriteStream, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip, gzipSync } from "node:zlib";
import { inParallel } from "../core/in-parallel.ts";

export interface ArchivedFile {
  /** In the archive, with `/` between its parts. */
  readonly path: string;
  /** On this disk. */
  readonly source: string;
  readonly isExecutable: boolean;
}

type Entry = readonly [path: string, isExecutable: boolean, gzippedBytes: number];

const INDEX_AT = 4;

export function hashFile(file: string): string {
  return createHash("sha256").update(readFileSync(file)).digest("hex").slice(0, 32);
}

/** Hashes the files' contents, not the packed bytes. So it is the same for any zlib version, and needs no packing. */
export function archiveHash(files: readonly ArchivedFile[]): string {
  const listing = files.map(({ path, isExecutable, source }) => [path, isExecutable, hashFile(source)]);
  return createHash("sha256").update(JSON.stringify(listing)).digest("hex").slice(0, 32);
}

export function packArchive(files: readonly ArchivedFile[]): Uint8Array {
  const packed = files.map((file) => ({ ...file, bytes: gzipSync(readFileSync(file.source)) }));
  const entries = packed.map(({ path, isExecutable, bytes }): Entry => [path, isExecutable, bytes.length]);
  const index = Buffer.from(JSON.stringify(entries));
  const head = Buffer.alloc(INDEX_AT);
  head.writeUInt32LE(index.length);
  return Buffer.concat([head, index, ...packed.map(({ bytes }) => bytes)]);
}

/** Holds no file whole in memory. Gives the number of bytes written. */
export async function unpackArchive(archive: Uint8Array, folder: string): Promise<number> {
  const bytes = Buffer.from(archive.buffer, archive.byteOffset, archive.length);
  let at = INDEX_AT + bytes.readUInt32LE();
  const entries: Entry[] = JSON.parse(bytes.toString("utf8", INDEX_AT, at));
  const files = entries.map(([path, isExecutable, length]) => {
    at += length;
    return { file: join(folder, path), mode: isExecutable ? 0o555 : 0o444, gzipped: bytes.subarray(at - length, at) };
  });
  const sizes = await inParallel(files, async ({ file, mode, gzipped }) => {
    await mkdir(dirname(file), { recursive: true });
    const output = createWriteStream(file, { mode });
    await pipeline([gzipped], createGunzip({ chunkSize: Math.min(2 ** 20, 4 * gzipped.length) }), output);
    return output.bytesWritten;
  });
  return sizes.reduce((sum, size) => sum + size, 0);
}
