import { inspect } from "node:util";
import { PermanentError } from "../protocol/errors.ts";

export type Row = Record<string, unknown>;

export function asRow(record: unknown, user: string): Row {
  if (Object.prototype.toString.call(record) === "[object Object]") return record as Row;
  throw new PermanentError(
    `${user} needs records that are objects, not ${preview(record)}. Map them to objects first.`,
  );
}

export function preview(value: unknown): string {
  return inspect(value, { depth: 1, breakLength: Infinity, maxStringLength: 60, maxArrayLength: 5 }).slice(0, 200);
}
