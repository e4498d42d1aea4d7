// Finds the manifests and files that may hold a scan's rows. When in doubt, it keeps them.
import { known } from "../../../core/known.ts";
import { type ContentFile, type Manifest, valueFor } from "./manifest-schemas.ts";
import type { Partitioner } from "./partitioning.ts";
import type { Type } from "./schema.ts";
import { compare, fromBound, type Value } from "./values.ts";

/** A row passes only if its field compares so with one of the values. A null never does. */
export interface Limit {
  readonly fieldId: number;
  readonly type: Type;
  /** `=`, `<=`, `>=`, or `within`, whose values are the ends of ranges, in order. */
  readonly operator: string;
  /** Under `identity`, and under each of the table's transforms of the field by which the limit can be tested. */
  readonly values: Readonly<Record<string, readonly Value[]>>;
}

export type ValueRange = readonly [least: Value, greatest: Value];

/** The values of a `within` limit that allows what any of these ranges does. */
export function endsOf(ranges: readonly ValueRange[]): Value[] {
  const ends: Value[] = [];
  for (const [least, greatest] of ranges.toSorted((a, b) => compare(a[0], b[0]))) {
    const last = ends.at(-1);
    if (last === undefined || compare(last, least) < 0) ends.push(least, greatest);
    else if (compare(last, greatest) < 0) ends[ends.length - 1] = greatest;
  }
  return ends;
}

export function manifestMayMatch(manifest: Manifest, spec: readonly Partitioner[], limits: readonly Limit[]): boolean {
  return partitionsMayMatch(spec, limits, (index, type) => {
    const { lower_bound: lower, upper_bound: upper, contains_null } = manifest.partitions?.[index] ?? {};
    if (lower && upper) return [fromBound(type, lower), fromBound(type, upper)];
    return contains_null && !lower && !upper ? "null" : [];
  });
}

export function fileMayMatch(file: ContentFile, spec: readonly Partitioner[], limits: readonly Limit[]): boolean {
  const rangeOf = (index: number): Range => {
    const value = file.partition[index] ?? null;
    return value === null ? "null" : [value, value];
  };
  return partitionsMayMatch(spec, limits, rangeOf) && limits.every((limit) => boundsMayMatch(file, limit));
}

/** `"null"` if there is no other value. */
type Range = "null" | readonly [lower?: Value | undefined, upper?: Value | undefined];

function partitionsMayMatch(
  spec: readonly Partitioner[],
  limits: readonly Limit[],
  rangeOf: (index: number, type: Type) => Range,
): boolean {
  return spec.every(({ "source-id": source, transform, type }, index) =>
    limits.every(({ fieldId, operator, values }) => {
      const wanted = fieldId === source && Object.hasOwn(values, transform) && values[transform];
      return !wanted || !type || reaches(rangeOf(index, type), operator, wanted);
    }),
  );
}

function boundsMayMatch(file: ContentFile, { fieldId, type, operator, values }: Limit): boolean {
  if (valueFor(file.null_value_counts, fieldId) === file.record_count) return false;
  const [lower, upper] = [file.lower_bounds, file.upper_bounds].map((bounds) => {
    const bound = valueFor(bounds, fieldId);
    return bound && fromBound(type, bound);
  });
  return !values.identity || reaches([lower, upper], operator, values.identity);
}

function reaches(range: Range, operator: string, values: readonly Value[]): boolean {
  if (range === "null") return false;
  const [lower, upper] = range;
  if (operator === "within") return overlaps(values, lower, upper);
  return values.some(
    (value) =>
      (operator === ">=" || lower === undefined || compare(lower, value) <= 0) &&
      (operator === "<=" || upper === undefined || compare(upper, value) >= 0),
  );
}

function overlaps(ends: readonly Value[], lower: Value | undefined, upper: Value | undefined): boolean {
  let [first, past] = [0, ends.length / 2];
  // The first range that does not end below `lower`.
  while (lower !== undefined && first < past) {
    const middle = (first + past) >>> 1;
    if (compare(known(ends[2 * middle + 1]), lower) < 0) first = middle + 1;
    else past = middle;
  }
  const start = ends[2 * first];
  return start !== undefined && (upper === undefined || compare(start, upper) <= 0);
}
