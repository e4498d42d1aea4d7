/**
 * What a bookmark has read, in two objects.
 *
 * The *hashes*, of each file's key and ETag, are sorted, and sieve a listing: 8 MB for a million files. With that many,
 * the chance that a new file is mistaken for one of them is 1 in 18 trillion. Each closed batch has a hash too.
 *
 * The *log* has a line for each file, with its key and fingerprint. Only a run that finds something new loads it. It is
 * a series of gzip members, so a batch adds to it without unpacking it.
 */
import { hash } from "node:crypto";
import { Readable } from "node:stream";
import { createGunzip, gzipSync } from "node:zlib";
import type { BlobInfo, SharedStore } from "../../core/ports.ts";
import { objectKeys, type ReadSoFar, requireObject } from "./bookmark.ts";
import type { Fingerprint } from "./fingerprint.ts";

type Version = Pick<BlobInfo, "key" | "etag">;

/** One version of a file. With no `etag`, it says that the key's content has moved to another. */
export interface Logged extends Version, Fingerprint {}

export interface ReadListBytes {
  readonly hashes: Uint8Array;
  readonly log: Uint8Array;
}

const HASH_BYTES = 8;
const LINES_PER_MEMBER = 50_000;
/** Only format 1 has no log at all. */
const NO_LINES = gzipSync("");

export class ReadList {
  private readonly hashes: Buffer;
  private log: Uint8Array | undefined;

  constructor(
    hashes: Uint8Array,
    private readonly loadLog: (shared: SharedStore) => Promise<Uint8Array | undefined>,
  ) {
    this.hashes = Buffer.from(hashes.buffer, hashes.byteOffset, hashes.length);
  }

  static async load(shared: SharedStore, name: string, read: Pick<ReadSoFar, "token"> | undefined): Promise<ReadList> {
    if (!read) return new ReadList(new Uint8Array(), async () => undefined);
    const hashes = await requireObject(shared, name, objectKeys.seen(name, read.token));
    return new ReadList(hashes, async (shared) => {
      const log = await shared.getObject(objectKeys.log(name, read.token));
      // Format 1 had no log. A log is also missing if a later batch has replaced both objects, and that must not be
      // read as empty.
      if (!log) await requireObject(shared, name, objectKeys.seen(name, read.token));
      return log;
    });
  }

  /** `"unlogged"`: it was read in format 1, and only its hash is known. */
  find(file: Version): "logged" | "unlogged" | undefined {
    if (this.hashes.length === 0) return undefined;
    if (this.has(loggedHash(file))) return "logged";
    return this.has(unloggedHash(file)) ? "unlogged" : undefined;
  }

  /**
   * A digest of some files, 22 characters for each. With it, any bookmark can later tell whether it has read them all.
   */
  static digest(files: readonly Version[]): string {
    const hashes = files.flatMap((file) => [loggedHash(file), unloggedHash(file)]);
    return Buffer.from(BigUint64Array.from(hashes).buffer).toString("base64");
  }

  hasAll(digest: string): boolean {
    const bytes = Buffer.from(digest, "base64");
    for (let at = 0; at < bytes.length; at += 2 * HASH_BYTES) {
      if (!this.has(bytes.readBigUInt64LE(at)) && !this.has(bytes.readBigUInt64LE(at + HASH_BYTES))) return false;
    }
    return true;
  }

  /** Whether all its files were read in format 1, which did not record their keys. */
  async isUnlogged(shared: SharedStore): Promise<boolean> {
    return this.hashes.length > 0 && (await this.logBytes(shared)).length === 0;
  }

  hasClosed(token: string): boolean {
    return this.has(batchHash(token));
  }

  /** The log's lines, oldest first and some thousands at a time. `wanted` sees a line's sample and key before it is parsed. */
  async *lines(shared: SharedStore, wanted: (sample: string, key: string) => boolean): AsyncGenerator<Logged[]> {
    const log = await this.logBytes(shared);
    if (log.length === 0) return;
    const text = Readable.from([log])
      .pipe(createGunzip({ chunkSize: 1 << 20 }))
      .setEncoding("utf8");
    let rest = "";
    for await (const chunk of text) {
      const lines = `${rest}${chunk}`.split("\n");
      rest = lines.pop() ?? "";
      yield lines.flatMap((line) => {
        const [sample = "", whole = "", etag = "", quoted = ""] = line.split("\t");
        const key = quoted.includes("\\") ? JSON.parse(quoted) : quoted.slice(1, -1);
        return wanted(sample, key) ? [{ key, etag, sample, whole: whole === "=" ? sample : whole }] : [];
      });
    }
  }

