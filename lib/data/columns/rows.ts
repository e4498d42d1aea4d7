import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";

export type Row = Record<string, unknown>;

export function isRow(record: unknown): record is Row {
  return Object.prototype.toString.call(record) === "[object Object]";
}

export function asRow(record: unknown, user: string): Row {
  if (isRow(record)) return record;
  throw new PermanentError(
    `${user} needs records that are objects, not ${preview(record)}. Map them to objects first.`,
  );
}
