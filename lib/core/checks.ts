import { closest, distance } from "fastest-levenshtein";
import { FlintworkError } from "./errors.ts";
import { preview } from "./preview.ts";

// Programs are bundled without a type check, so a wrong argument or a misspelt option would otherwise surface in a
// task, or never.

export interface Rule {
  readonly expected: string;
  accepts(value: unknown): boolean;
}

export function checkArgument(name: string, value: unknown, rule: Rule, Refusal = FlintworkError): void {
  if (!rule.accepts(value)) throw new Refusal(`${name} must be ${rule.expected}, not ${preview(value)}`);
}

export function checkOptions<O extends object>(options: O, rules: Record<keyof O, Rule>): void {
  const known = Object.keys(rules);
  const all = `The options are ${known.join(", ")}.`;
  if (typeof options !== "object" || options === null) {
    throw new FlintworkError(`Options must be an object, not ${preview(options)}. ${all}`);
  }
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name)) {
      const guess = closest(name, known);
      const hint = distance(name, guess) <= 2 ? `Did you mean "${guess}"?` : all;
      throw new FlintworkError(`Unknown option "${name}". ${hint}`);
    }
    if (value !== undefined) checkArgument(`The option ${name}`, value, rules[name as keyof O]);
  }
}

export function checkFunctions(method: string, ...values: unknown[]): void {
  for (const value of values) {
    if (typeof value !== "function") throw new FlintworkError(`${method} needs a function, not ${preview(value)}`);
  }
}

/** Refuses an extra argument that PySpark or an array method accepts here. Ignoring it would give a wrong answer. */
export function checkNoMore(method: string, extra: readonly unknown[], advice: string): void {
  if (extra.length > 0) throw new FlintworkError(`${method} takes one argument. ${advice}`);
}

export function oneOf(...values: unknown[]): Rule {
  return { expected: values.map((value) => JSON.stringify(value)).join(" or "), accepts: (v) => values.includes(v) };
}

export function either(first: Rule, second: Rule): Rule {
  return {
    expected: `${first.expected}, or ${second.expected}`,
    accepts: (v) => first.accepts(v) || second.accepts(v),
  };
}

export function wholeFrom(least: number, most = Infinity, unit?: string): Rule {
  return {
    expected: `a whole number${unit ? ` of ${unit}` : ""} from ${least}${most < Infinity ? ` to ${most}` : ""}`,
    accepts: (value) => Number.isInteger(value) && between(least, most).accepts(value),
  };
}

export function between(least: number, most: number): Rule {
  return {
    expected: most === Infinity ? `a number from ${least}` : `a number from ${least} to ${most}`,
    accepts: (value) => Number.isFinite(value) && Number(value) >= least && Number(value) <= most,
  };
}

export const flag = oneOf(true, false);

export const finite: Rule = { expected: "a finite number", accepts: Number.isFinite };

export const text: Rule = { expected: "a string", accepts: (value) => typeof value === "string" };
