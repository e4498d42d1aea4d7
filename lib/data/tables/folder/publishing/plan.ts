import type { Blobs } from "../../../../core/ports.ts";
import { fromStored } from "../../../stored.ts";
import { noteIn, removeUncommitted } from "../../iceberg/scratch-files.ts";
import { type Mark, openKeyOf } from "./marks.ts";

/** All that is needed to finish a publish. It is stored with the staged files, so that any run can. */
export interface PublishPlan {
  /** The destination. */
  readonly folder: string;
  readonly staging: string;
  readonly claim: string;
  /** The ETag of the `_SUCCESS` that was there. */
  readonly success?: string | undefined;
  /** Hidden files about the output, which go in before it. `to` is a whole key. */
  readonly notes?: readonly { readonly key: string; readonly to: string }[];
  readonly moves: readonly Move[];
  /** Old files that no new one takes the place of. */
  readonly stale: readonly { readonly name: string; readonly etag: string }[];
}

export interface Move {
  readonly key: string;
  readonly name: string;
  readonly size: number;
  readonly etag: string;
  /** The ETag of the old file of the same name. */
  readonly replaces?: string | undefined;
}

/** A staging folder with this in it is never deleted. Engine 1 runs have no plan to show that they need theirs. */
export const KEEP = "_keep";
const PLAN = "_plan-";

export function planKey(staging: string, claim: string): string {
  return staging + PLAN + claim.slice(claim.lastIndexOf("-") + 1);
}

/** The plan that a mark points to. */
export async function planOf(files: Blobs, mark: Mark): Promise<PublishPlan | "closed" | "lost"> {
  const pointer = await files.get(mark.key);
  if (!pointer) return "closed";
  const key = fromStored<{ plan: string }>(pointer, mark.key).plan;
  const bytes = await files.get(key);
  if (!bytes) return (await files.head(mark.key)) ? "lost" : "closed";
  const plan = fromStored<PublishPlan>(bytes, key);
  // In a copy of the folder, the plan is still about the original.
  return plan.folder === mark.folder ? plan : "lost";
}

/** Deletes a run's temporary folder, unless a half-written output needs what is in it. */
export async function removeTemporary(files: Blobs, staging: string): Promise<void> {
  const { blobs } = await files.list(`${staging}_`);
  for (const { key } of blobs) {
    if (key === staging + KEEP) return;
    const bytes = key.startsWith(staging + PLAN) && (await files.get(key));
    if (!bytes) continue;
    const { claim } = fromStored<PublishPlan>(bytes, key);
    // Delete the claim first, so that even a stalled driver cannot pass the point of no return.
    await files.delete([claim]);
    if (await files.head(openKeyOf(claim))) return;
  }
  if (blobs.some(({ key }) => key === noteIn(staging))) await removeUncommitted(files, staging);
  await files.deleteFolder(staging);
}
