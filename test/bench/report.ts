import type { Measurement } from "./measure.ts";

export type Figure = "seconds" | "workSeconds" | "peakBytes";

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** NaN if any run failed, so that the runs that happened to pass cannot stand for all. */
export function medianOf(runs: readonly (Measurement | undefined)[], figure: Figure): number {
  const values = runs.map((run) => run?.[figure] ?? Number.NaN);
  return values.some(Number.isNaN) ? Number.NaN : median(values);
}

export function seconds(value: number): string {
  return Number.isNaN(value) ? "failed" : `${value.toFixed(value < 10 ? 2 : 1)} s`;
}

export function megabytes(bytes: number): string {
  if (Number.isNaN(bytes)) return "failed";
  return bytes === 0 ? "too brief to sample" : `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;
}

export function times(ratio: number): string {
  return Number.isFinite(ratio) ? `${ratio.toFixed(2)}×` : "";
}

export function printTable(caption: string, header: readonly string[], rows: readonly (readonly string[])[]): void {
  const rule = header.map((_, column) => (column === 0 ? "---" : "---:"));
  const lines = [header, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  console.log(`\n${caption}\n\n${lines.join("\n")}`);
}
