import { Console } from "node:console";
import fs from "node:fs";
import { rememberEnvironment, withoutCredentials } from "../../core/credentials.ts";
import type { LogLine } from "../../core/protocol/runs.ts";

export type Print = (level: LogLine["level"], text: string) => void;

const MAX_LINE = 4096;
const MAX_TOTAL = 256 * 1024;

/** The `console` that a program and its imports see. */
export function programConsole(print: Print): Console {
  const stream = (level: LogLine["level"]): NodeJS.WritableStream =>
    ({ write: (text: string) => print(level, text.replace(/\n$/, "")) }) as unknown as NodeJS.WritableStream;
  const open = (stderr: LogLine["level"]): Console =>
    new Console({ stdout: stream("info"), stderr: stream(stderr), ignoreErrors: false, colorMode: false });
  return Object.assign(open("error"), { warn: open("warn").warn });
}

/** For a thread of the program's own: loggers write to the standard streams, or to their descriptors, and not to `console`. */
export function captureOutput(print: Print): void {
  const emit = (fd: unknown, data: unknown, rest: readonly unknown[]): number => {
    const bytes = Buffer.from(data as Uint8Array);
    print(fd === 1 ? "info" : "error", bytes.toString().replace(/\n$/, ""));
    const done = rest.at(-1);
    if (typeof done === "function") process.nextTick(done, null, bytes.length, data);
    return bytes.length;
  };
  process.stdout.write = (data: unknown, ...rest: unknown[]) => emit(1, data, rest) >= 0;
  process.stderr.write = (data: unknown, ...rest: unknown[]) => emit(2, data, rest) >= 0;
  for (const name of ["write", "writeSync"] as const) {
    const standIn = new Proxy(fs[name], {
      apply(real, self, args: unknown[]) {
        const [fd, data, ...rest] = args;
        return isOutput(fd) ? emit(fd, data, rest) : Reflect.apply(real, self, args);
      },
    });
    Reflect.set(fs, name, standIn);
  }
}

export function isOutput(fd: unknown): boolean {
  return fd === 1 || fd === 2;
}

/** Bounds what one task, or the body between two actions, can print: a line for each record would swamp the run. */
export function limited(print: Print): Print {
  let left = MAX_TOTAL;
  return (level, text) => {
    if (left <= 0) return;
    if (left === MAX_TOTAL) rememberEnvironment();
    const more = text.length > MAX_LINE ? `… (${text.length - MAX_LINE} more)` : "";
    // Redact before cutting the line, since a credential may span the cut.
    const line = withoutCredentials(text.slice(0, 2 * MAX_LINE)).slice(0, more ? MAX_LINE : undefined) + more;
    // An empty line takes room too.
    left -= line.length + 32;
    print(level, line);
    if (left <= 0) print("warn", `More than ${MAX_TOTAL / 1024} KB was printed here. The rest is left out.`);
  };
}
