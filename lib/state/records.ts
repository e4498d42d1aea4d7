import { createHash } from "node:crypto";
import type { Blobs, Item, ItemKey, Platform } from "../core/ports.ts";
import type { RecordKind } from "../core/protocol/upgrades.ts";
import { decodeRecord, encodeRecord, UnreadableRecordError } from "./record-format.ts";

const DAY = 86_400_000;
/** A run may wait for a day and run for another, and its first records must outlast that. */
const LONGEST_RUN_DAYS = 2;
const MAX_ITEM_BYTES = 100 * 1024;
/** A read takes a unit for each 4 KB, and one partition of the table serves 3,000 a second. */
const READS = { bytesPerUnit: 4096, unitsPerSecond: 3000 };

/** What an item holds when its record went to the bucket. */
interface Overflow {
  readonly $object: string;
}

export interface WriteOptions {
  /** The start of the object's key, should the record be too large for an item. */
  readonly overflow?: string;
  /** How many may read it at once. The more, the sooner it overflows. */
  readonly readers?: number;
  readonly permanent?: boolean;
}

/** Values of any size in the table: one too large for an item goes to the bucket, and the item points to it. */
export class Records {
  constructor(private readonly platform: Platform) {}

  async put(key: ItemKey, value: unknown, options: WriteOptions = {}): Promise<void> {
    await this.platform.table.put(await this.item(key, value, options));
  }

  /** False if a later version, or this version from another writer, is there. */
  async putIfNewer(
    key: ItemKey,
    value: unknown,
    options: WriteOptions & { readonly version: number; readonly writer: string },
  ): Promise<boolean> {
    const { version, writer } = options;
    return this.platform.table.putIfNewer({ ...(await this.item(key, value, options)), version, writer });
  }

  async get<T>(key: ItemKey, kind?: RecordKind): Promise<T | undefined> {
    const item = await this.platform.table.get(key);
    return item && this.open<T>(item, kind);
  }

  async require<T>(key: ItemKey, kind?: RecordKind): Promise<T> {
    const value = await this.get<T>(key, kind);
    if (value === undefined) throw missing(`The record ${key.pk} ${key.sk}`);
    return value;
  }

  async open<T>(item: Item, kind?: RecordKind): Promise<T> {
    const value = decodeRecord<T & Partial<Overflow>>(item.body, kind);
    if (value.$object === undefined) return value;
    return decodeRecord<T>(await requireBlob(this.platform.blobs, value.$object), kind);
  }

  private async item(key: ItemKey, value: unknown, { overflow, readers = 1, permanent }: WriteOptions): Promise<Item> {
    const { blobs, clock, retentionDays = 30 } = this.platform;
    let body = encodeRecord(value);
    const unitsEach = Math.max(1, Math.floor(READS.unitsPerSecond / readers));
    if (overflow !== undefined && body.length > Math.min(MAX_ITEM_BYTES, unitsEach * READS.bytesPerUnit)) {
      const pointer: Overflow = { $object: overflow + contentHash(body) };
      await blobs.put(pointer.$object, body);
      body = encodeRecord(pointer);
    }
    if (permanent) return { ...key, body };
    return { ...key, body, expiresAt: clock.now() + (LONGEST_RUN_DAYS + retentionDays) * DAY };
  }
}

export function missing(what: string): UnreadableRecordError {
  return new UnreadableRecordError(`${what} is missing from Flintwork's storage. It has expired or been deleted.`);
}

export async function requireBlob(blobs: Blobs, key: string): Promise<Uint8Array> {
  const bytes = await blobs.get(key);
  if (!bytes) throw missing(`The object ${key}`);
  return bytes;
}

export function contentHash(content: Uint8Array | string): string {
  return createHash("sha256").update(content).digest("hex").slice(0, 32);
}

export async function listKeys(blobs: Blobs, prefix: string): Promise<string[]> {
  const keys: string[] = [];
  for (let more = true; more; ) {
    const page = await blobs.list(prefix, keys.at(-1));
    keys.push(...page.blobs.map((blob) => blob.key));
    more = page.more;
  }
  return keys;
}
