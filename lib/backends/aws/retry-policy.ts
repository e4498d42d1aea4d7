// The one rule for repeating a request to AWS. The SDK's clients follow it, and so does the simulator.
import { backoffMs } from "../../core/backoff.ts";

const PAUSE_MS = { first: 100, longest: 2000 };
/** No third or later try begins after this. With one silent try on top, it is within the default `network.timeout`. */
const RETRY_FOR_MS = 10_000;
/**
 * Throttling is temporary, so only time limits its retries. Any other fault that repeats this often is likely to last.
 */
const MAX_TRIES = 6;

export interface FailedCall {
  readonly tries: number;
  /** Since the first try began. */
  readonly elapsedMs: number;
  readonly isThrottled: boolean;
}

/** How long to wait before the next try, or `undefined` to give up. `luck` is from 0 to 1. */
export function pauseBeforeRetry({ tries, elapsedMs, isThrottled }: FailedCall, luck: number): number | undefined {
  const pauseMs = backoffMs(tries, PAUSE_MS, luck);
  // Always allow one retry: one slow try, such as an interrupted upload, may have used all the time.
  if (tries === 1) return pauseMs;
  return elapsedMs + pauseMs <= RETRY_FOR_MS && (isThrottled || tries < MAX_TRIES) ? pauseMs : undefined;
}
