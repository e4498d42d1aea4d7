import { appendFileSync } from "node:fs";
import { FlintworkError, messageOf } from "../../core/errors.ts";
import type { Monitor } from "../../core/ports.ts";

/** Writes what the functions log to a file, and says why when a local backend has to give up. */
export class LocalMonitor implements Monitor {
  private readonly breaker = new AbortController();
  readonly broken: AbortSignal = this.breaker.signal;
  private lastError?: string;

  constructor(private readonly file: string) {}

  log(level: "info" | "error", message: string, fields?: Readonly<Record<string, string | number>>): void {
    if (level === "error") this.lastError = [message, fields?.error].filter(Boolean).join(": ");
    this.printed("local", JSON.stringify({ ...fields, level: level.toUpperCase(), message }));
  }

  count(): void {}

  async runEnded(): Promise<void> {}

  printed(host: string, line: string): void {
    try {
      appendFileSync(this.file, `${new Date().toISOString()} ${host} ${line}\n`);
    } catch {
      // Logging is best effort. A more important write will report a full disk.
    }
  }

  /** On AWS this would raise an alarm. Here the user is waiting, so the run fails instead of hanging. */
  giveUp(cause?: unknown): void {
    const why = cause === undefined ? (this.lastError ?? "a message failed repeatedly") : messageOf(cause);
    this.breaker.abort(new FlintworkError(`The scheduler cannot go on: ${why}. Its log is ${this.file}.`));
  }
}
