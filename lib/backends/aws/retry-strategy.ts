import { systemClock } from "../../core/system-clock.ts";
import { pauseBeforeRetry } from "./retry-policy.ts";

interface RetryToken {
  readonly startedAt: number;
  getRetryCount(): number;
  getRetryDelay(): number;
}

/**
 * Adapts the retry policy to the SDK. The SDK's own starts at one second, and can spend half a minute on throttling.
 */
export class RetryStrategy {
  /** How many tries have been throttled. */
  throttles = 0;

  constructor(private readonly limits: { readonly maxTries?: number; readonly repeatsThrottled?: boolean } = {}) {}

  async acquireInitialRetryToken(): Promise<RetryToken> {
    return tokenOf(systemClock.now(), 0);
  }

  /** When this throws, the SDK throws the request's own error. */
  async refreshRetryTokenForRetry(token: RetryToken, { errorType }: { errorType: string }): Promise<RetryToken> {
    const tries = token.getRetryCount() + 1;
    const isThrottled = errorType === "THROTTLING";
    if (isThrottled) this.throttles++;
    const elapsedMs = systemClock.now() - token.startedAt;
    const pauseMs = pauseBeforeRetry({ tries, elapsedMs, isThrottled }, Math.random());
    const { maxTries = Infinity, repeatsThrottled = true } = this.limits;
    const mayPass = isThrottled ? repeatsThrottled : errorType === "TRANSIENT";
    if (!mayPass || tries >= maxTries || pauseMs === undefined) throw new Error("No further try");
    await systemClock.sleep(pauseMs);
    return tokenOf(token.startedAt, tries);
  }

  recordSuccess(): void {}
}

function tokenOf(startedAt: number, retries: number): RetryToken {
  return { startedAt, getRetryCount: () => retries, getRetryDelay: () => 0 };
}
