import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { PermanentError } from "../../core/errors.ts";
import { isStorable } from "../../data/codec/kinds.ts";

export const DRAW_ONCE = "Make it in sc.once to share one value, or in sc.lazy to give each worker its own.";

/** A variable at the top of one of the user's files, as one load of the bundle left it. */
export interface TopLevelVariable {
  readonly name: string;
  /** Its `file:line`. */
  readonly place: string;
  readonly value: unknown;
}

/**
 * A package's random values cannot be made to repeat. Most are harmless, such as a client's own id. One does harm if it
 * ends up in the user's data, which comparing two loads of the bundle reveals.
 */
export function differenceBetween(
  one: readonly TopLevelVariable[],
  other: readonly TopLevelVariable[],
): Error | undefined {
  const found = one.find(({ value }, index) => !isDeepStrictEqual(dataOf(value), dataOf(other[index]?.value)));
  const problem = "holds a random value from a package, and would differ between the body and its tasks";
  return found && new PermanentError(`${found.place}: ${found.name} ${problem}. ${DRAW_ONCE}`);
}

/** An instance is compared by its text. An id object has meaningful text, and a client does not. */
function dataOf(value: unknown): unknown {
  if (isStorable(value, [])) return value;
  try {
    return typeof value === "function" ? undefined : String(value);
  } catch {
    return undefined;
  }
}

/** Gives each replay the same ids and bytes, which are as hard to guess as the run's secret seed. */
export class TopLevelRandom {
  private draws = 0;

  constructor(private readonly seed: string) {}

  /** What stands in for `real`, which the function `what` has given for `args`. `undefined` if nothing can. */
  replace(what: string, args: readonly unknown[], real: unknown): unknown {
    if (what === "crypto.randomUUID") {
      const hex = this.bytes(16).toString("hex");
      const variant = "89ab"[Number.parseInt(hex.charAt(16), 16) % 4];
      return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20)}`;
    }
    if (what === "crypto.randomInt" && typeof real === "number") {
      const [min, max] = (args[1] === undefined ? [0, args[0]] : args) as [number, number];
      return min + Number(BigInt(`0x${this.bytes(16).toString("hex")}`) % BigInt(max - min));
    }
    if (!ArrayBuffer.isView(real) || args.length > 1) return undefined;
    new Uint8Array(real.buffer, real.byteOffset, real.byteLength).set(this.bytes(real.byteLength));
    return real;
  }

  private bytes(outputLength: number): Buffer {
    return createHash("shake256", { outputLength })
      .update(`${this.seed}/${this.draws++}`)
      .digest();
  }
}
