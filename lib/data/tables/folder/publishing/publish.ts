/**
 * Publishing up to its point of no return: claim the folder, look at the destination, check the staged files, store the
 * plan, and rename the claim to the open mark. Until then a failure leaves the destination as it was.
 */

import { FlintworkError } from "../../../../core/errors.ts";
import { heldBatches } from "../../../../core/holdings.ts";
import { together } from "../../../../core/in-parallel.ts";
import { known } from "../../../../core/known.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { Replaced } from "../../../../core/protocol/work.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { stepsWith } from "../../../../core/steps-with.ts";
import { folderOf, tableOf } from "../../../paths.ts";
import { toStored } from "../../../stored.ts";
import { Waiting } from "../../../turns.ts";
import { feedersPrefix, unsettledAmong } from "../feeding/feeders.ts";
import { noteAfter, REWRITES } from "../feeding/rewrites.ts";
import { askTable, type BatchSave, type Consent, carriedBy, joinBatches } from "../feeding/save-batch.ts";
import { listingAhead } from "../list-ahead.ts";
import { eachPage } from "../pages.ts";
import { carryOutPlan, confirm, cutShort, removeEmptyFolders, SUCCESS } from "./carry-out-plan.ts";
import { appenderOf, type Survey, surveyDestination } from "./destination.ts";
import { openKeyOf } from "./marks.ts";
import { isChecked, refuseStale, refuseUnmeant, refuseUnread, refuseUnsettled, scannedIn } from "./overwrite-rules.ts";
import { concerning } from "./overwrite-scope.ts";
import { type PublishPlan, planKey } from "./plan.ts";
import { type Replacement, replacementOf } from "./replacement.ts";
import { claimFolder, giveWay, type Save } from "./rivals.ts";

export interface Publication extends Save, BatchSave {
  /** Lets the format refuse the save, given a sample of the files that stay. */
  check(kept: readonly BlobInfo[], steps: Steps): void | Promise<void>;
}

export async function publish(steps: Steps, publication: Publication): Promise<void> {
  for (const waiting = new Waiting(publication.id); ; ) {
    const { claim, rivals } = await claimFolder(steps, publication, waiting);
    let plan: PublishPlan | undefined;
    try {
      if (rivals.length === 0) {
        const held = listingAhead(atomic(steps), checkedPrefixes(publication));
        const survey = await surveyFor(held, publication);
        // Those of saves to a partition's own folder.
        rivals.push(
          ...survey.marks.filter((mark) => mark.save !== publication.id && mark.folder !== publication.folder),
        );
        if (rivals.length === 0) plan = await prepare(held, publication, survey, claim);
      }
    } catch (error) {
      await withdraw(steps, publication, claim);
      throw error;
    }
    if (!plan) await giveWay(steps, rivals, waiting, claim);
    else if (await goThrough(steps, plan, publication)) return;
    else waiting.goOn();
  }
}

/** For a dry run: makes the checks that publishing would, and changes nothing. */
export async function rehearse(steps: Steps, publication: Publication): Promise<void> {
  await approve(steps, publication, await surveyFor(steps, publication));
}

/** What is listed after the survey. */
function checkedPrefixes({ folder, staging, reads }: Publication): string[] {
  return [staging, ...(carriedBy(reads).length > 0 ? [feedersPrefix(tableOf(folder))] : [])];
}

function surveyFor(steps: Steps, { destination, folder, files, reads }: Publication): Promise<Survey> {
  if (destination.append && !destination.named) return surveyDestination(steps, destination, "sample");
  if (!isChecked(destination) || destination.partitionBy.length === 0)
    return surveyDestination(steps, destination, "all");
  const touched = [
    ...files.map(({ name }) => name),
    ...scannedIn(folder, reads).map(({ key }) => key.slice(folder.length)),
  ];
  return surveyDestination(steps, destination, concerning(destination, touched));
}

async function approve(steps: Steps, publication: Publication, survey: Survey): Promise<Replacement & Consent> {
  const { destination, files, reads } = publication;
  const consent = await askTable(steps, publication, survey.existing);
  const replacement = replacementOf(destination, files, survey.existing, consent.replaceable);
  if (isChecked(destination)) {
    const { going, staying } = replacement;
    const appended = going.filter(({ key }) => appenderOf(key));
    if (appended.length > 0) {
      refuseUnsettled(
        steps.holdings,
        going,
        await steps.step("check appends", [], (io) => unsettledAmong(io, appended)),
      );
    }
    await refuseUnread(steps.holdings, publication.folder, going);
    refuseUnmeant(destination, reads, going, staying);
    refuseStale(steps.holdings, publication.folder, reads, survey.existing);
  }
  await publication.check(replacement.kept, steps);
  return { ...replacement, ...consent };
}

