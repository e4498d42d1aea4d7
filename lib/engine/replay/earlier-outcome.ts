import type { ErrorInfo } from "../../core/errors.ts";
import type { Blobs } from "../../core/ports.ts";
import type { Outcome } from "../../core/protocol/runs.ts";
import { loadPayload } from "../../state/payloads.ts";
import type { Earlier } from "./sandbox.ts";

export type Encoded = { readonly bytes: Uint8Array } | { readonly error: ErrorInfo };

/**
 * Settles a request that an earlier run may have settled. `asBefore` is that run's outcome if the program is to get the
 * same again, and then it must see the same clock and accumulators too, as its functions may capture them.
 */
export async function settleOrKeep(
  blobs: Blobs,
  earlier: Earlier | undefined,
  settle: () => Promise<Encoded>,
): Promise<{ encoded: Encoded; asBefore?: Outcome }> {
  if (!earlier) return { encoded: await settle() };
  const { result } = earlier.outcome;
  const before = "value" in result ? { bytes: await loadPayload(blobs, result.value) } : result;
  const encoded = earlier.keep ? before : await settle();
  return { encoded, asBefore: isSame(before, encoded) ? earlier.outcome : undefined };
}

function isSame(a: Encoded, b: Encoded): boolean {
  if ("bytes" in a && "bytes" in b) return Buffer.compare(a.bytes, b.bytes) === 0;
  return "error" in a && "error" in b && rootOf(a.error) === rootOf(b.error);
}

/** Uses the root cause, because a job's own message names the failed task and attempt, which vary. */
function rootOf({ name, message, cause }: ErrorInfo): string {
  return name === "JobFailedError" && cause ? rootOf(cause) : `${name}: ${message}`;
}
