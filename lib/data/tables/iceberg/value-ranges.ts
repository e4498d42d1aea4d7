// Any number of values as a bounded number of ranges, by which a merge skips files.
import { known } from "../../../core/known.ts";
import { bufferOf, compare, type Value } from "./values.ts";

const MAX_RANGES = 512;
/** Text that differs only after this many bytes counts as having no gap. */
const GAP_BYTES = 48;

export type ValueRange = readonly [least: Value, greatest: Value];

/** Ranges in order that cover all of these. They leave out the widest gaps, so that a stray value stays apart. */
export function covering(ranges: readonly ValueRange[]): ValueRange[] {
  const apart: [Value, Value][] = [];
  for (const [least, greatest] of ranges.toSorted((a, b) => compare(a[0], b[0]))) {
    const last = apart.at(-1);
    if (!last || compare(last[1], least) < 0) apart.push([least, greatest]);
    else if (compare(last[1], greatest) < 0) last[1] = greatest;
  }
  if (apart.length <= MAX_RANGES) return apart;
  const gaps = Float64Array.from(apart.slice(1), ([least], at) => gapBetween(known(apart[at])[1], least));
  const narrowest = known(gaps.toSorted().at(-MAX_RANGES));
  const joined: [Value, Value][] = [];
  for (const [at, range] of apart.entries()) {
    if (at === 0 || known(gaps[at - 1]) > narrowest) joined.push(range);
    else known(joined.at(-1))[1] = range[1];
  }
  return joined;
}

function gapBetween(lower: Value, upper: Value): number {
  if (typeof lower !== "object" || typeof upper !== "object") return Number((upper as bigint) - (lower as bigint));
  const asNumber = (bytes: Uint8Array): bigint =>
    BigInt(
      `0x${bufferOf(bytes)
        .toString("hex", 0, GAP_BYTES)
        .padEnd(2 * GAP_BYTES, "0")}`,
    );
  return Number(asNumber(upper) - asNumber(lower));
}
