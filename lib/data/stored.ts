import { FlintworkError } from "../core/errors.ts";

/** The format of plans, marks, notes and bookmarks. They outlive the release that wrote them. */
const FORMAT = 2;

export function toStored(value: object): Uint8Array {
  return new TextEncoder().encode(JSON.stringify({ ...value, v: FORMAT }));
}

export function fromStored<T>(bytes: Uint8Array, what: string): T {
  const value: T & { readonly v: number } = JSON.parse(new TextDecoder().decode(bytes));
  if (value.v > FORMAT) throw new FlintworkError(`${what} was written by a newer Flintwork. Upgrade this one.`);
  return value;
}
