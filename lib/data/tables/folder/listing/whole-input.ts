import { FlintworkError } from "../../../../core/errors.ts";
import type { BlobInfo, BlobPage, Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { withStep } from "../../../../core/with-step.ts";
import { partitionIdentity } from "../../../hive-partitions.ts";
import { folderOf } from "../../../paths.ts";
import { Waiting } from "../../../turns.ts";
import { lostFiles } from "../publishing/carry-out-plan.ts";
import { isAlive, type Mark, marksAbove, parseMark } from "../publishing/marks.ts";
import { type PublishPlan, planOf } from "../publishing/plan.ts";

/** Leaves objects out of a page before it is recorded. */
export type Sieve = (io: StepIo) => Promise<(blob: BlobInfo) => boolean>;

/**
 * Lists an input that no save is half way through writing. It waits for a publish that is going on, and refuses one
 * that was cut short. The marks are picked out of the pages that `list` reads anyway.
 */
export async function listWhole<File extends BlobInfo>(
  steps: Steps,
  list: (steps: Steps) => Promise<File[]>,
  sieve?: Sieve,
): Promise<File[]> {
  for (const waiting = new Waiting(); ; ) {
    const marks = new Map<string, Mark>();
    const files = await list(watching(steps, marks, waiting.delaySeconds, sieve));
    const open = [...marks.values()].filter(({ folder }) => files.some(({ key }) => key.startsWith(folder)));
    if (open.length === 0) return files;
    const isWhole = await steps.step("check input", [], async (io) => {
      const verdicts = await Promise.all(open.map((mark) => leavesWhole(steps, io, mark, files, waiting)));
      return verdicts.every(Boolean);
    });
    if (isWhole) return files;
    waiting.pause(open);
  }
}

async function leavesWhole(
  steps: Steps,
  io: StepIo,
  mark: Mark,
  files: readonly BlobInfo[],
  waiting: Waiting,
): Promise<boolean> {
  const plan = await planOf(io.files, mark);
  if (plan === "lost") throw lostFiles(mark);
  if (plan === "closed") return false;
  if (!touches(plan, files)) return true;
  if ((await isAlive(steps, io, mark, waiting)) || !(await io.files.head(mark.key))) return false;
  throw new FlintworkError(
    `${mark.folder} is half written: run ${mark.runId} began to publish to it, and has not finished. Finish that ` +
      `with "flintwork retry ${mark.runId}" or, if its process was killed, by running it again with --id ${mark.runId}.`,
  );
}

/** A publish to some partitions leaves the others fit to read. */
function touches({ folder, moves, stale }: PublishPlan, files: readonly BlobInfo[]): boolean {
  const identitiesOf = (names: readonly string[]): string[] =>
    [...new Set(names.map(folderOf))].map((name) => partitionIdentity(name));
  const written = new Set(identitiesOf([...moves, ...stale].map(({ name }) => name)));
  const names = files.filter(({ key }) => key.startsWith(folder)).map(({ key }) => key.slice(folder.length));
  return identitiesOf(names).some((identity) => written.has(identity));
}

function watching(steps: Steps, marks: Map<string, Mark>, delaySeconds: number, sieve?: Sieve): Steps {
  let isFirst = true;
  return withStep(steps, async (name, inputs, fn, options) => {
    const delay = isFirst && delaySeconds > 0 ? { delaySeconds } : {};
    isFirst = false;
    const step = async (io: StepIo): Promise<{ value: Awaited<ReturnType<typeof fn>>; open: Mark[] }> => {
      const found: Mark[] = [];
      const files = watchedFiles(io.files, found, await sieve?.(io), name === "find input");
      return { value: await fn({ ...io, files }), open: found.filter((mark) => mark.isOpen) };
    };
    const { value, open } = await steps.step(name, inputs, step, { ...options, ...delay });
    for (const mark of open) marks.set(mark.key, mark);
    return value;
  });
}

/** `areRoots`: the folders listed are those that the user named, which may be partitions of a table. */
function watchedFiles(
  files: Blobs,
  found: Mark[],
  keeps: ((blob: BlobInfo) => boolean) | undefined,
  areRoots: boolean,
): Blobs {
  const list = async (prefix: string, after?: string, shallow?: boolean): Promise<BlobPage> => {
    const lookAbove = async (): Promise<unknown> => areRoots && found.push(...(await marksAbove(files, prefix)));
    await lookAbove();
    const page = await files.list(prefix, after, shallow);
    await lookAbove();
    found.push(...page.blobs.flatMap(({ key }) => parseMark(key) ?? []));
    // The last one says where the next page begins.
    return keeps ? { ...page, blobs: page.blobs.filter((blob) => blob === page.blobs.at(-1) || keeps(blob)) } : page;
  };
  return new Proxy(files, {
    get: (_, name) =>
      name === "list" ? list : (...args: unknown[]) => Reflect.apply(Reflect.get(files, name), files, args),
  });
}
