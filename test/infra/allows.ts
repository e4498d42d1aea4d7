/** One thing that IAM must allow for a call to succeed. */
export interface Need {
  readonly action: string;
  readonly resource: string;
  /** The condition keys that AWS would supply. */
  readonly context?: Readonly<Record<string, readonly string[]>>;
}

export interface Statement {
  readonly Effect: string;
  readonly Action: string | string[];
  readonly Resource: string | string[];
  readonly Condition?: Record<string, Record<string, string | string[]>>;
}

/** As much of IAM's evaluation as Flintwork's policies use. It throws on the rest. */
export function allows(statements: readonly Statement[], need: Need): boolean {
  return statements.some(({ Effect, Action, Resource, Condition = {} }) => {
    if (Effect !== "Allow") throw new Error(`No rule for the effect ${Effect}`);
    if (!matches(Action, need.action) || !matches(Resource, need.resource)) return false;
    return Object.entries(Condition).every(([operator, keys]) =>
      Object.entries(keys).every(([key, allowed]) => {
        const values = need.context?.[key] ?? [];
        if (operator === "ForAllValues:StringLike") return values.every((value) => matches(allowed, value));
        if (operator === "StringLike") return values.some((value) => matches(allowed, value));
        if (operator === "StringEquals") return values.some((value) => [allowed].flat().includes(value));
        throw new Error(`No rule for the operator ${operator}`);
      }),
    );
  });
}

function matches(patterns: string | string[], text: string): boolean {
  const quote = (literal: string): string => literal.replace(/[^\w]/g, "\\$&");
  return [patterns]
    .flat()
    .some((pattern) => new RegExp(`^${pattern.split("*").map(quote).join(".*")}$`, "s").test(text));
}
