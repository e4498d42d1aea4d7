import { inspect } from "node:util";
import { decodeValue } from "../../data/codec/values.ts";
import type { StoredRun } from "../client/stored-run.ts";
import { formatBytes } from "../history/units.ts";
import { toJson } from "./json.ts";
import { print } from "./output.ts";
import { plainText } from "./plain-text.ts";
import { type Cell, isCell, table } from "./table.ts";

/** Every row is padded to the longest cell, so one long text would spoil the rest. */
const MAX_CELL_LENGTH = 200;
const MAX_PREVIEWED_BYTES = 2 ** 20;

export async function printResult(value: unknown, json = false): Promise<void> {
  if (json) await print(toJson(value));
  else if (typeof value === "string") await print(process.stdout.isTTY ? plainText(value) : value);
  else if (value !== undefined) await print(describeResult(value));
}

/** The start of a run's result, for where it is shown among other things. */
export async function previewResult({ id, store }: StoredRun, maxLines: number): Promise<string> {
  const whole = `"flintwork result ${id}" prints all of it.`;
  const size = await store.resultSize(id);
  if (size > MAX_PREVIEWED_BYTES) return `It is too large to show here (${formatBytes(size)}). ${whole}`;
  const value = decodeValue(await store.result(id));
  if (value === undefined) return "";
  const text = typeof value === "string" ? plainText(value) : describeResult(value);
  const shown = text
    .slice(0, maxLines * MAX_CELL_LENGTH)
    .split("\n", maxLines)
    .join("\n");
  return shown === text ? text : `${shown}\n… ${whole}`;
}

/** Flat records or tuples as a table, and anything else as Node would print it, in full. */
export function describeResult(value: unknown): string {
  const rows: unknown[] = Array.isArray(value) || value instanceof Map ? [...value] : [];
  if (rows.length > 0 && rows.every(isFlat)) {
    const shape = (row: object): string => Object.keys(row).join();
    const [first = []] = rows;
    if (rows.every((row) => shape(row) === shape(first))) {
      return table(rows.map(Object.values), Array.isArray(first) ? undefined : Object.keys(first));
    }
  }
  return plainText(inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null }));
}

function isFlat(row: unknown): row is Record<string, Cell> {
  if (isCell(row) || !(Array.isArray(row) || Object.getPrototypeOf(row) === Object.prototype)) return false;
  const cells = Object.values(row as object);
  return cells.length > 0 && cells.every((cell) => isCell(cell) && String(cell).length <= MAX_CELL_LENGTH);
}
