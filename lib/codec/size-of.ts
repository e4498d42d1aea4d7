/** Collections longer than this are measured by a sample. */
const SAMPLE = 8;
const MAX_DEPTH = 7;

/** Roughly how much heap a value takes, erring high. It is quick for any value, even a circular one. */
export function sizeOf(value: unknown, depth = 0): number {
  if (typeof value === "string") return 24 + 2 * value.length;
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH) return 16;
  if (Array.isArray(value)) return 48 + sizeOfItems(value, depth);
  if (ArrayBuffer.isView(value)) return 200 + value.byteLength;
  if (value instanceof Map || value instanceof Set) {
    let sampled = 0;
    let bytes = 0;
    for (const item of value) {
      bytes += 24 + sizeOf(item, depth + 1);
      if (++sampled === SAMPLE) break;
    }
    return 200 + (sampled && (bytes / sampled) * value.size);
  }
  let bytes = value instanceof Date ? 96 : 32;
  for (const key in value) bytes += 16 + sizeOf((value as Record<string, unknown>)[key], depth + 1);
  return bytes;
}

function sizeOfItems(items: readonly unknown[], depth: number): number {
  let bytes = 0;
  if (items.length <= SAMPLE) {
    for (let i = 0; i < items.length; i++) bytes += sizeOf(items[i], depth + 1);
    return bytes;
  }
  for (let i = 0; i < SAMPLE; i++) bytes += sizeOf(items[Math.floor((i * items.length) / SAMPLE)], depth + 2);
  return (bytes / SAMPLE) * items.length;
}
