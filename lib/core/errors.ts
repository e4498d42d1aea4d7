/** An error in a form that can be stored. */
export interface ErrorInfo {
  readonly name: string;
  readonly message: string;
  /** The frames in the user's own files, source-mapped, innermost first, one a line. */
  readonly stack?: string;
  readonly cause?: ErrorInfo;
  /** Its class and its fields, encoded, for the copy that a program catches. They may hold secrets. */
  readonly details?: string;
}

/**
 * Advice for an error. On a stack, `executor.memory` alone does not help: it only divides the memory that the function
 * has.
 */
export const RAISE_MEMORY = "raise executor.memory (on a stack, executorMemory and task.cpus)";

/** The base of every error that Flintwork raises on purpose. */
export class FlintworkError extends Error {
  override name = "FlintworkError";
}

/** A wrong command line, master URL, setting or program argument. */
export class UsageError extends FlintworkError {
  override name = "UsageError";
}

/** Another local process is working on the run. */
export class RunOwnedError extends UsageError {}

/** What an action rejects with. Its `cause` is the task's error. */
export class JobFailedError extends FlintworkError {
  override name = "JobFailedError";
}

/** Throw this when another attempt would fail the same way. The task is not retried, and its job fails at once. */
export class PermanentError extends FlintworkError {
  override name = "PermanentError";
}

/** A file cannot be read as a whole, as opposed to one of its records. `onCorruptFile` decides what follows. */
export class CorruptFileError extends PermanentError {}

/** A file is in an archive, such as S3 Glacier, and must be restored before it can be read. */
export class ArchivedFileError extends PermanentError {
  override name = "ArchivedFileError";
}

/** One map task's output is missing or corrupt. That task runs again, then the one that threw this. */
export class FetchFailedError extends FlintworkError {
  override name = "FetchFailedError";

  constructor(
    message: string,
    readonly shuffleId: number,
    readonly mapIndex: number,
  ) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Drops an error's fields before it is shown, since they may hold secrets, such as an HTTP request's headers. */
export function withoutDetails({ details: _, cause, ...shown }: ErrorInfo): ErrorInfo {
  return cause ? { ...shown, cause: withoutDetails(cause) } : shown;
}

export function reviveError(info: ErrorInfo): Error {
  const options = info.cause && { cause: reviveError(info.cause) };
  const error = new (info.name === "JobFailedError" ? JobFailedError : Error)(info.message, options);
  error.name = info.name;
  error.stack = [`${info.name}: ${info.message}`, info.stack].filter(Boolean).join("\n");
  return error;
}

/** What a run fails with when it meets a bug. */
export function internalError(component: "driver" | "scheduler", cause: unknown): ErrorInfo {
  const message = messageOf(cause);
  return {
    name: "InternalError",
    message: `The run met a bug in Flintwork's ${component}: ${message}`,
    cause: { name: cause instanceof Error ? cause.name : "Error", message },
  };
}
