import { createRequire } from "node:module";

/** The parts of Flintwork that need a package, which is then shipped with each program that imports that part. */
export const IMPLIED_PACKAGES: ReadonlyMap<string, string> = new Map([["flintwork/sql", "@duckdb/node-api"]]);

/** A package that a program probably needs, guessed before its bundle is ready. */
export interface LikelyPackage {
  readonly name: string;
  /** The file from which its name resolves. */
  readonly importer: string;
}

/** What the sandbox has loaded for its program, by import. Each gives the module, or throws what loading it threw. */
export const loadedPackages = new Map<string, () => unknown>();

/** A package that was shipped with the program. Where the program has no bundle, as in a test, the installed one. */
export function requirePackage<T = unknown>(id: string): T {
  const loaded = loadedPackages.get(id);
  return (loaded ? loaded() : createRequire(import.meta.url)(id)) as T;
}
