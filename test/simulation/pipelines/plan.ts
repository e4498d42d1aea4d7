export interface Row {
  readonly day: string;
  readonly id: string;
}

export interface Rows {
  /** What their ids begin with. */
  readonly tag: string;
  readonly days: readonly string[];
  readonly perDay: number;
}

/** Takes a batch from each input, by a bookmark that is named after it. */
export interface Ingest {
  readonly type: "ingest";
  readonly inboxes: readonly string[];
  readonly maxFiles?: number;
  readonly changed?: "append" | "skip";
  /** Another table, which gets the same rows. */
  readonly second?: string;
  /** What it does in place of appending. */
  readonly only?: "peek" | "count" | "overwrite";
  /** It catches the errors of its appends. With `"a doomed save"`, it also makes a save that cannot succeed. */
  readonly catches?: "any error" | "a doomed save";
  /** How many batches it takes, with `sc.commit()` after each. */
  readonly commits?: number;
}

/** Rewrites a table without one day's rows, or without those of them that came in one upload. */
export interface Erase {
  readonly type: "erase";
  readonly day: string;
  readonly tag?: string;
  /** It reads only that day, and names it in `overwrite: { partitions }`. */
  readonly namesDay?: boolean;
}

/** What one run does to a table. */
export type Plan = {
  readonly table: string;
  readonly partitionBy?: "day";
  readonly failsAfter?: boolean;
  readonly isDryRun?: boolean;
} & (
  | Ingest
  | Erase
  | ({ readonly type: "append" | "overwrite"; readonly parts: number } & Rows)
  | { readonly type: "rebuild"; readonly inboxes: readonly string[]; readonly backfill: boolean }
  | { readonly type: "compact"; readonly parts: number }
  | { readonly type: "read" }
);

export type IngestPlan = Plan & Ingest;

/** What an ingest returns. */
export interface Ingested {
  readonly rows: number;
  readonly caught: string[];
}

/** A file, so no save can make a folder of it. */
export const DOOMED = "s3://data/doomed";

export function bookmarkOf(inbox: string): string {
  return inbox.slice(inbox.lastIndexOf("/") + 1);
}

export function bookmarksOf(plan: Plan): string[] {
  return plan.type === "ingest" || (plan.type === "rebuild" && plan.backfill) ? plan.inboxes.map(bookmarkOf) : [];
}

/** The tables that an ingest appends to. */
export function tablesOf({ table, second, only }: IngestPlan): string[] {
  return only ? [] : [table, second ?? []].flat();
}

export function erases({ day, tag }: Erase, id: string): boolean {
  return dayOf(id) === day && (tag === undefined || tagOf(id) === tag);
}

export const tagOf = (id: string): string => id.split("-")[0] as string;
export const dayOf = (id: string): string => id.split("-")[1] as string;

/** Each day has rows all the way through, and so a file from every task. */
export function rowsOf({ tag, days, perDay }: Rows): Row[] {
  return Array.from({ length: perDay }, (_, n) => days.map((day) => ({ day, id: `${tag}-${day}-${n}` }))).flat();
}

export function toJsonl(rows: readonly object[]): string {
  return rows.map((row) => `${JSON.stringify(row)}\n`).join("");
}
