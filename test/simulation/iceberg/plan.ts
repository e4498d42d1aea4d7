import type { Outcomes } from "./scenario.ts";

export const INBOX = "s3://data/inbox";

/** In the order of their commits. The first two are fed by a bookmark. */
export const ORDERS = "s3://data/lake/a-orders";
export const SECOND = "s3://data/lake/b-second";
export const NUMBERS = "s3://data/lake/c-numbers";

export type Work =
  /** The second table gets the batch too, or else is overwritten with the number of uploaded rows in the first. */
  | { readonly type: "ingest"; readonly derives: boolean; readonly bookmarks: readonly string[] }
  /** A row of its own for the first table, with no bookmark. */
  | { readonly type: "append"; readonly id: number }
  /** It adds one more than the table's greatest number. */
  | { readonly type: "count" };

export type Plan = Work & Outcomes;
