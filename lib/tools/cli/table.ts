import { plainLine } from "./plain-text.ts";

export type Cell = string | number | bigint | boolean | Date | null | undefined;

/** Aligned columns. A column of numbers is set to the right. */
export function table(
  rows: readonly (readonly Cell[])[],
  header?: readonly string[],
  isNumeric: readonly boolean[] = [],
): string {
  const texts = (header ? [header, ...rows] : rows).map((row) => row.map(textOf));
  const columns = (texts[0] ?? []).map((_, index) => ({
    width: texts.reduce((widest, row) => Math.max(widest, row[index]?.length ?? 0), 0),
    numeric: isNumeric[index] ?? rows.every((row) => ["number", "bigint"].includes(typeof (row[index] ?? 0))),
  }));
  const line = (row: readonly string[]): string =>
    columns
      .map(({ width, numeric }, index) => (row[index] ?? "")[numeric ? "padStart" : "padEnd"](width))
      .join("  ")
      .trimEnd();
  return texts.map(line).join("\n");
}

export function isCell(value: unknown): value is Cell {
  return value === null || typeof value !== "object" || value instanceof Date;
}

function textOf(cell: Cell): string {
  return plainLine(String((cell instanceof Date ? cell.toJSON() : cell) ?? ""));
}
