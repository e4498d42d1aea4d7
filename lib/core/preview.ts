import { inspect } from "node:util";

/** A short form of a value, for an error message. */
export function preview(value: unknown): string {
  const text = inspect(value, { depth: 2, maxArrayLength: 4, maxStringLength: 60, breakLength: Infinity });
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}
