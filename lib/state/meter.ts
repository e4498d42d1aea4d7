import type { Blobs, Invocation, Item, OnRequest, Platform, Queue, Table } from "../core/ports.ts";
import { gbSeconds, noUsage, type Usage } from "../core/protocol/usage.ts";

/** An item's attribute names and small attributes. */
const ITEM_OVERHEAD = 64;
/** A message is also received and deleted. */
const REQUESTS_PER_MESSAGE = 3;

/** Counts what is done through `platform`, in the units that AWS bills. */
export class Meter {
  readonly platform: Platform;
  private usage = noUsage();
  private timing: { readonly memoryMb: number; since: number } | undefined;

  constructor(base: Platform) {
    this.platform = {
      ...base,
      table: this.table(base.table),
      driverQueue: this.queue(base.driverQueue),
      offersQueue: this.queue(base.offersQueue),
      blobs: this.blobs(base.blobs, () => true),
      files: this.blobs(base.files, (key) => key.startsWith("s3://")),
    };
  }

  /** Counts an invocation of the driver or the scheduler, and its time. */
  async during<T>({ memoryMb }: Invocation, work: () => Promise<T>): Promise<T> {
    this.usage.invocations++;
    this.timing = { memoryMb, since: this.platform.clock.now() };
    try {
      return await work();
    } finally {
      this.countTime();
      this.timing = undefined;
    }
  }

  /** What has been used since the last call. */
  take(): Usage {
    this.countTime();
    const taken = this.usage;
    this.usage = noUsage();
    return taken;
  }

  private countTime(): void {
    if (!this.timing) return;
    const now = this.platform.clock.now();
    this.usage.controlGbSeconds += gbSeconds(this.timing.memoryMb, now - this.timing.since);
    this.timing.since = now;
  }

  private count<T>(unit: keyof Usage, amount: number, call: T): T {
    this.usage[unit] += amount;
    return call;
  }

  private table(table: Table): Table {
    const units = (items: readonly Item[], per: number): number => {
      const bytes = items.reduce(
        (sum, item) => sum + item.body.length + item.pk.length + item.sk.length + ITEM_OVERHEAD,
        0,
      );
      return Math.max(1, Math.ceil(bytes / per));
    };
    return {
      get: (key) => table.get(key).then((item) => this.count("tableReadUnits", units(item ? [item] : [], 4096), item)),
      query: (pk, query) =>
        table.query(pk, query).then((items) => this.count("tableReadUnits", units(items, 4096), items)),
      put: (item) => this.count("tableWriteUnits", units([item], 1024), table.put(item)),
      putIfNewer: (item) => this.count("tableWriteUnits", units([item], 1024), table.putIfNewer(item)),
      delete: (keys) => this.count("tableWriteUnits", keys.length, table.delete(keys)),
      changed: (pk, ms, signal) => table.changed(pk, ms, signal),
      throttles: () => table.throttles?.() ?? 0,
    };
  }

  private queue(queue: Queue): Queue {
    return { send: (body, delay) => this.count("queueRequests", REQUESTS_PER_MESSAGE, queue.send(body, delay)) };
  }

  private blobs(blobs: Blobs, billed: (key: string) => boolean): Blobs {
    const read = <T>(key: string, call: T): T => this.count("blobReads", Number(billed(key)), call);
    const write = <T>(key: string, call: T): T => this.count("blobWrites", Number(billed(key)), call);
    const onRequest: OnRequest = (unit) => this.usage[unit]++;
    return {
      get: (key, options) => read(key, blobs.get(key, options)),
      head: (key) => read(key, blobs.head(key)),
      list: (prefix, after, shallow) => write(prefix, blobs.list(prefix, after, shallow)),
      put: (key, bytes) => write(key, blobs.put(key, bytes, onRequest)),
      putIfAbsent: (key, bytes) => write(key, blobs.putIfAbsent(key, bytes)),
      upload: (key, file) => write(key, blobs.upload(key, file, onRequest)),
      move: (from, to) => write(to, blobs.move(from, to, onRequest)),
      delete: (keys, etags) => blobs.delete(keys, etags),
      deleteFolder: (prefix) => write(prefix, blobs.deleteFolder(prefix, onRequest)),
    };
  }
}
