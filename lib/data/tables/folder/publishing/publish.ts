/**
 * Publishing up to its point of no return: claim the folder, look at the destination, check the staged files, store the
 * plan, and rename the claim to the open mark. Until then a failure leaves the destination as it was.
 */
import { FlintworkError } from "../../../../core/errors.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { withStep } from "../../../../core/with-step.ts";
import { joinBatches } from "../../../bookmarks/bookmark.ts";
import { folderOf } from "../../../paths.ts";
import { toStored } from "../../../stored.ts";
import { Waiting } from "../../../turns.ts";
import { carryOutPlan, confirm, cutShort, removeEmptyFolders, SUCCESS } from "./carry-out-plan.ts";
import { type Destination, type StagedFile, type Survey, surveyDestination } from "./destination.ts";
import { openKeyOf } from "./marks.ts";
import { type PublishPlan, planKey } from "./plan.ts";
import { replacementOf } from "./replacement.ts";
import { claimFolder, giveWay, type Save } from "./rivals.ts";

export interface Publication extends Save {
  readonly destination: Destination;
  readonly files: readonly StagedFile[];
  /** The format's say, given a sample of the files that stay. */
  check(kept: readonly BlobInfo[], steps: Steps): void | Promise<void>;
}

export async function publish(steps: Steps, publication: Publication): Promise<void> {
  for (const waiting = new Waiting(publication.id); ; ) {
    const { claim, rivals } = await claimFolder(steps, publication, waiting);
    let plan: PublishPlan | undefined;
    try {
      if (rivals.length === 0) {
        const { destination, id } = publication;
        const wanted = destination.append && !destination.named ? "sample" : "all";
        const survey = await surveyDestination(atomic(steps), destination, wanted);
        // Those of saves to a partition's own folder.
        rivals.push(...survey.marks.filter((mark) => mark.save !== id && mark.folder !== publication.folder));
        if (rivals.length === 0) plan = await prepare(atomic(steps), publication, survey, claim);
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

async function prepare(steps: Steps, publication: Publication, survey: Survey, claim: string): Promise<PublishPlan> {
  const { id, folder, staging, destination } = publication;
  const { replaced, stale, kept } = replacementOf(steps.holdings, publication, survey.existing);
  await publication.check(kept, steps);
  const etags = await checkStaged(steps, publication);
  const moves = publication.files.map(({ key, name, size }) => {
    return { key, name, size, etag: etags.get(key) as string, replaces: replaced.get(name) };
  });
  const batches = [...steps.holdings.batches];
  const success = await steps.step("plan output", [], async (io) => {
    await joinBatches(io, batches, destination.append ? { id, folder } : undefined);
    // An append's survey may have stopped short of it.
    const success = survey.success ?? (await io.files.head(folder + SUCCESS))?.etag;
    await io.files.put(staging + SUCCESS, new Uint8Array());
    await io.files.put(
      planKey(staging, claim),
      toStored({ folder, staging, claim, success, moves, stale } satisfies PublishPlan),
    );
    return success;
  });
  return { folder, staging, claim, success, moves, stale };
}

/** Returns the ETag of each staged file, by key, if all are there as their tasks reported them. */
async function checkStaged(steps: Steps, { folder, staging, files }: Publication): Promise<Map<string, string>> {
  const sizes = new Map(files.map(({ key, size }) => [key, size]));
  const etags = new Map<string, string>();
  const checkPage = async (
    store: Blobs,
    after?: string,
  ): Promise<{ found: string[][]; after?: string | undefined }> => {
    const { blobs, more } = await store.list(staging, after);
    const found = new Map(blobs.filter(({ key, size }) => sizes.get(key) === size).map(({ key, etag }) => [key, etag]));
    const missing = more ? undefined : files.find(({ key }) => !etags.has(key) && !found.has(key));
    if (missing) {
      throw new FlintworkError(
        `The staged file for ${missing.name}, ${missing.key}, is missing or has changed, so nothing was written to ` +
          `${folder}. Run the program again, under a new id.`,
      );
    }
    return { found: [...found], after: more ? blobs.at(-1)?.key : undefined };
  };
  let after: string | undefined;
  do {
    const from = after;
    const page = await steps.step("check staged files", [], (io) => checkPage(io.files, from));
    for (const [key = "", etag = ""] of page.found) etags.set(key, etag);
    after = page.after;
  } while (after !== undefined);
  return etags;
}

/** False if a rival, taking this run for dead, has deleted its claim. */
async function goThrough(steps: Steps, plan: PublishPlan, { destination }: Publication): Promise<boolean> {
  const { claim, folder, staging } = plan;
  const open = async ({ files }: StepIo): Promise<"open" | "revoked" | "gone"> => {
    try {
      await files.move(claim, openKeyOf(claim));
      return "open";
    } catch (error) {
      if ((await files.head(claim)) || (await files.head(openKeyOf(claim)))) throw error;
      // A rival that finishes a publish moves this, and one that deletes a claim leaves it.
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
  // If it stays, the next writer deletes it.
  await steps.step("leave output", [], step, { atomic: true }).catch(() => {});
}

/** A save that has the folder goes on even if its run is cancelled, so that it leaves no claim behind. */
function atomic(steps: Steps): Steps {
  return withStep(steps, (name, inputs, fn, options) => steps.step(name, inputs, fn, { ...options, atomic: true }));
}
