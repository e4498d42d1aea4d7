import type { StandardSchemaV1 } from "@standard-schema/spec";

/** An arrow function with at most one plain parameter has no way to reach a second. */
const TAKES_NO_ARGS = /^(async\s*)?(\(\s*[\w$]*\s*\)|[\w$]+)\s*=>/;

/** True only if nothing that the body or its tasks do can depend on the argument `name`. */
export function ignoresArg(
  body: (...args: never[]) => unknown,
  schema: StandardSchemaV1 | undefined,
  args: Readonly<Record<string, string>>,
  name: string,
): boolean {
  if (!schema) return TAKES_NO_ARGS.test(Function.prototype.toString.call(body));
  let isRead = false;
  const get = (): string | undefined => {
    isRead = true;
    return args[name];
  };
  try {
    const result = schema["~standard"].validate(Object.defineProperty({ ...args }, name, { get, enumerable: true }));
    if (result instanceof Promise) {
      result.catch(() => {});
      return false;
    }
    // A schema may pass on the very object that it was given. A copy then reads it, and a function cannot be copied.
    structuredClone(result.issues ? get() : result.value);
    return !isRead;
  } catch {
    return false;
  }
}
