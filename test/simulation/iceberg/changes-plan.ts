import type { Operation } from "../../data/tables/iceberg/operations.ts";
import type { Outcomes } from "./scenario.ts";

export const TABLE = "s3://data/lake/table";
export const COPY = "s3://data/lake/copy";

/** What is committed at once. It begins by appending a row with the id `mark`, which no operation touches. */
export interface Transaction {
  readonly mark: number;
  readonly operations: readonly Operation[];
}

export type Work =
  | { readonly type: "change"; readonly transactions: readonly Transaction[] }
  /** Merges the uploads that are new, in the order of their sequence values. */
  | { readonly type: "merge" }
  /** Appends what is new in the table to the copy. */
  | { readonly type: "follow" }
  | { readonly type: "tidy"; readonly expires: boolean };

export type Plan = Work & Outcomes;
