import { distance } from "fastest-levenshtein";
import { FlintworkError } from "../../core/errors.ts";
import type { Steps } from "../../core/runtime.ts";

/** The name among `others` that `name` is most likely a typo of. `line1` and `line2` count as different names. */
export function meantBy(name: string, others: readonly string[]): string | undefined {
  const letters = (text: string): string => text.replace(/\d+/g, "0");
  const slips = Math.min(2, Math.floor(name.length / 4));
  const sorted = (text: string): string => [...text].sort().join("");
  // Two swapped letters count as one typo.
  const apart = (a: string, b: string): number => distance(a, b) - Number(sorted(a) === sorted(b));
  return others.find(
    (other) => letters(other) !== letters(name) && apart(other.toLowerCase(), name.toLowerCase()) <= slips,
  );
}

/**
 * A save that names a field which no record has writes nulls. That is refused if the name looks like a typo of a real
 * field.
 */
export function checkNamed(steps: Steps, path: string, named: readonly string[], seen: readonly string[]): void {
  const unwritten = seen.filter((name) => !named.includes(name));
  for (const name of named.filter((each) => !seen.includes(each))) {
    const problem = `${path}: no record has the field "${name}"`;
    const meant = meantBy(name, unwritten);
    if (meant)
      throw new FlintworkError(`${problem}. Did you mean "${meant}"? If not, set the field to null in the records.`);
    steps.warn("missing fields", `${problem}, so it is all null.`);
  }
}
