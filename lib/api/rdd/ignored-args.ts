import type { StandardSchemaV1 } from "@standard-schema/spec";

/** An arrow function with at most one plain parameter has no way to reach a second. */
const TAKES_NO_ARGS = /^(async\s*)?(\(\s*[\w$]*\s*\)|[\w$]+)\s*=>/;

/** True only if the body and its tasks cannot depend on the argument `name`. */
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
    // A schema may return the same object that it was given, without reading it. Cloning the result forces the read. It
    // throws on a function, which could read the argument later.
    structuredClone(result.issues ? get() : result.value);
    return !isRead;
  } catch {
    return false;
  }
}
