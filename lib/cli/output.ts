import { FlintworkError } from "../protocol/errors.ts";
import { plainText } from "./plain-text.ts";

// A reader that has had enough, such as `head`, closes its pipe. A run must still be seen to its end.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") throw error;
  });
}

/** Prints a command's product. It resolves once a pipe has taken the text, however long that is. */
export function print(text: string): Promise<void> {
  return new Promise((resolve) => process.stdout.write(`${text}\n`, () => resolve()));
}

/** Tells the user something, on standard error. */
export function note(text: string): void {
  process.stderr.write(`${plainText(text)}\n`);
}

export function warn(message: string): void {
  note(`Warning: ${message}`);
}

export function flush(): Promise<unknown> {
  return new Promise((resolve) => process.stderr.write("", resolve));
}

/** Says what went wrong, and gives the exit status for it. */
export function printError(error: unknown): 1 | 2 {
  if (!(error instanceof FlintworkError)) {
    note(`flintwork: ${error instanceof Error ? error.stack : error}`);
    return 1;
  }
  note(`flintwork: ${[error.message, ...detailsOf(error.cause, error.message)].join("\n")}`);
  return [error, error.cause].some((each) => each instanceof Error && each.name === "UsageError") ? 2 : 1;
}

/** The frames and causes of an error whose message, or a part of it, has been `said`. */
export function detailsOf(error: unknown, said: string): string[] {
  if (!(error instanceof Error)) return [];
  const frames = error.stack?.slice(`${error.name}: ${error.message}`.length).split("\n").filter(Boolean) ?? [];
  const own = frames.map((frame) => `    ${frame.trim()}`);
  const deeper = detailsOf(error.cause, said + error.message);
  // A task's frames come before those of the action that ran it, as if the two shared a stack.
  if (error.cause instanceof Error && said.includes(error.cause.message)) {
    const isNew = (frame: string): boolean => !deeper.some((each) => each.includes(`${frame.replace("    at ", "")}:`));
    return [...new Set([...deeper, ...own.filter(isNew)])];
  }
  return error.cause instanceof Error ? [...own, `Caused by ${error.cause}`, ...deeper] : own;
}
