import { compileFunction } from "node:vm";
import type { RunSpec } from "../../core/protocol/runs.ts";
import { MODULES_VARIABLE } from "../../core/shipment.ts";
import { type Print, programConsole } from "./program-console.ts";
import { programModules } from "./program-modules.ts";
import { programRequire } from "./program-require.ts";
import type { Replay } from "./replay.ts";
import type { SharedThread } from "./shared-thread.ts";
import { BUNDLE_FILE, isInPackage, SourceFrames, type UserFrames } from "./source-frames.ts";
import type { TopLevelVariable } from "./top-level-random.ts";

/** A run's bundle, compiled once for all the replays in a thread. */
export interface LoadedProgram {
  readonly spec: RunSpec;
  readonly frames: UserFrames;
  /** Present where the program has no thread of its own. */
  readonly sharedThread?: SharedThread;
  /** What the body gets for `Math.random`, in place of numbers seeded by the run. */
  readonly random?: () => number;
  /** Runs the bundle's top level afresh, and returns its default export. */
  instantiate(replay: Replay): unknown;
  /** Runs the top level afresh too, and returns those of the user's variables there that anything uses. */
  topLevelVariables?(): TopLevelVariable[];
}

/** A loader passes `sharedThread` on if it applies. */
export type ProgramLoader = (spec: RunSpec, code: string, print: Print, sharedThread: SharedThread) => LoadedProgram;

export function loadProgram(spec: RunSpec, code: string, print: Print): LoadedProgram {
  const console = programConsole(print);
  const frames = new SourceFrames(code);
  const compile = (text: string): ReturnType<typeof compileFunction> =>
    compileFunction(text, ["module", "exports", "require", "console", MODULES_VARIABLE], { filename: BUNDLE_FILE });
  const load = (topLevel: ReturnType<typeof compile>, module: { exports: object }): unknown =>
    topLevel(module, module.exports, programRequire, console, programModules(spec.cwd));
  let topLevel: ReturnType<typeof compile> | undefined;
  return {
    spec,
    frames,
    instantiate() {
      topLevel ??= compile(code);
      const module: { exports: { default?: unknown } } = { exports: {} };
      load(topLevel, module);
      // A CommonJS program has no default export: it is the export.
      return module.exports.default ?? module.exports;
    },
    topLevelVariables() {
      const declared = usersVariables(code, frames);
      // `typeof` guards against false matches: a line of a template literal may look like a declaration.
      const list = declared.map(({ name }) => `typeof ${name} === "undefined" ? undefined : ${name}`);
      const values = load(compile(`${code}\nreturn [${list}];`), { exports: {} });
      return declared.map((each, index) => ({ ...each, value: (values as unknown[])[index] }));
    },
  };
}

/** The bundler declares each with a `var` of its own, at the start of a line. */
function usersVariables(code: string, frames: SourceFrames): Omit<TopLevelVariable, "value">[] {
  return code.split("\n").flatMap((line, index) => {
    const [, pattern] = /^var ([\w$]+|[[{][\w$,: ]+[\]}]) = /.exec(line) ?? [];
    const frame = pattern ? frames.at(index + 1, "var ".length + 1) : undefined;
    if (!pattern || !frame || isInPackage(frame)) return [];
    const names = pattern.match(/[\w$]+(?![\w$]*:)/g) ?? [];
    const used = names.filter((name) => code.indexOf(name) !== code.lastIndexOf(name));
    return used.map((name) => ({ name, place: `${frame.file}:${frame.line}` }));
  });
}
