// A file whose key and ETag are new to a bookmark may still be one that it has read: touched, moved or copied in place.
import { PermanentError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import type { BlobInfo, Blobs } from "../../core/ports.ts";
import type { StepIo, Steps } from "../../core/runtime.ts";
import { affordable, fingerprintsOf, UNKNOWN } from "./fingerprint.ts";
import type { Logged, ReadList } from "./read-list.ts";

export type Recognition =
  /** `changed`: its key was read, with other content. */
  | { readonly type: "new" | "changed" }
  /**
   * `from` is the key that it was read under. `unsure`: the first and last bytes match, but the whole file was never
   * hashed.
   */
  | { readonly type: "same" | "unsure"; readonly from: string };

export interface Recognised {
  readonly line: Logged;
  readonly as: Recognition;
}

export type LoadList = (io: StepIo) => Promise<ReadList>;

/** If very many files have the same content, only the latest are checked. */
const SPARE_TWINS = 1000;
const HEADS_PER_STEP = 4000;

const NEW: Recognition = { type: "new" };

/**
 * For each file, its line for the log and what it is. None may be in the list by its key and ETag.
 * `earlier` is what has been found of other files, and is not in the log yet.
 */
export async function recognise(
  steps: Steps,
  files: readonly BlobInfo[],
  list: LoadList,
  earlier: readonly Recognised[] = [],
): Promise<Recognised[]> {
  if (files.length === 0) return [];
  // The look-up needs the log next.
  const lines = await linesOf(steps, files, async (io) => (await list(io)).bytes(io.shared));
  // All empty files have the same content, so they are never treated as moved.
  const movable = lines.filter(({ sample }, index) => sample !== "" && files[index]?.size !== 0);
  const related = await steps.step("look up files", [], async (io) => lookUp(io, await list(io), lines, movable));
  if (related.length === 0) return lines.map((line) => ({ line, as: NEW }));

  for (const key of vacatedBy(earlier)) related.push({ key, etag: "", ...UNKNOWN });
  const [byKey, bySample] = [groupBy(related, ({ key }) => key), groupBy(related, ({ sample }) => sample)];
  const needsWhole = ({ sample, whole, etag }: Logged): boolean =>
    whole === "" && (bySample.get(sample) ?? []).some((old) => old.whole !== "" && old.etag !== etag);
  const unproven = lines.flatMap((line, index) => (line.sample !== "" && needsWhole(line) ? [index] : []));
  const reread = unproven.map((index) => files[index] as BlobInfo);
  const wholes = await fingerprintsOf(steps, reread, new Set(reread.map(({ key }) => key)));
  for (const [at, index] of unproven.entries()) lines[index] = { ...(lines[index] as Logged), ...wholes[at] };

  const here = new Map(lines.map((line) => [line.key, line]));
  const samples = new Set(movable.map(({ sample }) => sample));
  const twins = [...byKey.values()].flatMap((old) => old.slice(-1)).filter(({ sample }) => samples.has(sample));
  const absent = await absentOf(
    steps,
    twins.filter(({ key }) => !here.has(key)).map(({ key }) => key),
  );
  const hasLeft = (old: Logged): boolean => {
    const now = here.get(old.key);
    return now ? compare(now, old) === "other" : absent.has(old.key);
  };
  return classify(lines, byKey, twins.filter(hasLeft));
}

export async function linesOf(
  steps: Steps,
  files: readonly BlobInfo[],
  meanwhile?: (io: StepIo) => Promise<unknown>,
): Promise<Logged[]> {
  const prints = await fingerprintsOf(steps, files, affordable(files), meanwhile);
  return files.map(({ key, etag }, index) => ({ key, etag, ...(prints[index] ?? UNKNOWN) }));
}

/**
 * `versions` has what was read under each key. `left` has the contents that are no longer under their keys. Each of
 * those explains only one move, since two separate uploads may have the same bytes.
 */
function classify(
  lines: readonly Logged[],
  versions: ReadonlyMap<string, readonly Logged[]>,
  left: readonly Logged[],
): Recognised[] {
  const unclaimed = groupBy(left, ({ sample }) => sample);
  const vacated = new Set<string>();
  const found = lines.map((line): Recognition | undefined => {
    const inPlace = bestOf(line, versions.get(line.key) ?? []);
    if (inPlace) return { type: inPlace.type, from: line.key };
    const twins = unclaimed.get(line.sample) ?? [];
    const moved = bestOf(line, twins);
    if (!moved) return undefined;
    twins.splice(moved.index, 1);
    vacated.add(moved.key);
    return { type: moved.type, from: moved.key };
  });
  // A key whose content has moved away, as a rotated log's has, is free for new content.
  const wasRead = (key: string): boolean => !vacated.has(key) && Boolean(versions.get(key)?.at(-1)?.etag);
  return lines.map((line, index) => ({ line, as: found[index] ?? (wasRead(line.key) ? { type: "changed" } : NEW) }));
}

/** What the log gains by files that were recognised. A key that a file has left is noted before any is taken anew. */
export function linesFor(recognised: readonly Recognised[]): Logged[] {
  const left = vacatedBy(recognised).map((key) => ({ key, etag: "", ...UNKNOWN }));
  return [...left, ...recognised.map(({ line }) => line)];
}

function vacatedBy(recognised: readonly Recognised[]): string[] {
  return recognised.flatMap(({ line, as }) => ("from" in as && as.from !== line.key ? [as.from] : []));
}

function bestOf(
  line: Logged,
  olds: readonly Logged[],
): { type: "same" | "unsure"; index: number; key: string } | undefined {
  for (const type of ["same", "unsure"] as const) {
    const index = olds.findLastIndex((old) => old.etag !== "" && compare(line, old) === type);
    if (index !== -1) return { type, index, key: (olds[index] as Logged).key };
  }
  return undefined;
}

function compare(a: Logged, b: Logged): "same" | "unsure" | "other" {
  if (a.sample === "" || b.sample === "") return "unsure";
  if (a.sample !== b.sample) return "other";
  if (a.whole !== "" && b.whole !== "") return a.whole === b.whole ? "same" : "other";
  return a.etag === b.etag ? "same" : "unsure";
}

/** Every line of the keys that are among `lines`, or that have had the content of one of `movable`. */
async function lookUp(
  { shared }: StepIo,
  list: ReadList,
  lines: readonly Logged[],
  movable: readonly Logged[],
): Promise<Logged[]> {
  const [own, samples] = [new Set(lines.map(({ key }) => key)), groupBy(movable, ({ sample }) => sample)];
  const keys = new Set(own);
  const isWanted = (sample: string, key: string): boolean => keys.has(key) || (samples.has(sample) && !!keys.add(key));
  const found: Logged[][] = [];
  for await (const some of list.lines(shared, isWanted)) found.push(some);
  const related = found.flat();
  const kept = new Set(own);
  for (const [sample, twins] of groupBy(related, (line) => line.sample)) {
    for (const { key } of twins.slice(-SPARE_TWINS - (samples.get(sample)?.length ?? 0))) kept.add(key);
  }
  return related.filter(({ key }) => kept.has(key));
}

async function absentOf(steps: Steps, keys: readonly string[]): Promise<Set<string>> {
  const absent = new Set<string>();
  for (let from = 0; from < keys.length; from += HEADS_PER_STEP) {
    const page = keys.slice(from, from + HEADS_PER_STEP);
    const gone = await steps.step("find moved files", [], ({ files }) => inParallel(page, (key) => isGone(files, key)));
    for (const [index, key] of page.entries()) if (gone[index]) absent.add(key);
  }
  return absent;
}

async function isGone(files: Blobs, key: string): Promise<boolean> {
  try {
    return (await files.head(key)) === undefined;
  } catch (error) {
    // If access to the old key is denied, the file is not treated as moved from there.
    if (error instanceof PermanentError) return false;
    throw error;
  }
}

function groupBy(lines: readonly Logged[], keyOf: (line: Logged) => string): Map<string, Logged[]> {
  const groups = new Map<string, Logged[]>();
  for (const line of lines) if (!groups.get(keyOf(line))?.push(line)) groups.set(keyOf(line), [line]);
  return groups;
}
