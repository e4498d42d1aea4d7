import { createHash } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { firstPage } from "../../../lib/backends/limits.ts";
import type { BlobInfo, BlobPage, Blobs } from "../../../lib/core/ports.ts";
import { LATENCY, LIMITS } from "./aws-model.ts";
import { InjectedError } from "./faults.ts";
import type { Machine, Request } from "./machine.ts";
import { RateLimit } from "./rate-limit.ts";
import { SortedMap } from "./sorted-map.ts";
import { EPOCH, type Surroundings } from "./surroundings.ts";

export interface StoredBlob {
  readonly key: string;
  readonly bytes: Uint8Array;
  readonly etag: string;
  readonly modifiedAt: number | undefined;
}

const PAGE = 1000;

/** One S3 bucket, with its paging, billing and request rates. */
export class BucketService {
  readonly limits = {
    reads: new RateLimit(LIMITS.blobReadsPerSecond),
    writes: new RateLimit(LIMITS.blobWritesPerSecond),
  };
  /** Told of every object written, and with no bytes of every one deleted. */
  readonly watchers: ((key: string, bytes: Uint8Array | undefined, by: Machine) => void)[] = [];
  /** Called just before an object is read, which is the time to damage it. */
  beforeRead: ((key: string, by: Machine) => void) | undefined;
  /** Whether a request meets an error that no retry of the client library gets past. */
  refuses: ((name: string, key: string, by: Machine) => boolean) | undefined;
  /**
   * With this, an ETag is a hash of the bytes, as on S3, but for an upload in parts. Copying a staged file takes time by
   * its bytes, and goes on whatever becomes of the caller.
   */
  model: { readonly copyMsPerByte: number; readonly multipart: boolean } | undefined;
  /** Whether a listing says when each object was written, in whole seconds as on S3. */
  keepsTimes = false;
  private readonly objects = new SortedMap<StoredBlob>();
  private versions = 0;

  constructor(private readonly around: Surroundings) {}

  find(key: string): StoredBlob | undefined {
    return this.objects.get(key);
  }

  under(prefix: string, after = "", limit = Infinity): StoredBlob[] {
    const first = after >= prefix ? `${after}\0` : prefix;
    return this.objects.from(first, ({ key }, taken) => taken < limit && key.startsWith(prefix));
  }

  /** Writes or deletes at once. Without `by`, it is the scenario's doing and nobody is told. */
  set(key: string, bytes: Uint8Array | undefined, by?: Machine): void {
    const modifiedAt = this.keepsTimes ? EPOCH + Math.floor(this.around.timeline.now / 1000) * 1000 : undefined;
    if (bytes) this.objects.set(key, { key, bytes, etag: this.etagOf(bytes, by), modifiedAt });
    else if (this.objects.get(key)) this.objects.delete(key);
    else return;
    if (by) for (const watcher of this.watchers) watcher(key, bytes, by);
  }

  /** Gives an object an ETag that none has had. */
  retag(key: string): void {
    this.objects.set(key, { ...(this.find(key) as StoredBlob), etag: `"${this.versions++}"` });
  }

  /** Returns how long it takes, unless neither object exists. */
  private copy(from: string, to: string, by: Machine): number | undefined {
    const bytes = this.find(from)?.bytes;
    if (!bytes) return this.find(to) && 0;
    // A tiny part file stands for a large one, but a note beside it is as small as it looks.
    const isPart = from.includes("/_temporary-") && !from.includes("/_note-");
    const ms = isPart ? bytes.length * (this.model?.copyMsPerByte ?? 0) : 0;
    // No run can end sooner than a slow copy does.
    if (ms > 0) this.around.faults.lasts(ms);
    if (ms > 0) this.around.timeline.after(ms, () => this.set(to, bytes, by));
    else this.set(to, bytes, by);
    return ms;
  }

  private etagOf(bytes: Uint8Array, by: Machine | undefined): string {
    if (!this.model) return `"${this.versions++}"`;
    const isInParts = this.model.multipart && by?.role === "executor";
    return `"${createHash("md5").update(bytes).digest("hex")}${isInParts ? "-2" : ""}"`;
  }

