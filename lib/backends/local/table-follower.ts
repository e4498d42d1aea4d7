import type { Signal } from "../../core/alarm.ts";
import type { Item, ItemKey, Query, Table } from "../../core/ports.ts";
import { systemClock } from "../../core/system-clock.ts";
import { MemoryTable } from "./memory-table.ts";
import { TableLogReader } from "./table-log.ts";

/** Reads a `DurableTable` that another process may have open. */
export class TableFollower implements Table {
  private readonly log: TableLogReader;
  private table = new MemoryTable();

  constructor(private readonly path: string) {
    this.log = new TableLogReader(path);
  }

  async get(key: ItemKey): Promise<Item | undefined> {
    return this.catchUp().get(key);
  }

  async query(pk: string, query?: Query): Promise<Item[]> {
    return this.catchUp().query(pk, query);
  }

  changed(_pk: string, ms: number, signal?: Signal): Promise<void> {
    return systemClock.sleep(ms, signal);
  }

  readonly put = (): Promise<never> => Promise.reject(new Error(`Only the run's own process writes ${this.path}`));
  readonly putIfNewer = this.put;
  readonly delete = this.put;

  private catchUp(): MemoryTable {
    const { fromStart, changes } = this.log.read();
    if (fromStart) this.table = new MemoryTable();
    for (const change of changes) this.table.apply(change);
    return this.table;
  }
}
