// A file with no header would lose its first record to one. Values such as numbers can show that; plain text cannot.

/** Those that seldom name a column. The first that fits counts. */
const VALUES = Object.entries({
  number: /^[+-]?\d*[.,]?\d+(e[+-]?\d+)?$/i,
  date: /^\d{1,4}([-/.])\d\d?\1\d{1,4}([ T]\d\d?:|$)/,
  time: /^\d\d?:\d\d/,
  uuid: /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i,
  email: /^[^\s@]+@[\w.-]+\.[a-z]+$/i,
  ip: /^\d+(\.\d+){3}$/,
});
/** A year, a month or a day, in digits alone. */
const PERIOD = /^(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?$/;

/** Whether the first row has such a value, and none of its fields stands out from those below it. */
export function looksLikeRecord(first: readonly string[], below: readonly (readonly string[])[]): boolean {
  // A data frame's index has no name.
  if (first[0] === "" && /^\d+$/.test(below[0]?.[0] ?? "")) return false;
  const signs = first.map((field, at) =>
    signOf(field.trim(), below.map((row) => row[at]?.trim() ?? "").filter(Boolean)),
  );
  return signs.includes("record") && !signs.includes("header");
}

function signOf(field: string, below: readonly string[]): "record" | "header" | undefined {
  const mostly = (test: (other: string) => unknown): boolean => below.filter(test).length > below.length / 2;
  const kind = kindOf(field);
  // Text that comes again is a marker, such as `NA`.
  if (!kind) return field && mostly(kindOf) && !below.includes(field) ? "header" : undefined;
  if (below.length > 0 && !below.some((other) => kindOf(other) === kind)) {
    return mostly(kindOf) || kind === "number" || kind === "date" ? "header" : undefined;
  }
  // Periods often name columns of figures.
  return PERIOD.test(field) && !mostly((other) => PERIOD.test(other)) ? undefined : "record";
}

function kindOf(field: string): string | undefined {
  return VALUES.find(([, pattern]) => pattern.test(field))?.[0];
}
