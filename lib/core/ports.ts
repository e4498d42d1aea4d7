import type { Signal } from "./alarm.ts";
import type { Recent } from "./recent.ts";

/**
 * All that the handlers know of the outside world. Any call may throw, and a write that throws may have been applied.
 * Implementations retry throttling and passing faults themselves, a bounded number of times. An executor's table
 * leaves throttling to the executor.
 */
export interface Platform {
  readonly table: Table;
  readonly driverQueue: Queue;
  readonly offersQueue: Queue;
  /** Flintwork's own objects. Keys are relative, as in `scratch/run-1/shuffle-0/7`. */
  readonly blobs: Blobs;
  /** Users' inputs and outputs. Keys are absolute paths or `s3://bucket/key`. */
  readonly files: Blobs;
  /** Only the driver has it. */
  readonly catalogs?: CatalogService;
  readonly launcher: Launcher;
  readonly clock: Clock;
  readonly monitor: Monitor;
  /** How long a finished run's records are kept. Unset, 30. */
  readonly retentionDays?: number;
  /**
   * Defaults to a store in `table` and `blobs`. Each local run has its own of those, so local runs need a separate
   * store.
   */
  readonly shared?: SharedStore;
  /** What this process remembers of bundles from one run to the next, by hash. */
  readonly bundles?: Recent<{ code?: string; storedAt?: number }>;
}

export interface ItemKey {
  readonly pk: string;
  readonly sk: string;
}

export interface Item extends ItemKey {
  readonly body: Uint8Array;
  readonly version?: number;
  readonly writer?: string;
  /** Epoch milliseconds after which the table may delete the item. It need not do so promptly. */
  readonly expiresAt?: number;
}

export interface Query {
  /** The first sort key wanted, inclusive. */
  readonly from?: string;
  readonly limit?: number;
}

/** Reads are strongly consistent. An item holds at most 400 KB. */
export interface Table {
  get(key: ItemKey): Promise<Item | undefined>;
  /** One partition in sort-key order, over as many pages as it takes. */
  query(pk: string, query?: Query): Promise<Item[]>;
  put(item: Item): Promise<void>;
  /**
   * Writes if the item is absent, has a lower version, or has this version from this writer.
   * The last case makes a write whose reply was lost safe to repeat.
   */
  putIfNewer(item: Item & { readonly version: number; readonly writer: string }): Promise<boolean>;
  delete(keys: readonly ItemKey[]): Promise<void>;
  /** Resolves after `ms`, on abort, or sooner where the table can tell that the partition was written. Never rejects. */
  changed(pk: string, ms: number, signal?: Signal): Promise<void>;
  /** How many of this process's requests have been throttled so far. Absent where none can be. */
  throttles?(): number;
}

/** Delivers at least once, in any order. */
export interface Queue {
  send(body: string, delaySeconds?: number): Promise<void>;
}

export interface BlobInfo {
  readonly key: string;
  readonly size: number;
  /** Changes when the content does. */
  readonly etag: string;
  /** When it was last written, in epoch milliseconds, where the store keeps that. */
  readonly modifiedAt?: number;
}

export interface BlobRead {
  /** Bytes `start` up to, not including, `end`. A range is cut short at the end of the object. */
  readonly range?: { readonly start: number; readonly end: number };
  /** An object with another ETag reads as missing. */
  readonly etag?: string;
}

export interface BlobPage {
  readonly blobs: readonly BlobInfo[];
  /** In a shallow listing, the folders directly under the prefix, each ending in `/`. */
  readonly folders?: readonly string[];
  readonly more: boolean;
}

/** Called for each extra billed request that a call makes, such as those for the parts of a multipart upload. */
export type OnRequest = (unit: "blobReads" | "blobWrites") => void;

/**
 * An object appears whole or not at all. `get` and `put` transfer ownership of the bytes, so that threads need not copy
 * them.
 */
