import type { Context } from "flintwork";
import type { BookmarkOptions } from "../../../lib/data/bookmarks/options.ts";
import type { Overwrite } from "../../../lib/data/formats/options.ts";
import {
  bookmarkOf,
  DOOMED,
  type Erase,
  type Ingested,
  type IngestPlan,
  type Plan,
  type Row,
  rowsOf,
  tablesOf,
} from "./plan.ts";

/** The simulator's stand-in for a service that is down until a run is retried. */
declare const notify: (runId: string) => void;

export interface Reading {
  readonly allowEmpty: true;
  readonly bookmark?: BookmarkOptions;
  readonly partitionFilter?: { readonly day: string };
}

/** What an RDD and a SQL table have in common. */
export interface Dataset {
  take(count: number): Promise<unknown[]>;
  count(): Promise<number>;
  collect(): Promise<Row[]>;
  saveAsJsonl(
    path: string,
    options?: { append?: boolean; overwrite?: Overwrite; partitionBy?: string },
  ): Promise<{ rows: number }>;
}

/** What they spell differently. */
export interface Api<Data extends Dataset> {
  read(path: string, options: Reading): Data;
  of(rows: readonly Row[], parts: number): Data;
  union(all: Data[]): Data;
  without(data: Data, erase: Erase): Data;
  coalesce(data: Data, parts: number): Data;
}

/** The body of every run of the pipeline scenarios. */
export async function play<Data extends Dataset>(sc: Context, api: Api<Data>, plan: Plan): Promise<unknown> {
  const result = await act(sc, api, plan);
  if (plan.failsAfter) await sc.once("notify", () => notify(sc.runId));
  return result;
}

async function act<Data extends Dataset>(sc: Context, api: Api<Data>, plan: Plan): Promise<unknown> {
  const { table, partitionBy } = plan;
  const read = (path: string, options: Partial<Reading> = {}): Data => api.read(path, { ...options, allowEmpty: true });
  switch (plan.type) {
    case "ingest":
      return ingest(sc, api, plan);
    case "append":
    case "overwrite":
      return api.of(rowsOf(plan), plan.parts).saveAsJsonl(table, { [plan.type]: true, partitionBy });
    case "compact":
      return api.coalesce(read(table), plan.parts).saveAsJsonl(table, { overwrite: true, partitionBy });
    case "erase": {
      const partitions = plan.namesDay ? { day: plan.day } : undefined;
      const kept = api.without(read(table, { partitionFilter: partitions }), plan);
      return kept.saveAsJsonl(table, { overwrite: partitions ? { partitions } : true, partitionBy });
    }
    case "rebuild": {
      const inputs = plan.inboxes.map((path) =>
        read(path, plan.backfill ? { bookmark: { name: bookmarkOf(path), backfill: true } } : {}),
      );
      return api.union(inputs).saveAsJsonl(table, { overwrite: true, partitionBy });
    }
    case "read":
      return (await read(table).collect()).map(({ id }) => id);
  }
}

async function ingest<Data extends Dataset>(sc: Context, api: Api<Data>, plan: IngestPlan): Promise<Ingested> {
  const { inboxes, maxFiles, changed, partitionBy, only, catches, commits } = plan;
  const caught: string[] = [];
  const append = (batch: Data, table: string): Promise<{ rows: number }> =>
    batch.saveAsJsonl(table, { append: true, partitionBy }).catch((error: Error) => {
      if (!catches) throw error;
      caught.push(error.message);
      return { rows: 0 };
    });
  let rows = 0;
  for (let taken = 0; taken < (commits ?? 1); taken++) {
    const batch = api.union(
      inboxes.map((path) =>
        api.read(path, { bookmark: { name: bookmarkOf(path), maxFiles, changed }, allowEmpty: true }),
      ),
    );
    if (only === "peek") await batch.take(1);
    if (only === "count") rows += await batch.count();
    if (only === "overwrite") await batch.saveAsJsonl(plan.table, { overwrite: true, partitionBy });
    const [saved] = await Promise.all(tablesOf(plan).map((table) => append(batch, table)));
    rows += saved?.rows ?? 0;
    if (catches === "a doomed save") await batch.saveAsJsonl(DOOMED).catch(() => {});
    if (commits) await sc.commit();
  }
  return { rows, caught };
}
