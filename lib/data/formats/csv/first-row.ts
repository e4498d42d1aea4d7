// A file with no header would lose its first record to one. Numbers and dates can show that; plain text cannot.

type Kind = "year" | "number" | "date" | "text";

const KINDS: readonly (readonly [Kind, RegExp])[] = [
  ["year", /^(19|20)\d\d$/],
  ["number", /^[+-]?\d*[.,]?\d+(e[+-]?\d+)?$/i],
  ["date", /^\d{1,4}([-/.])\d\d?\1\d{1,4}([ T]\d\d?:|$)/],
];

/** Whether the first row has a number or a date, and each of its fields is like those below it. */
export function looksLikeRecord(first: readonly string[], below: readonly (readonly string[])[]): boolean {
  const columns = first.map((field, at) => ({ own: kindOf(field), usual: usualKind(below.map((row) => row[at])) }));
  // A data frame's index has no name.
  if (!columns[0]?.own && columns[0]?.usual === "number") return false;
  const hasValue = columns.some(({ own, usual }) => (own === "year" ? usual : own && own !== "text"));
  return hasValue && columns.every(({ own, usual }) => !own || !usual || own === usual);
}

function kindOf(field = ""): Kind | undefined {
  const text = field.trim();
  return text ? (KINDS.find(([, pattern]) => pattern.test(text))?.[0] ?? "text") : undefined;
}

function usualKind(fields: readonly (string | undefined)[]): Kind | undefined {
  const kinds = fields.flatMap((field) => kindOf(field) ?? []);
  const count = (kind: Kind): number => kinds.filter((each) => each === kind).length;
  return [...new Set(kinds)].sort((a, b) => count(b) - count(a))[0];
}