  port(machine: Machine): Blobs {
    const call = <T>(name: string, key: string, apply: () => T, bytes?: Request<T>["bytes"]): Promise<T> => {
      this.around.check(Buffer.byteLength(key) <= LIMITS.blobKeyBytes, () => `S3 refuses the key ${key}`);
      if (this.refuses?.(name, key, machine)) {
        return machine.clock
          .sleep(LATENCY.blobWrite.median)
          .then(() => Promise.reject(new InjectedError(`a lasting error at ${name}`)));
      }
      const reads = name === "get" || name === "head";
      return machine.call({
        name: `blob.${name}`,
        key,
        writes: !reads && name !== "list",
        latency: reads ? LATENCY.blobRead : LATENCY.blobWrite,
        admit: (usage) => {
          if (!this.limits[reads ? "reads" : "writes"].take(this.around.timeline.now, 1)) return false;
          if (name !== "delete") usage[reads ? "blobReads" : "blobWrites"]++;
          return true;
        },
        apply,
        bytes,
      });
    };
    const put = (key: string, given: Uint8Array): Promise<void> => {
      const bytes = Buffer.from(given);
      return call(
        "put",
        key,
        () => this.set(key, bytes, machine),
        () => bytes.length,
      );
    };
    const list = (prefix: string, after?: string, shallow?: boolean): Promise<BlobPage> =>
      call("list", prefix, () => {
        if (shallow) {
          const folderOf = (key: string): string => key.slice(0, key.indexOf("/", prefix.length) + 1);
          return firstPage([...new Set(this.under(prefix, after).map((blob) => folderOf(blob.key) || infoOf(blob)))]);
        }
        const found = this.under(prefix, after, PAGE + 1);
        return { blobs: found.slice(0, PAGE).map(infoOf), more: found.length > PAGE };
      });
    const remove = async (keys: readonly string[], etags?: readonly string[]): Promise<void> => {
      for (let start = 0; start < keys.length; start += PAGE) {
        await call("delete", keys[start] as string, () => {
          for (const [index, key] of keys.slice(start, start + PAGE).entries()) {
            if (!etags || etags[start + index] === this.find(key)?.etag) this.set(key, undefined, machine);
          }
        });
      }
    };

    return {
      get: (key, { range, etag } = {}) => {
        const read = (): Uint8Array | undefined => {
          this.beforeRead?.(key, machine);
          const blob = this.find(key);
          if (!blob || (etag !== undefined && etag !== blob.etag)) return undefined;
          return new Uint8Array(blob.bytes.subarray(range?.start, range?.end));
        };
        return call("get", key, read, (bytes) => bytes?.length ?? 0);
      },
      head: (key) =>
        call("head", key, () => {
          const blob = this.find(key);
          return blob && infoOf(blob);
        }),
      list,
      put,
      putIfAbsent: (key, given) => {
        const bytes = Buffer.from(given);
        const create = (): boolean => {
          if (this.find(key)) return false;
          this.set(key, bytes, machine);
          return true;
        };
        return call("putIfAbsent", key, create, () => bytes.length);
      },
      upload: async (key, file) => {
        const bytes = readFileSync(file);
        rmSync(file);
        await put(key, bytes);
      },
      move: async (from, to) => {
        const ms = await call("copy", to, () => this.copy(from, to, machine));
        if (ms === undefined) throw new Error(`${from} does not exist`);
        if (ms > 0) await machine.clock.sleep(ms);
        await remove([from]);
      },
      delete: remove,
      deleteFolder: async (prefix) => {
        for (let more = true; more; ) {
          const page = await list(prefix);
          await remove(page.blobs.map(({ key }) => key));
          more = page.more;
        }
      },
    };
  }
}

function infoOf({ key, bytes, etag, modifiedAt }: StoredBlob): BlobInfo {
  return { key, size: bytes.length, etag, ...(modifiedAt !== undefined && { modifiedAt }) };
}
