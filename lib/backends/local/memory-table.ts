import { Alarm, type Signal } from "../../core/alarm.ts";
import type { Clock, Item, ItemKey, Query, Table } from "../../core/ports.ts";
import { systemClock } from "../../core/system-clock.ts";
import { checkItemSize, compareKeys } from "../limits.ts";

export class MemoryTable implements Table {
  /** Each in sort-key order. */
  private readonly partitions = new Map<string, Item[]>();
  private readonly watchers = new Map<string, Set<() => void>>();

  constructor(private readonly clock: Pick<Clock, "sleep"> = systemClock) {}

  async get(key: ItemKey): Promise<Item | undefined> {
    const item = this.find(key);
    return item && copy(item);
  }

  async query(pk: string, { from = "", limit = Infinity }: Query = {}): Promise<Item[]> {
    const items = this.partitions.get(pk) ?? [];
    const start = positionOf(items, from);
    return items.slice(start, start + limit).map(copy);
  }

  async put(item: Item): Promise<void> {
    checkItemSize(item);
    this.store(copy(item));
  }

  async putIfNewer(item: Item & { readonly version: number; readonly writer: string }): Promise<boolean> {
    checkItemSize(item);
    const { version = -Infinity, writer } = this.find(item) ?? {};
    const newer = version < item.version || (version === item.version && writer === item.writer);
    if (newer) this.store(copy(item));
    return newer;
  }

  async delete(keys: readonly ItemKey[]): Promise<void> {
    for (const key of keys) if (this.find(key)) this.remove(key);
  }

  changed(pk: string, ms: number, signal?: Signal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    const watchers = this.watchers.get(pk) ?? new Set();
    const sleeping = new Alarm();
    const wake = (): void => sleeping.ring();
    this.watchers.set(pk, watchers.add(wake));
    signal?.addEventListener("abort", wake);
    return this.clock.sleep(ms, sleeping).then(() => {
      signal?.removeEventListener("abort", wake);
      watchers.delete(wake);
      if (watchers.size === 0) this.watchers.delete(pk);
    });
  }

  /** Everything in the table. */
  items(): Item[] {
    return [...this.partitions.values()].flat();
  }

  /** Puts an item, or given only a key, deletes it. */
  apply(change: Item | ItemKey): void {
    if ("body" in change) this.store(copy(change));
    else this.remove(change);
  }

  protected store(item: Item): void {
    const items = this.partitions.get(item.pk) ?? [];
    const at = positionOf(items, item.sk);
    items.splice(at, items[at]?.sk === item.sk ? 1 : 0, item);
    this.partitions.set(item.pk, items);
    for (const wake of this.watchers.get(item.pk) ?? []) wake();
  }

  protected remove({ pk, sk }: ItemKey): void {
    const items = this.partitions.get(pk) ?? [];
    const at = positionOf(items, sk);
    if (items[at]?.sk === sk) items.splice(at, 1);
    if (items.length === 0) this.partitions.delete(pk);
  }

  private find({ pk, sk }: ItemKey): Item | undefined {
    const items = this.partitions.get(pk) ?? [];
    const item = items[positionOf(items, sk)];
    return item?.sk === sk ? item : undefined;
  }
}

/** Callers may reuse their buffers, as they can with a table across a network. */
function copy(item: Item): Item {
  return { ...item, body: new Uint8Array(item.body) };
}

/** The index of the first item at or after `sk`. */
function positionOf(items: readonly Item[], sk: string): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (compareKeys((items[middle] as Item).sk, sk) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