export interface Blobs {
  get(key: string, read?: BlobRead): Promise<Uint8Array | undefined>;
  head(key: string): Promise<BlobInfo | undefined>;
  /**
   * Up to 1,000 objects whose keys start with `prefix` and sort after `after`, in key order. A `shallow` listing gives
   * a folder's name in place of what it holds.
   */
  list(prefix: string, after?: string, shallow?: boolean): Promise<BlobPage>;
  put(key: string, bytes: Uint8Array, onRequest?: OnRequest): Promise<void>;
  /** Returns whether it wrote. `false` may also mean that an earlier try of this same call did. */
  putIfAbsent(key: string, bytes: Uint8Array): Promise<boolean>;
  /** Stores a local file of any size without holding it in memory, and removes the file. */
  upload(key: string, file: string, onRequest?: OnRequest): Promise<void>;
  /** Safe to repeat: it does nothing when `from` is gone and `to` exists. */
  move(from: string, to: string, onRequest?: OnRequest): Promise<void>;
  /** With `etags`, one for each key, an object that has another ETag by now is left alone. */
  delete(keys: readonly string[], etags?: readonly string[]): Promise<void>;
  /** Deletes everything under a prefix that ends in `/`, and on a disk the folder itself. */
  deleteFolder(prefix: string, onRequest?: OnRequest): Promise<void>;
}

export interface CatalogRequest {
  /** An AWS service. The request is then signed, and `url` is only a path. */
  readonly service?: "glue" | "s3tables";
  readonly method: "GET" | "POST";
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | undefined;
}

export interface CatalogReply {
  readonly status: number;
  readonly body: string;
}

/** Reaches the catalogs of Iceberg tables. A request may be sent more than once. */
export interface CatalogService {
  send(request: CatalogRequest): Promise<CatalogReply>;
  /** The account, partition and region of the credentials that sign requests. */
  caller(): Promise<{ readonly partition: string; readonly region: string; readonly account: string }>;
}

export interface SharedRecord {
  readonly name: string;
  readonly version: number;
  readonly body: Uint8Array;
}

/** What all the runs of a stack, or of a local home folder, have in common: their bookmarks. Nothing in it expires. */
export interface SharedStore {
  get(name: string): Promise<SharedRecord | undefined>;
  list(): Promise<SharedRecord[]>;
  /** Writes unless the record has reached this version. `false` may also mean that a later one replaced it at once. */
  putIfNewer(record: SharedRecord, writer: string): Promise<boolean>;
  getObject(key: string): Promise<Uint8Array | undefined>;
  putObject(key: string, bytes: Uint8Array): Promise<void>;
  deleteObjects(keys: readonly string[]): Promise<void>;
  /** Whether anything is still working on a run. `undefined` for one that is not known here. */
  isRunning(runId: string): Promise<boolean | undefined>;
}

export interface Capacity {
  /** Executors that may exist at once, counting those still starting. Standalone workers come on top. */
  readonly maxExecutors: number;
  /** The account's concurrency quota, if that leaves fewer executors than the stack asks for. */
  readonly bindingQuota?: number;
  readonly executorCores: number;
  readonly maxActiveRuns: number;
}

export interface Launcher {
  /** Starts an executor without waiting for it. It may start late, twice or never. */
  launch(payload: string): Promise<void>;
  /** Called every round, so implementations should cache anything that is slow to look up. */
  capacity(): Promise<Capacity>;
}

export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Resolves after `ms` or on abort. Never rejects. */
  sleep(ms: number, signal?: Signal): Promise<void>;
  /** A short string of letters and digits that no other call, in any process, returns. */
  uniqueId(): string;
}

export type Metric = "RunsSucceeded" | "RunsFailed" | "RunsCancelled" | "ExecutorsLost";

export interface RunEndedEvent {
  readonly runId: string;
  readonly program: string;
  readonly status: "succeeded" | "failed" | "cancelled";
  readonly args: Readonly<Record<string, string>>;
  readonly error?: string;
}

/** What operators see. Nothing passed here holds records or secrets. */
export interface Monitor {
  log(level: "info" | "error", message: string, fields?: Readonly<Record<string, string | number>>): void;
  count(metric: Metric): void;
  /** Called at least once for every run that ends. */
  runEnded(event: RunEndedEvent): Promise<void>;
}

/** One call of a function. */
export interface Invocation {
  /** When it will be cut off, in epoch milliseconds; `Infinity` outside Lambda. */
  readonly deadline: number;
  readonly memoryMb: number;
}

/** Handles a batch of message bodies, and returns the indexes of those that must be delivered again. */
export type QueueHandler = (bodies: readonly string[], invocation: Invocation) => Promise<number[]>;
