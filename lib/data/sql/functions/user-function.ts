/** A function of the program's that queries can call. */
export interface UserFunction {
  /** In lower case. */
  readonly name: string;
  /** SQL types, as the user wrote them. */
  readonly args: readonly string[];
  readonly returns: string;
  readonly passNulls: boolean;
  readonly volatile: boolean;
  readonly callSite: string;
  readonly fn: (...args: unknown[]) => unknown;
}

/** Those that some SQL may call. */
export function namedIn(sql: string, functions: readonly UserFunction[]): UserFunction[] {
  const words = new Set(functions.length > 0 ? sql.toLowerCase().match(/\w+/g) : []);
  return functions.filter(({ name }) => words.has(name));
}

/** All that DuckDB knows of it. */
export function signatureOf({ name, args, returns, volatile }: UserFunction): string {
  return JSON.stringify([name, args, returns, volatile]);
}

/** A retry keeps a query's work only if this is the same. */
export function versionOf(each: UserFunction): unknown {
  return [signatureOf(each), each.passNulls, Function.prototype.toString.call(each.fn)];
}
