// S3 replication copies no deletion unless it is told to. So a replica keeps every mark, plan and staged file that its
// original ever had, and also the files that an overwrite has deleted there.
import { FlintworkError } from "../../../../core/errors.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import type { Blobs } from "../../../../core/ports.ts";
import { isS3 } from "../../../paths.ts";
import { fromStored } from "../../../stored.ts";
import type { Mark } from "./marks.ts";
import type { PublishPlan } from "./plan.ts";

/** The plan of a mark that was copied from another folder, as far as the replica has it. */
async function copiedPlan(files: Blobs, { folder, key }: Mark): Promise<PublishPlan | undefined> {
  const pointer = isS3(folder) && (await files.get(key));
  if (!pointer) return undefined;
  const original = fromStored<{ plan: string }>(pointer, key).plan;
  // On S3 a save stages its files in the destination itself.
  const own = folder + original.split("/").slice(-2).join("/");
  const bytes = original !== own && (await files.get(own));
  return bytes ? fromStored<PublishPlan>(bytes, own) : undefined;
}

/**
 * Refuses to save to a replica. A save cannot finish the original's publish, or know that replication has caught up.
 */
export async function refuseReplica(files: Blobs, mark: Mark): Promise<void> {
  const original = (await copiedPlan(files, mark))?.folder;
  if (original === undefined) return;
  throw new FlintworkError(
    `${mark.folder} is a replica of ${original}. To save to it, stop the replication, check that the folder can ` +
      "be read, and then delete its _publishing-* files.",
  );
}

/** Whether a mark was copied from another folder. Throws if its publish has not been copied whole. */
export async function isReplicated(files: Blobs, mark: Mark, listed: ReadonlySet<string>): Promise<boolean> {
  const { folder, key } = mark;
  const plan = await copiedPlan(files, mark);
  if (!plan) return false;
  const { moves, stale } = plan;
  const kept = stale.find(({ name }) => listed.has(folder + name));
  if (kept) {
    throw new FlintworkError(
      `${folder} is a replica, and still has ${kept.name}, which was deleted from its original. ` +
        "Reading it would repeat rows. Turn on S3's replication of delete markers. " +
        `Then delete the files that the original no longer has, and delete ${key}.`,
    );
  }
  await inParallel(moves, async ({ name }) => {
    if (listed.has(folder + name) || (await files.head(folder + name))) return;
    throw new FlintworkError(`${folder} is a replica that does not have ${name} yet. Read it once that has arrived.`);
  });
  return true;
}