  /** The list with `added` and the batches of `tokens` added to it. */
  async with(shared: SharedStore, added: readonly Logged[], ...tokens: string[]): Promise<ReadListBytes> {
    const hashes = added.flatMap((file) => (file.etag === "" ? [] : loggedHash(file)));
    hashes.push(...tokens.map(batchHash));
    const all = new BigUint64Array(this.hashes.length / HASH_BYTES + hashes.length);
    const bytes = Buffer.from(all.buffer);
    bytes.set(this.hashes);
    for (const [index, each] of hashes.entries()) bytes.writeBigUInt64BE(each, this.hashes.length + index * HASH_BYTES);
    // Node runs on little-endian machines, and the bytes are stored the other way round.
    bytes.swap64();
    all.sort();
    const log = this.hashes.length === 0 ? NO_LINES : await this.logBytes(shared);
    return { hashes: bytes.swap64(), log: Buffer.concat([log, ...packed(added)]) };
  }

  /**
   * The list without the files whose keys match. `present` are the matching files that exist, since the log may lack
   * them.
   */
  async without(
    shared: SharedStore,
    matches: (key: string) => boolean,
    present: readonly Version[],
  ): Promise<ReadListBytes & { readonly keys: ReadonlySet<string> }> {
    const unlogged = present.filter((file) => this.has(unloggedHash(file)));
    const [gone, keys] = [new Set(unlogged.map(unloggedHash)), new Set(unlogged.map(({ key }) => key))];
    const members: Uint8Array[] = [];
    for await (const lines of this.lines(shared, () => true)) {
      for (const line of lines.filter(({ key }) => matches(key))) {
        gone.add(loggedHash(line)).add(unloggedHash(line));
        keys.add(line.key);
      }
      members.push(...packed(lines.filter(({ key }) => !keys.has(key))));
    }
    if ((await this.logBytes(shared)).length > 0) members.push(NO_LINES);
    const hashes = Buffer.alloc(this.hashes.length);
    let length = 0;
    for (let at = 0; at < this.hashes.length; at += HASH_BYTES) {
      const each = this.hashes.readBigUInt64BE(at);
      if (!gone.has(each)) length = hashes.writeBigUInt64BE(each, length);
    }
    return { hashes: hashes.subarray(0, length), log: Buffer.concat(members), keys };
  }

  async bytes(shared: SharedStore): Promise<ReadListBytes> {
    return { hashes: this.hashes, log: await this.logBytes(shared) };
  }

  private async logBytes(shared: SharedStore): Promise<Uint8Array> {
    this.log ??= (await this.loadLog(shared)) ?? new Uint8Array();
    return this.log;
  }

  private has(wanted: bigint): boolean {
    for (let [low, high] = [0, this.hashes.length / HASH_BYTES]; low < high; ) {
      const middle = (low + high) >>> 1;
      const found = this.hashes.readBigUInt64BE(middle * HASH_BYTES);
      if (found === wanted) return true;
      if (found < wanted) low = middle + 1;
      else high = middle;
    }
    return false;
  }
}

export async function storeList(shared: SharedStore, name: string, token: string, list: ReadListBytes): Promise<void> {
  await Promise.all([
    shared.putObject(objectKeys.seen(name, token), new Uint8Array(list.hashes)),
    shared.putObject(objectKeys.log(name, token), new Uint8Array(list.log)),
  ]);
}

function packed(files: readonly Logged[]): Uint8Array[] {
  const lineOf = ({ sample, whole, etag, key }: Logged): string =>
    `${sample}\t${whole === sample ? "=" : whole}\t${etag}\t${JSON.stringify(key)}\n`;
  return Array.from({ length: Math.ceil(files.length / LINES_PER_MEMBER) }, (_, member) => {
    const lines = files.slice(member * LINES_PER_MEMBER, (member + 1) * LINES_PER_MEMBER).map(lineOf);
    return gzipSync(lines.join(""));
  });
}

const hashOf = (text: string): bigint => BigInt(`0x${hash("sha256", text).slice(0, 2 * HASH_BYTES)}`);
const unloggedHash = ({ key, etag }: Version): bigint => hashOf(`${etag}\n${key}`);
const loggedHash = ({ key, etag }: Version): bigint => hashOf(`\n${etag}\n${key}`);
const batchHash = (token: string): bigint => hashOf(token);
