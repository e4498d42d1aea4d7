/**
 * Publishing after its point of no return. It only goes forward, and any run may do it, even two at once.
 *
 * A driver may stall before any call, and make it long after another has finished the publish. So every change must be
 * harmless when it comes late. A move is, because its source is gone by then. A deletion is, because it names an ETag.
 */
import { rmdir } from "node:fs/promises";
import { FlintworkError, messageOf } from "../../../../core/errors.ts";
import { inParallel, together } from "../../../../core/in-parallel.ts";
import type { Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { folderOf, isS3 } from "../../../paths.ts";
import { type Mark, marksIn, openKeyOf, parseMark } from "./marks.ts";
import { type Move, type PublishPlan, planKey, planOf } from "./plan.ts";
import { refuseReplica } from "./replica.ts";

export const SUCCESS = "_SUCCESS";

const FILES_PER_STEP = 1000;
/** A step begins no move after this, or after a quarter of `driver.timeout`. On S3 a move takes as long as its bytes. */
const STEP_MS = 5000;

/**
 * How many of the plan's moves and deletions are done. `"gone"`: the mark is gone, so another run has finished the
 * publish.
 */
type Progress = number | "whole" | "gone";

/** Finishes a save's own publish. */
export async function carryOutPlan(steps: Steps, plan: PublishPlan): Promise<void> {
  if ((await advance(steps, async () => plan)) === "gone") await confirm(steps, plan);
}

/** Finishes a publish that another save has left. */
export async function finishPublish(steps: Steps, mark: Mark): Promise<void> {
  let plan: PublishPlan | undefined;
  await advance(steps, async (files) => {
    const found = plan ?? (await planOf(files, mark));
    if (found === "lost") {
      await refuseReplica(files, mark);
      throw lostFiles(mark);
    }
    plan = found === "closed" ? undefined : found;
    return plan;
  }).catch((error) => {
    throw cutShort(mark, error);
  });
}

/** Errors that begin with the folder are publishing's own, and say what to do. */
export function cutShort({ folder, runId }: Pick<Mark, "folder" | "runId">, error: unknown): unknown {
  const cause = messageOf(error);
  if (cause.startsWith(`${folder} `)) return error;
  return new FlintworkError(
    `Run ${runId} could not finish publishing to ${folder}: ${cause.replace(/\.$/, "")}. ` +
      `Its staged files are kept. Fix the cause, then run "flintwork retry ${runId}" to finish. ` +
      "The next save to that folder also finishes it.",
  );
}

export function lostFiles({ key, folder, runId }: Mark, name?: string): FlintworkError {
  return new FlintworkError(
    `${folder} was left half written by run ${runId}, and the staged files needed to finish it are ` +
      `gone${name === undefined ? "" : `, such as ${name}`}. To use or overwrite the folder as it is, delete ${key}.`,
  );
}

/** The steps follow each other directly, so that a cancelled run finishes them. */
async function advance(
  steps: Steps,
  load: (files: Blobs) => Promise<PublishPlan | undefined>,
): Promise<"whole" | "gone"> {
  const budgetMs = Math.min(STEP_MS, steps.conf["driver.timeout"] / 4);
  let progress: Progress = 0;
  while (typeof progress === "number") {
    const done: number = progress;
    const step = async (io: StepIo): Promise<Progress> => {
      const plan = await load(io.files);
      return plan ? nextPart(io, plan, done, budgetMs) : "gone";
    };
    progress = await steps.step("publish output", [], step, { atomic: true });
  }
  return progress;
}

async function nextPart(io: StepIo, plan: PublishPlan, done: number, budgetMs: number): Promise<Progress> {
  const { files, clock } = io;
  const { folder, staging, moves, stale } = plan;
  const until = clock.now() + budgetMs;
  const mark = openKeyOf(plan.claim);
  const hasOldSuccess = done === 0 && plan.success !== undefined;
  const [isOpen, isSuccessDue] = await together(files.head(mark), hasOldSuccess && files.head(staging + SUCCESS));

  if (done > 0 && done >= moves.length + stale.length) return close(files, plan, Boolean(isOpen));
  if (!isOpen) return "gone";
  if (done === 0) {
    const notes = inParallel(plan.notes ?? [], ({ key, to }) => moveIfThere(files, key, to));
    await together(isSuccessDue && removeSuccess(files, plan), notes);
  }
  if (done >= moves.length) {
    const batch = stale.slice(done - moves.length).slice(0, FILES_PER_STEP);
    await deleteParts(files, folder, batch);
    return done + Math.max(1, batch.length);
  }

  let begun = 0;
  let isLate = false;
  const lost: string[] = [];
  await inParallel(moves.slice(done, done + FILES_PER_STEP), async (move) => {
    isLate ||= begun > 0 && clock.now() > until;
    if (isLate) return;
    begun++;
    await moveIfThere(files, move.key, folder + move.name);
    const isStagingThere = async (): Promise<boolean> => Boolean(await files.head(planKey(staging, plan.claim)));
    if (!(await hasArrived(files, folder, move, isStagingThere))) lost.push(move.name);
  });
  const isAllDone = done + begun >= moves.length + stale.length;
  if (lost.length === 0) return isAllDone && clock.now() <= until ? close(files, plan, true) : done + begun;
  if (!(await files.head(mark))) return "gone";
  throw lostFiles(parseMark(mark) as Mark, lost.sort()[0]);
}

async function close(files: Blobs, { folder, staging, claim }: PublishPlan, isOpen: boolean): Promise<"whole"> {
  if (isOpen) {
    await moveIfThere(files, staging + SUCCESS, folder + SUCCESS);
    const wasLost = !(await files.head(folder + SUCCESS)) && (await files.head(openKeyOf(claim)));
    if (wasLost) await files.put(folder + SUCCESS, new Uint8Array());
    await files.delete([openKeyOf(claim)]);
  }
  // The output is complete, so a failure here only leaves garbage. The run tries again when it ends.
  await files.deleteFolder(staging).catch(() => {});
  return "whole";
}

async function moveIfThere(files: Blobs, from: string, to: string): Promise<void> {
  try {
    await files.move(from, to);
  } catch (error) {
    if (await files.head(from)) throw error;
  }
}

/** Checks more than the name, since a file of that name may be the old one. */
async function hasArrived(
  files: Blobs,
  folder: string,
  { name, size, etag, replaces }: Move,
  isStagingThere: () => Promise<boolean>,
): Promise<boolean> {
  const found = await files.head(folder + name);
  if (found?.size !== size) return false;
  if (found.etag === etag || found.etag !== replaces) return true;
  // S3 gives a copy of a multipart upload another ETag, which is the old file's if the bytes are the same.
  return isS3(folder) && etag.includes("-") && isStagingThere();
}

/** On S3 every `_SUCCESS` has the same ETag. So a late deletion can remove the new one, and must then put it back. */
async function removeSuccess(files: Blobs, { folder, staging, success = "" }: PublishPlan): Promise<void> {
  const isDue = (): Promise<unknown> => files.head(staging + SUCCESS);
  try {
    await files.delete([folder + SUCCESS], [success]);
  } finally {
    if (!(await isDue()) && !(await files.head(folder + SUCCESS))) {
      // A save that has only claimed the folder counts too: it may have seen that there is no `_SUCCESS` to remove.
      const plans = await Promise.all((await marksIn(files, folder)).map((mark) => planOf(files, mark)));
      const isOwn = (plan: (typeof plans)[number]): boolean => typeof plan === "object" && plan.staging === staging;
      if (plans.every((plan) => plan === "closed" || isOwn(plan))) await files.put(folder + SUCCESS, new Uint8Array());
    }
  }
}

/** Checks that the output is complete. The mark's absence is no proof, since someone may have deleted it by hand. */
export async function confirm(steps: Steps, { folder, moves, stale }: PublishPlan): Promise<void> {
  const checks = [
    ...moves.map((move) => (files: Blobs) => hasArrived(files, folder, move, async () => true)),
    ...stale.map(
      ({ name, etag }) =>
        async (files: Blobs) =>
          (await files.head(folder + name))?.etag !== etag,
    ),
  ];
  for (let from = 0; from < checks.length; from += FILES_PER_STEP) {
    const batch = checks.slice(from, from + FILES_PER_STEP);
    const step = async ({ files }: StepIo): Promise<void> => {
      if ((await inParallel(batch, (check) => check(files))).every(Boolean)) return;
      throw new FlintworkError(
        `${folder} does not hold what this save staged. Another run or a person changed it after publishing was ` +
          "interrupted.",
      );
    };
    await steps.step("confirm output", [], step, { atomic: true });
  }
}

/** A file with no `etag` is deleted whatever it holds. */
export async function deleteParts(
  files: Blobs,
  folder: string,
  parts: readonly { readonly name: string; readonly etag?: string }[],
): Promise<void> {
  if (parts.length === 0) return;
  const keys = parts.map(({ name }) => folder + name);
  await files.delete(keys, parts[0]?.etag === undefined ? undefined : parts.map(({ etag = "" }) => etag));
  for (const deepest of new Set(keys.map(folderOf))) await removeEmptyFolders(deepest, folder);
}

/** On a disk, folders outlive their files. `rmdir` refuses those that are still in use. */
export async function removeEmptyFolders(deepest: string, inside: string): Promise<void> {
  if (isS3(deepest)) return;
  for (let folder = deepest; folder.length > inside.length; folder = folderOf(folder.slice(0, -1))) {
    await rmdir(folder).catch(() => {});
  }
}