async function prepare(steps: Steps, publication: Publication, survey: Survey, claim: string): Promise<PublishPlan> {
  const { id, folder, staging, destination, files } = publication;
  const approved = await approve(steps, publication, survey);
  const { replaced, stale, going } = approved;
  const etags = await checkStaged(steps, publication);
  const moves = files.map(({ key, name, size }) => {
    return { key, name, size, etag: known(etags.get(key)), replaces: replaced.get(name) };
  });
  const batches = heldBatches(steps.holdings);
  known(steps.holdings.saves.get(id)).isJoined = publication.joins && batches.some(({ kind }) => kind === "new files");
  const found = await steps.step("plan output", [], async (io) => {
    const contents = await joinBatches(io, batches, publication, approved);
    if (going.length > 0 && !destination.named) {
      contents.set(folder + REWRITES, await noteAfter(io.files, publication, going));
    }
    const notes = [...contents.keys()].map((to, index) => ({ key: `${staging}_note-${index}`, to }));
    // An append lists only a sample of the folder, which may not include `_SUCCESS`.
    const success = survey.success ?? (await io.files.head(folder + SUCCESS))?.etag;
    const plan: PublishPlan = { folder, staging, claim, success, notes, moves, stale };
    // Nobody follows the plan until the mark is open, so these need no order.
    await together(
      ...notes.map(({ key, to }) => io.files.put(key, known(contents.get(to)))),
      io.files.put(staging + SUCCESS, new Uint8Array()),
      io.files.put(planKey(staging, claim), toStored(plan)),
    );
    return { success, notes };
  });
  if (destination.overwrite) {
    const names = [...replaced.keys(), ...stale.map(({ name }) => name)];
    steps.mention({ replaces: newestOf(survey.existing, new Set(names.map((name) => folder + name))) });
  }
  return { folder, staging, claim, ...found, moves, stale };
}

function newestOf(files: readonly BlobInfo[], keys: ReadonlySet<string>): Replaced | undefined {
  let newest: Replaced | undefined;
  for (const { key, modifiedAt = 0 } of files)
    if (keys.has(key) && modifiedAt > (newest?.modifiedAt ?? 0)) newest = { key, modifiedAt };
  return newest;
}

/** Returns the ETag of each staged file, by key, if all are there as their tasks reported them. */
async function checkStaged(steps: Steps, { folder, staging, files }: Publication): Promise<Map<string, string>> {
  const sizes = new Map(files.map(({ key, size }) => [key, size]));
  const pages = await eachPage(
    (fn) => steps.step("check staged files", [], fn),
    staging,
    (blobs) =>
      blobs.filter(({ key, size }) => sizes.get(key) === size).map(({ key, etag }): [string, string] => [key, etag]),
  );
  const etags = new Map(pages.flat());
  const missing = files.find(({ key }) => !etags.has(key));
  if (missing) {
    steps.mention({ isFailure: true });
    throw new FlintworkError(
      `The staged file for ${missing.name}, ${missing.key}, is missing or has changed, so nothing was written to ` +
        `${folder}. Run the program again, with a new run id.`,
    );
  }
  return etags;
}

/** Returns false if another save took this run for dead and deleted its claim. */
async function goThrough(steps: Steps, plan: PublishPlan, { destination }: Publication): Promise<boolean> {
  const { claim, folder, staging } = plan;
  const open = async ({ files }: StepIo): Promise<"open" | "revoked" | "gone"> => {
    try {
      await files.move(claim, openKeyOf(claim));
      return "open";
    } catch (error) {
      if ((await files.head(claim)) || (await files.head(openKeyOf(claim)))) throw error;
      // `_SUCCESS` shows which happened: a save that finished this publish moved it, and one that deleted the claim
      // left it.
      return (await files.head(staging + SUCCESS)) ? "revoked" : "gone";
    }
  };
  const isInPlace = steps.holdings.listings.some((listing) => listing.some(({ key }) => key.startsWith(folder)));
  steps.mention({ commits: { destination: folder, isRepeatable: !destination.append && !isInPlace } });
  try {
    const state = await steps.step("open output", [], open, { atomic: true });
    if (state === "open") await carryOutPlan(steps, plan);
    if (state === "gone") await confirm(steps, plan);
    return state !== "revoked";
  } catch (error) {
    throw cutShort({ folder, runId: steps.runId }, error);
  }
}

async function withdraw(steps: Steps, { folder, staging }: Save, claim: string): Promise<void> {
  const step = async ({ files }: StepIo): Promise<void> => {
    await files.delete([claim]);
    await removeEmptyFolders(folder, folderOf(staging.slice(0, -1)));
  };
  // A failure is ignored, because the next writer deletes a stale claim.
  await steps.step("leave output", [], step, { atomic: true }).catch(() => {});
}

/** A save that has the folder goes on even if its run is cancelled, so that it leaves no claim behind. */
function atomic(steps: Steps): Steps {
  const step: Steps["step"] = (name, inputs, fn, options) => steps.step(name, inputs, fn, { ...options, atomic: true });
  return stepsWith(steps, { step });
}
