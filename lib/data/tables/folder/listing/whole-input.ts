import { FlintworkError } from "../../../../core/errors.ts";
import type { InputPattern, Scanned } from "../../../../core/holdings.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import { known } from "../../../../core/known.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { StepIo, StepOptions, Steps } from "../../../../core/runtime.ts";
import { readBookmark } from "../../../bookmarks/bookmark.ts";
import { partitionIdentity } from "../../../hive-partitions.ts";
import { folderOf, type InputFile } from "../../../paths.ts";
import { Waiting } from "../../../turns.ts";
import { unsettledAmong } from "../feeding/feeders.ts";
import { lostFiles } from "../publishing/carry-out-plan.ts";
import { appenderOf } from "../publishing/destination.ts";
import { isAlive, isWorthWaiting, type Mark } from "../publishing/marks.ts";
import { type PublishPlan, planOf } from "../publishing/plan.ts";
import { isReplicated } from "../publishing/replica.ts";

/** Leaves files out of a page before it is recorded. */
export type Sieve = (io: StepIo) => Promise<(file: BlobInfo) => boolean>;

/** How to list an input this time. */
export interface Attempt {
  readonly sieve?: Sieve | undefined;
  readonly wait?: StepOptions;
}

export interface Listed {
  readonly files: InputFile[];
  /** A few of those that the sieve left out. */
  readonly sieved: readonly InputFile[];
  /** Of saves that were half way through publishing. */
  readonly marks: readonly Mark[];
  readonly unmatched: readonly InputPattern[];
}

/** A reader's paths. */
export interface Input {
  readonly patterns: readonly InputPattern[];
  readonly allowEmpty: boolean;
  list(attempt: Attempt): Promise<Listed>;
  /** Of keys that the paths match, those that its `partitionFilter` keeps. */
  kept(keys: readonly string[]): Promise<string[]>;
}

/** What a reader is given. */
export interface Selected extends Scanned {
  readonly files: InputFile[];
  /** With a bookmark, a few files that were read earlier. */
  readonly earlier?: readonly InputFile[] | undefined;
}

/**
 * Lists an input, without the files that other runs' open batches have appended, since those may still be deleted. If
 * such a file is named exactly, as by an upload event, it waits instead: no other run will be started to read it.
 */
export async function listSettled(steps: Steps, input: Input, sieve?: Sieve): Promise<Listed> {
  const listed = await listWhole(steps, input, sieve);
  const isOthers = (save: string | undefined): boolean => save !== undefined && !steps.holdings.saves.has(save);
  const appended = listed.files.filter(({ key }) => isOthers(appenderOf(key)));
  if (appended.length === 0) return listed;
  const named = new Set(input.patterns.map(({ key }) => key));
  const waiting = new Waiting();
  for (let wait: StepOptions = {}; ; ) {
    const check = async (io: StepIo): Promise<{ hidden: string[]; awaited?: BlobInfo | undefined }> => {
      const unsettled = await unsettledAmong(io, appended);
      const awaited = appended.find(({ key }) => named.has(key) && unsettled.has(appenderOf(key) ?? ""));
      if (awaited) await refuseIfLeft(io, awaited, known(unsettled.get(appenderOf(awaited.key) ?? "")), waiting);
      return { hidden: [...unsettled.keys()], awaited };
    };
    const { hidden, awaited } = await steps.step("check appends", [], check, wait);
    const saves = new Set<string | undefined>(hidden);
    if (!awaited) return { ...listed, files: listed.files.filter(({ key }) => !saves.has(appenderOf(key))) };
    waiting.pause([awaited]);
    wait = waiting.for(awaited.key);
  }
}

async function refuseIfLeft(
  { shared }: StepIo,
  { key }: BlobInfo,
  names: readonly string[],
  waiting: Waiting,
): Promise<void> {
  const { open } = await readBookmark(shared, known(names[0]));
  const isOwn = open?.appends.some(({ id }) => id === appenderOf(key));
  const isRunning = open && isOwn ? ((await shared.isRunning(open.runId)) ?? false) : undefined;
  if (isWorthWaiting(isRunning, waiting.secondsSpentOn(key))) return;
  throw new FlintworkError(
    `${key} belongs to a batch of the bookmark ${names[0]} that has not closed. ` +
      "A later run may remove the file and append its rows again, so you could read them twice. " +
      "To read only closed batches, start this program with onRunEnded.",
  );
}

/** Waits for a publish that is in progress, and throws if one was interrupted. */
async function listWhole(steps: Steps, input: Input, sieve?: Sieve): Promise<Listed> {
  const waiting = new Waiting();
  for (let wait: StepOptions = {}; ; ) {
    const listed = await input.list({ sieve, wait });
    const { files, marks } = listed;
    const open = marks.filter(({ folder }) => files.some(({ key }) => key.startsWith(folder)));
    if (open.length === 0) return listed;
    const isWhole = await steps.step("check input", [], async (io) => {
      const keys = new Set(files.map(({ key }) => key));
      const verdicts = await inParallel(
        open,
        async (mark) => (await isReplicated(io.files, mark, keys)) || leavesWhole(steps, io, mark, files, waiting),
      );
      return verdicts.every(Boolean);
    });
    if (isWhole) return listed;
    waiting.pause(open);
    wait = waiting.for(known(open[0]).folder);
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
      `with "flintwork retry ${mark.runId}". If its process was killed, run it again with --id ${mark.runId}.`,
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
