import { readFileSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import type * as t from "@babel/types";
import type { Metafile } from "esbuild";
import { UsageError } from "../../core/errors.ts";
import { placeOf } from "./accesses.ts";
import { invoke } from "./calls.ts";
import { changesInTasks } from "./changes-in-tasks.ts";
import { lateChanges } from "./late-changes.ts";
import { Modules, type Sources } from "./modules.ts";
import { redrawnValues, undeclaredDraws } from "./redrawn-values.ts";
import { OutOfSteps, Rehearsal } from "./rehearsal.ts";
import { fileOf, isInPackage, parse } from "./syntax.ts";
import { lateTimeZones } from "./time-zones.ts";

const SILENCER = "flintwork-ignore";
const SILENCED = new RegExp(`(//|/\\*)\\s*${SILENCER}\\b`);
/** A larger file is generated, and would slow every start. */
const MAX_FILE_BYTES = 256 * 1024;
const MAX_SHOWN = 10;

/** Refuses a program whose source shows that it would give a wrong answer. `inputs` are its bundle's. */
export function checkProgram(inputs: Metafile["inputs"], cwd: string): void {
  const isCode = (path: string): boolean =>
    /^[^:]*\.[cm]?[jt]sx?$/i.test(path) && (inputs[path]?.bytes ?? Infinity) <= MAX_FILE_BYTES;
  const textOf = remembering((path) => readFileSync(resolve(realpathSync(cwd), path), "utf8"));
  const paths = Object.keys(inputs);
  if (!paths.some((path) => isCode(path) && !isInPackage(path) && mayBeMistaken(textOf(path)))) return;
  const mistakes = mistakesIn({
    // The bundler lists a file after all that it imports.
    entry: paths.at(-1) ?? "",
    resolve: (from, name) => inputs[from]?.imports.find((each) => each.original === name && !each.external)?.path,
    textOf,
    syntaxOf: remembering((path) => (isCode(path) ? parse(path, textOf(path)) : undefined)),
  });
  if (mistakes.length === 0) return;
  const advice = `If a line is right as it is, put // ${SILENCER} at its end.`;
  throw new UsageError([...mistakes.slice(0, MAX_SHOWN), advice].join("\n"));
}

/** One for a line at most, in the order of the lines. */
export function mistakesIn(sources: Sources): string[] {
  const entry = sources.syntaxOf(sources.entry);
  if (!entry) return [];
  const first = rehearse(sources, entry, new Set());
  const rehearsals = first.suspectFiles.size > 0 ? [first, rehearse(sources, entry, first.suspectFiles)] : [first];
  const found = rehearsals.flatMap((r) => [
    ...changesInTasks(r.errands),
    ...lateChanges(r),
    ...lateTimeZones(r),
    ...redrawnValues(r.deliveries),
    ...undeclaredDraws(r.undeclaredDraws),
  ]);
  const byPlace = new Map<string, string>();
  for (const { site, problem } of found) {
    const place = placeOf(site);
    if (!byPlace.has(place) && !isSilenced(sources.textOf(fileOf(site)), site))
      byPlace.set(place, `${place}: ${problem}`);
  }
  return [...byPlace.values()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
}

/** False only for text that changes and draws nothing, as in many a small program, which then need not be parsed. */
export function mayBeMistaken(text: string): boolean {
  const rest = text.replace(/^\s*\/\/.*|\b(const|let)\s+[\w$]+\s*=|=>|[=!]==?|(?<![<>])[<>]=/gm, " ");
  const methods =
    /\.(push|pop|(un)?shift|splice|add|set\w*|delete|clear|sort|reverse|fill|assign|define\w+|foreach\w*)\b/;
  const others = /=|\+\+|--|\b(new|delete)\b|\bfor\s*(await\s*)?\((?!const |let )|random|uuid|nanoid|ulid|cuid/i;
  return methods.test(rest) || others.test(rest);
}

function rehearse(sources: Sources, entry: t.Program, opened: ReadonlySet<string>): Rehearsal {
  const r = new Rehearsal(new Modules(sources, opened), entry);
  try {
    const exports = r.modules.exportsOf(r, sources.entry);
    const { thing } = exports.thing.cells.get("default")?.value ?? exports;
    const body = r.programs.find((each) => each.thing === thing) ?? r.programs.at(-1);
    r.body = body?.thing.closure?.node;
    if (body) invoke(r, body, undefined, [r.make({ kind: "context" }), r.make()]);
  } catch (error) {
    // What it has seen so far still holds.
    if (!(error instanceof OutOfSteps || error instanceof RangeError)) throw error;
  }
  return r;
}

/** By a comment on the line, or alone on the line above. */
function isSilenced(text: string, { loc }: t.Node): boolean {
  const [lines, line] = [text.split(/\r\n|[\n\r\u2028\u2029]/), loc?.start.line ?? 1];
  const above = lines[line - 2]?.trimStart() ?? "";
  return SILENCED.test(lines[line - 1] ?? "") || above.search(SILENCED) === 0;
}

function remembering<T>(make: (path: string) => T): (path: string) => T {
  const made = new Map<string, T>();
  return (path) => (made.has(path) ? made : made.set(path, make(path))).get(path) as T;
}
