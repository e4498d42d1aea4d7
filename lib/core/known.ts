/** Asserts that a value exists, for a lookup that can fail only through a bug. */
export function known<T>(value: T | undefined): T {
  if (value === undefined) throw new Error("The journal's state is inconsistent");
  return value;
}
