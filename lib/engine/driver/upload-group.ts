import { known } from "../../core/known.ts";
import type { Platform } from "../../core/ports.ts";
import type { Transfer } from "../../core/protocol/transfers.ts";
import { UploadGroups } from "../../state/upload-groups.ts";
import type { RunState } from "./run-state.ts";

/** What `RunState.uploads` becomes with this transfer. */
export function afterTransfer(uploads: RunState["uploads"], transfer: Transfer): RunState["uploads"] {
  if (uploads === undefined || transfer.type === "save") return uploads;
  if (transfer.type === "open batch" || transfer.isLimited) return undefined;
  return transfer.files > 0 ? "all read" : uploads;
}

/** Tells a run's group of uploads what its end has shown. Safe to repeat. */
export async function reportToGroup(platform: Platform, { spec, ending, uploads }: RunState): Promise<void> {
  const group = spec?.group;
  if (!group) return;
  const groups = new UploadGroups(platform);
  const hasSucceeded = ending?.status === "succeeded";
  if (hasSucceeded && uploads === "all read" && !group.merges) await groups.setMerges(group.id, true);
  if (!group.merges || (hasSucceeded && uploads !== undefined)) return;
  if (hasSucceeded) await groups.setMerges(group.id, false);
  await groups.makeUpFor(known(spec));
}
