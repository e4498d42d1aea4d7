import type { Throughput } from "../../../lib/backends/aws/table-throughput.ts";
import { inParallel } from "../../../lib/core/in-parallel.ts";
import type { Item, ItemKey, Query, Table } from "../../../lib/core/ports.ts";
import type { Usage } from "../../../lib/core/protocol/usage.ts";
import { LATENCY, LIMITS } from "./aws-model.ts";
import { harmTo } from "./faults.ts";
import type { Machine } from "./machine.ts";
import { RateLimit } from "./rate-limit.ts";
import { SortedMap } from "./sorted-map.ts";
import type { Surroundings } from "./surroundings.ts";

const DELETES_PER_BATCH = 25;

/** DynamoDB, with its item size, paging, billing and throughput limits. */
export class TableService {
  readonly limits: Readonly<Record<`${"partition" | "table"}${"Writes" | "Reads"}`, RateLimit>>;
  largestItem = 0;
  readonly watchers: ((item: Item, old: Item | undefined, by: Machine) => void)[] = [];
  private readonly partitions = new Map<string, SortedMap<Item>>();
  private downUntil = 0;

  constructor(
    private readonly around: Surroundings,
    throughput?: Throughput,
  ) {
    this.limits = {
      partitionWrites: new RateLimit(LIMITS.partitionWriteUnitsPerSecond),
      partitionReads: new RateLimit(LIMITS.partitionReadUnitsPerSecond),
      tableWrites: new RateLimit(throughput?.writeUnitsPerSecond ?? LIMITS.tableWriteUnitsPerSecond),
      tableReads: new RateLimit(throughput?.readUnitsPerSecond ?? LIMITS.tableReadUnitsPerSecond),
    };
  }

  /** Every item, for a look from outside. */
  items(): Item[] {
    return [...this.partitions.values()].flatMap((partition) => partition.from("", () => true));
  }

  port(machine: Machine): Table {
    return {
      get: (key) =>
        this.read(machine, "get", key.pk, () => [this.find(key)].filter((item) => !!item)).then(([item]) => item),
      query: (pk, query) => this.query(machine, pk, query),
      put: (item) => this.write(machine, item, () => true).then(() => undefined),
      putIfNewer: (item) =>
        this.write(machine, item, (old) => {
          if (!old) return true;
          const { version = Infinity, writer } = old;
          return version < item.version || (version === item.version && writer === item.writer);
        }),
      delete: async (keys) => {
        const batches = Array.from({ length: Math.ceil(keys.length / DELETES_PER_BATCH) }, (_, i) =>
          keys.slice(i * DELETES_PER_BATCH, (i + 1) * DELETES_PER_BATCH),
        );
        // As `DynamoTable` does.
        await inParallel(batches, (batch) => this.delete(machine, batch), 4);
      },
      changed: (_pk, ms, signal) => machine.clock.sleep(ms, signal),
      throttles: () => machine.tableThrottles,
    };
  }

  find({ pk, sk }: ItemKey): Item | undefined {
    return this.partitions.get(pk)?.get(sk);
  }

  private async query(machine: Machine, pk: string, { from = "", limit = Infinity }: Query = {}): Promise<Item[]> {
    const found: Item[] = [];
    for (let more = true; more; ) {
      const last = found.at(-1);
      const most = this.around.faults.strikes("tornQuery") ? this.around.random.int(1, 3) : Infinity;
      const page = await this.read(machine, "query", pk, () => {
        let bytes = 0;
        more = false;
        const items = this.partitions.get(pk)?.from(last ? `${last.sk}\0` : from, (item, taken) => {
          if (found.length + taken >= limit) return false;
          more = taken >= most || bytes >= LIMITS.queryPageBytes;
          bytes += sizeOf(item);
          return !more;
        });
        return items ?? [];
      });
      found.push(...page);
    }
    return found;
  }

  private read(machine: Machine, name: string, pk: string, select: () => Item[]): Promise<Item[]> {
    return machine.call({
      name: `table.${name}`,
      key: pk,
      writes: false,
      latency: LATENCY.tableRead,
      admit: (usage) => {
        const units = Math.max(1, Math.ceil(totalSize(select()) / 4096));
        const { now } = this.around.timeline;
        const admitted =
          this.isUp() && this.limits.partitionReads.take(now, units, pk) && this.limits.tableReads.take(now, units);
        if (admitted) usage.tableReadUnits += units;
        return admitted;
      },
      apply: () => select().map(copy),
      bytes: (items: Item[]) => totalSize(items),
    });
  }

