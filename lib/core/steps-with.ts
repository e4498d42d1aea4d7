import type { Steps } from "./runtime.ts";

/** The same steps, with some members replaced or added. */
export function stepsWith<S extends Steps, Changes extends object>(steps: S, changes: Changes): S & Changes {
  return new Proxy(steps as S & Changes, {
    get(target, name) {
      const value: unknown = Reflect.get(Object.hasOwn(changes, name) ? changes : target, name);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}
