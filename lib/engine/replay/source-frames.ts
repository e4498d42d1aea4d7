import { SourceMap } from "node:module";
import querystring from "node:querystring";
import { inspect } from "node:util";
import { MAPPED_FRAME, UNKNOWN_SITE } from "../../api/rdd/call-site.ts";
import { rememberEnvironment, withoutCredentials } from "../../core/credentials.ts";
import type { ErrorInfo } from "../../core/errors.ts";
import { copyOf, detailsOf } from "./recorded-errors.ts";

/** The name that a bundle's frames have in a stack. */
export const BUNDLE_FILE = "flintwork-program.bundle";

const FRAME = /^\s+at (?:async )?(?:(.+) \()?flintwork-program\.bundle:(\d+):(\d+)\)?$/;
const MAP_MARK = "//# sourceMappingURL=data:application/json;base64,";
const MAX_MESSAGE = 4000;
const MAX_FRAMES = 12;
const MAX_CAUSES = 4;
const MAX_INNER_DEPTH = 3;

export interface StackFrame {
  readonly name: string | undefined;
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

/** Picks the user's own frames out of stacks. */
export abstract class UserFrames {
  /** The `file:line` of the user's code that is calling now. */
  callSite(): string {
    for (const line of new Error().stack?.split("\n") ?? []) {
      const frame = this.locate(line);
      if (frame && !isInPackage(frame)) return `${frame.file}:${frame.line}`;
    }
    return UNKNOWN_SITE;
  }

  /** The frames of the program and of its packages that are calling now, innermost first. */
  callers(): StackFrame[] {
    return (new Error().stack?.split("\n") ?? []).flatMap((line) => this.locate(line) ?? []);
  }

  /** Takes anything that can be thrown. The result is small enough to ride in a report. */
  describe(error: unknown, depth = 0): ErrorInfo {
    if (depth === 0) rememberEnvironment();
    const details = detailsOf(error, depth < MAX_INNER_DEPTH ? (inner) => this.describe(inner, depth + 1) : undefined);
    if (!(error instanceof Error)) {
      const message = shown(typeof error === "string" ? error : inspect(error));
      return { name: "Error", message, ...(details && { details }) };
    }
    const lines = String(error.stack).replace(error.message, "").split("\n");
    const own = lines.flatMap((line) => this.format(line));
    const frames = own.length > 0 ? own : lines.filter((line) => MAPPED_FRAME.test(line));
    return {
      name: String(error.name),
      message: shown(String(error.message)),
      ...(frames.length > 0 && { stack: frames.slice(0, MAX_FRAMES).join("\n") }),
      ...(error.cause !== undefined && depth < MAX_CAUSES && { cause: this.describe(error.cause, depth + 1) }),
      ...(details && { details }),
    };
  }

  /** Printed text, with each stack in it cut down to the user's own frames, at their places in the user's files. */
  mapStacks(text: string): string {
    if (!text.includes(`${BUNDLE_FILE}:`)) return text;
    // Node ends a stack's last line with the brace that opens the error's fields, or with a comma.
    return text.replace(/\n( *) {2}(at .*:\d+:\d+\)?|at .*<anonymous>.*?)(?=( \{|,)?$)/gm, (_, indent, frame) =>
      this.format(`  ${frame}`)
        .map((line) => `\n${indent}${line}`)
        .join(""),
    );
  }

  /** The error that the body is given for one that was recorded. */
  revive(info: ErrorInfo): unknown {
    return copyOf(info);
  }

  /** The place in the user's files that a line of a stack stands for, if any. */
  protected abstract locate(text: string): StackFrame | undefined;

  private format(text: string): string[] {
    const frame = this.locate(text);
    if (!frame) return [];
    const place = `${frame.file}:${frame.line}:${frame.column}`;
    return [frame.name ? `  at ${frame.name} (${place})` : `  at ${place}`];
  }
}

/** Turns places in a bundle into places in the user's files. */
export class SourceFrames extends UserFrames {
  private map: SourceMap | undefined;

  constructor(private readonly code: string) {
    super();
  }

  protected locate(text: string): StackFrame | undefined {
    const match = FRAME.exec(text);
    return match ? this.at(Number(match[2]), Number(match[3]), match[1]) : undefined;
  }

  /** Takes a line and a column of the bundle, from 1. */
  at(line: number, column: number, name?: string): StackFrame | undefined {
    this.map ??= this.readMap();
    const entry = this.map.findEntry(line - 1, column - 1);
    if (!("originalSource" in entry)) return undefined;
    return {
      name,
      // A source map names files as URLs.
      file: querystring.unescape(entry.originalSource),
      line: entry.originalLine + 1,
      column: entry.originalColumn + 1,
    };
  }

  private readMap(): SourceMap {
    const encoded = this.code.slice(this.code.lastIndexOf(MAP_MARK) + MAP_MARK.length);
    return new SourceMap(JSON.parse(Buffer.from(encoded, "base64").toString()));
  }
}

export function isInPackage({ file }: StackFrame): boolean {
  return file.includes("node_modules/");
}

function shown(text: string): string {
  const message = withoutCredentials(text.slice(0, 2 * MAX_MESSAGE));
  return message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE)}…` : message;
}