  private write(machine: Machine, given: Item, allowed: (old: Item | undefined) => boolean): Promise<boolean> {
    const item = copy(given);
    const size = sizeOf(item);
    const key = `${item.pk} ${item.sk}`;
    this.largestItem = Math.max(this.largestItem, size);
    this.around.check(size <= LIMITS.itemBytes, () => `${machine.name} wrote an item of ${size} bytes: ${key}`);
    this.around.check(
      item.pk && item.sk && item.pk.length <= LIMITS.partitionKeyBytes && item.sk.length <= LIMITS.sortKeyBytes,
      () => `${machine.name} wrote an item whose key DynamoDB refuses: ${key}`,
    );
    if (item.pk.endsWith("#journal") && this.around.faults.strikes("stallAtCommit", harmTo(machine.role))) {
      this.around.trace?.(machine.name, `FAULT stallAtCommit at ${key}`);
      machine.pause(this.around.random.scale(6000, 28_000));
    }
    return machine.call({
      name: "table.put",
      key,
      writes: true,
      latency: LATENCY.tableWrite,
      admit: (usage) => this.admitWrite(usage, item, size),
      apply: () => {
        const old = this.find(item);
        if (!allowed(old)) {
          if (item.pk.endsWith("#journal")) this.around.reached.add(`a commit race between two of ${machine.role}`);
          this.around.trace?.(machine.name, `loses the race for ${key}`);
          return false;
        }
        const partition = this.partitions.get(item.pk) ?? new SortedMap<Item>();
        this.partitions.set(item.pk, partition);
        partition.set(item.sk, item);
        for (const watcher of this.watchers) watcher(item, old, machine);
        return true;
      },
      bytes: () => size,
    });
  }

  private delete(machine: Machine, keys: readonly ItemKey[]): Promise<void> {
    const remove = ({ pk, sk }: ItemKey): void => this.partitions.get(pk)?.delete(sk);
    let left = keys;
    return machine.call({
      name: "table.delete",
      key: `${keys[0]?.pk} ${keys[0]?.sk}`,
      writes: true,
      latency: LATENCY.tableWrite,
      // A batch is taken as far as there is room, and only the rest is sent again.
      admit: (usage) => {
        const refused = left.findIndex((key) => !this.admitWrite(usage, key, 1));
        if (refused === -1) return true;
        left.slice(0, refused).forEach(remove);
        left = left.slice(refused);
        return false;
      },
      apply: () => left.forEach(remove),
    });
  }

  /** A write is billed for the larger of the old item and the new, even when its condition fails. */
  private admitWrite(usage: Usage, key: ItemKey, size: number): boolean {
    const old = this.find(key);
    const units = Math.ceil(Math.max(size, old ? sizeOf(old) : 0) / 1024);
    const { timeline, faults, random, trace } = this.around;
    if (this.isUp() && faults.strikes("outage", ["task", "turn"])) {
      this.downUntil = timeline.now + random.scale(2000, 60_000);
      faults.lasts(this.downUntil - timeline.now);
      trace?.("table", `FAULT outage until ${(this.downUntil / 1000).toFixed(3)}`);
    }
    const admitted =
      this.isUp() &&
      this.limits.partitionWrites.take(timeline.now, units, key.pk) &&
      this.limits.tableWrites.take(timeline.now, units);
    if (admitted) usage.tableWriteUnits += units;
    return admitted;
  }

  private isUp(): boolean {
    return this.around.timeline.now >= this.downUntil;
  }
}

function copy(item: Item): Item {
  return { ...item, body: Buffer.from(item.body) };
}

/** Attribute names and numbers count too, which 40 bytes stands for. */
export function sizeOf(item: Item): number {
  return item.pk.length + item.sk.length + item.body.length + (item.writer?.length ?? 0) + 40;
}

function totalSize(items: readonly Item[]): number {
  return items.reduce((sum, item) => sum + sizeOf(item), 0);
}
