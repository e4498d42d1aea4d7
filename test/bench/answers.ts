import { createReadStream, readdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { crc32 } from "node:zlib";

export interface LinesSummary {
  readonly lines: number;
  /** The same for any order of the same lines. */
  readonly checksum: number;
  /** Whether the 10-byte keys ascend, across files too. */
  readonly sorted: boolean;
}

/** Sums up a folder's `part-*` files without holding them in memory. */
export async function summariseLines(folder: string): Promise<LinesSummary> {
  const summary = { lines: 0, checksum: 0, sorted: true };
  const parts = readdirSync(folder).filter((name) => name.startsWith("part-"));
  let previous = "";
  for (const part of parts.sort()) {
    for await (const line of createInterface({ input: createReadStream(`${folder}/${part}`) })) {
      const key = line.slice(0, 10);
      summary.lines++;
      summary.checksum = (summary.checksum + crc32(line)) >>> 0;
      summary.sorted &&= previous <= key;
      previous = key;
    }
  }
  return summary;
}

/** Throws at the first difference. Fractions may differ in the last digits, as engines add in different orders. */
export function checkAnswer(actual: unknown, expected: unknown, path = "answer"): void {
  if (isObject(actual) && isObject(expected)) {
    for (const key of new Set([...Object.keys(expected), ...Object.keys(actual)])) {
      checkAnswer(actual[key], expected[key], `${path}[${key}]`);
    }
  } else if (actual !== expected && !isClose(actual, expected)) {
    throw new Error(`${path} is ${JSON.stringify(actual)}, but should be ${JSON.stringify(expected)}`);
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function isClose(actual: unknown, expected: unknown): boolean {
  if (typeof actual !== "number" || typeof expected !== "number" || Number.isInteger(expected)) return false;
  return Math.abs(actual / expected - 1) < 1e-9;
}
