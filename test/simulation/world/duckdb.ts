import { createRequire, syncBuiltinESMExports } from "node:module";
import timers from "node:timers";
import type { Timeline } from "./timeline.ts";

const require = createRequire(import.meta.url);
/** On the bindings themselves, since a process may hold several bundles of the simulator. */
const TIMELINE = Symbol.for("flintwork.simulation.timeline");

type Bindings = Record<string, unknown> & { [TIMELINE]?: Timeline | null };

/**
 * The real DuckDB runs inside a simulation, and virtual time stands still while a call of it is under way.
 * This lasts until the function that it returns is called.
 */
export function holdTimeForDuckDb(timeline: Timeline): () => void {
  const bindings = watchedBindings();
  const { setInterval } = timers;
  bindings[TIMELINE] = timeline;
  // A task watches its query by the real clock. That would differ between replays, and outlive a task that has died.
  Object.assign(timers, { setInterval: () => undefined });
  syncBuiltinESMExports();
  return () => {
    bindings[TIMELINE] = null;
    Object.assign(timers, { setInterval });
    syncBuiltinESMExports();
  };
}

/** The native module cannot be changed, so a copy takes its place. */
function watchedBindings(): Bindings {
  const path = require.resolve("@duckdb/node-bindings");
  const native: Bindings = require(path);
  if (TIMELINE in native) return native;
  if (require.cache[require.resolve("@duckdb/node-api")]) throw new Error("DuckDB was loaded before the simulator");
  const copy: Bindings = {};
  for (const name of Object.getOwnPropertyNames(native)) {
    const value = native[name];
    const watched = (...args: unknown[]): unknown => {
      const result: unknown = Reflect.apply(value as () => unknown, native, args);
      return result instanceof Promise ? (copy[TIMELINE]?.waitFor(result) ?? result) : result;
    };
    copy[name] = typeof value === "function" ? watched : value;
  }
  Object.assign(require.cache[path] ?? {}, { exports: copy });
  return copy;
}
