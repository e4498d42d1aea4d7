import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { type ErrorInfo, PermanentError, reviveError, UsageError } from "../../core/errors.ts";
import type { ProgramLoader } from "./loaded-program.ts";
import type { Replay } from "./replay.ts";
import { advance, moveOn, type ReplayHost } from "./replays.ts";
import { type StackFrame, UserFrames } from "./source-frames.ts";

const FRAME = /^ {4}at (?:async )?(?:(.+?) \()?(.+):(\d+):(\d+)\)?$/;
/** Deep enough to reach the user's line through the API's own frames. */
const CALL_SITE_DEPTH = 16;

const THIS_FILE = fileURLToPath(import.meta.url);
/** Flintwork's own code: `dist` as it is built, and `lib` as source. */
const OWN_FOLDER = join(dirname(THIS_FILE), THIS_FILE.endsWith(".ts") ? "../.." : ".", sep);

/** The engine's errors that can end a run with no object having been thrown in the program. */
const ENGINE_ERRORS = new Map<string, new (message: string) => Error>([
  ["PermanentError", PermanentError],
  ["UsageError", UsageError],
]);

/** The number rides with the description through the journals. */
type NumberedError = ErrorInfo & { readonly thrown?: number };

/** A program that is an object in this thread, as a test has imported it. All its replays share its modules. */
export class UnbundledProgram extends UserFrames {
  private readonly replays: Replay[] = [];
  private readonly thrown: unknown[] = [];
  private readonly revived = new WeakMap<Error, { readonly info: NumberedError; readonly fields: object }>();
  /** The body sees the test's time, which may be a fake one, and its `Math.random` if that is a mock. */
  private readonly submittedAt = Date.now();
  private readonly random = String(Math.random).includes("[native code]") ? undefined : Math.random;
  private readonly cwd = process.cwd();

  constructor(private readonly program: unknown) {
    super();
  }

  readonly load: ProgramLoader = (spec, _code, _print, sharedThread) => ({
    spec: { ...spec, submittedAt: this.submittedAt },
    frames: this,
    sharedThread,
    random: this.random,
    instantiate: (replay) => {
      this.replays.push(replay);
      return this.program;
    },
  });

  /**
   * Takes every replay as far as the run went. A test runner waits for each `expect(action).rejects` that the body
   * has begun, and would wait for ever on one in a replay that was left at an earlier job.
   */
  async finishReplays(host: ReplayHost, outcomes: number): Promise<void> {
    // Errors are ignored: a replay that has diverged cannot follow, and does not affect how the run ended.
    for (const replay of this.replays) if (!replay.guide) await advance(host, replay, outcomes).catch(() => {});
    for (const replay of this.replays) while (replay.guide && (await moveOn(host, replay).catch(() => false)));
  }

  override callSite(): string {
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = CALL_SITE_DEPTH;
    try {
      return super.callSite();
    } finally {
      Error.stackTraceLimit = limit;
    }
  }

  /** Only the user's own frames are located here, so one of a package stands in for all that come before them. */
  override callers(): StackFrame[] {
    const [first = ""] = String(new Error().stack)
      .split("\n")
      .filter((line) => FRAME.test(line) && !line.includes(OWN_FOLDER));
    const inPackage = { name: undefined, file: "node_modules/", line: 0, column: 0 };
    return [...(first.includes(`${sep}node_modules${sep}`) ? [inPackage] : []), ...super.callers()];
  }

  override describe(error: unknown, depth = 0): NumberedError {
    return { ...super.describe(error, depth), thrown: this.thrown.push(error) - 1 };
  }

  /** The body gets a copy, as it would in any run. */
  override revive(info: ErrorInfo): unknown {
    const error = super.revive(info);
    let part: ErrorInfo | undefined = info;
    for (let copy = error; part && copy instanceof Error; copy = copy.cause, part = part.cause) {
      this.revived.set(copy, { info: part, fields: { ...copy } });
    }
    return error;
  }

  /** What was thrown, for the test: the very objects, in place of the copies that were made of them. */
  original(info: NumberedError): unknown {
    if (info.thrown !== undefined) return this.restore(this.thrown[info.thrown], new Set());
    const EngineError = ENGINE_ERRORS.get(info.name);
    return EngineError ? new EngineError(info.message) : reviveError(info);
  }

  protected locate(text: string): StackFrame | undefined {
    const [, name, place = "", line, column] = FRAME.exec(text) ?? [];
    const file = place.startsWith("file://") ? fileURLToPath(place) : place;
    if (!isAbsolute(file) || file.startsWith(OWN_FOLDER) || file.includes(`${sep}node_modules${sep}`)) return undefined;
    return { name, file: relative(this.cwd, file), line: Number(line), column: Number(column) };
  }

  private restore(error: unknown, seen: Set<unknown>): unknown {
    if (!(error instanceof Error) || seen.has(error)) return error;
    seen.add(error);
    const { info, fields } = this.revived.get(error) ?? {};
    // The body may have changed its copy before rethrowing it.
    const isPlainCopy = error.message === info?.message && isDeepStrictEqual({ ...error }, fields);
    if (isPlainCopy && info.thrown !== undefined) return this.restore(this.thrown[info.thrown], seen);
    const cause = this.restore(error.cause, seen);
    if (cause !== error.cause) Reflect.set(error, "cause", cause);
    if (error instanceof AggregateError) error.errors = error.errors.map((each) => this.restore(each, seen));
    return error;
  }
}
