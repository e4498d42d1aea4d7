import { UsageError } from "../lib/core/errors.ts";

/** Runs a check, and puts the construct's path at the start of its error. */
export function explainAt<T>(path: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${path}: ${error.message}`) : error;
  }
}
