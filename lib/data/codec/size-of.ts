/** Collections longer than this are measured by a sample. */
const SAMPLE = 8;
const MAX_DEPTH = 7;

/** Roughly how much heap a value takes, erring high. It is quick for any value, even a circular one. */
export function sizeOf(value: unknown, depth = 0): number {
  if (typeof value === "string") return 24 + 2 * value.length;
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH) return 16;
  return Array.isArray(value) ? 48 + sizeOfItems(value, depth) : sizeOfObject(value, depth);
}

/** A separate function, so that `sizeOf` stays small enough for V8 to inline. */
function sizeOfObject(value: object, depth: number): number {
  if (ArrayBuffer.isView(value)) return 200 + value.byteLength;
  if (value instanceof Map || value instanceof Set) {
    let sampled = 0;
    let bytes = 0;
    for (const item of value) {
      bytes += 24 + sizeOf(item, depth + 1);
      if (++sampled === SAMPLE) break;
    }
    return 200 + (sampled && Math.ceil((bytes / sampled) * value.size));
  }
  let bytes = value instanceof Date ? 96 : 32;
  for (const key in value) bytes += 16 + sizeOf((value as Record<string, unknown>)[key], depth + 1);
  return bytes;
}

/** Reads with `at`, because V8 answers `[i]` on arrays of several layouts by converting them, and boxing their numbers. */
function sizeOfItems(items: readonly unknown[], depth: number): number {
  if (items.length === 2) return sizeOf(items.at(0), depth + 1) + sizeOf(items.at(1), depth + 1);
  let bytes = 0;
  if (items.length <= SAMPLE) {
    for (let i = 0; i < items.length; i++) bytes += sizeOf(items.at(i), depth + 1);
    return bytes;
  }
  for (let i = 0; i < SAMPLE; i++) bytes += sizeOf(items.at(Math.floor((i * items.length) / SAMPLE)), depth + 2);
  return Math.ceil((bytes / SAMPLE) * items.length);
}
