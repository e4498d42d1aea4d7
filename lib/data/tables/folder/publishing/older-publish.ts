/** Finishes the publishing that a run had begun under an older engine. */

import { inParallel } from "../../../../core/in-parallel.ts";
import type { CarriedSave } from "../../../../core/protocol/carried-work.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { folderOf } from "../../../paths.ts";
import { eachPage } from "../pages.ts";
import { deleteParts, finishPublish, SUCCESS } from "./carry-out-plan.ts";
import { type Mark, marksIn } from "./marks.ts";
import { KEEP } from "./plan.ts";

const FILES_PER_STEP = 200;
/** All that engine 1 ever replaced. */
const PART = /^([^/=]+=[^/]*\/)*(part-\d[^/]*|\.part-\d[^/]*\.crc)$/;

export type Settled = CarriedSave["state"] | "undone";

/**
 * Finishes a save that has passed its point of no return, and stops one that has not from ever passing it.
 * A publish removes its staging folder last. So does a run that ends without one, which is why `hasEnded` matters.
 */
export async function settlePublish(steps: Steps, save: CarriedSave, hasEnded: boolean): Promise<Settled> {
  const { folder, staging } = save;
  const id = staging.slice(-18, -1).replace("-", "");
  const look = async ({ files }: StepIo): Promise<Mark | Settled> => {
    const marks = async (): Promise<Mark[]> => (await marksIn(files, folder)).filter(({ save }) => save === id);
    await files.delete((await marks()).flatMap(({ key, isOpen }) => (isOpen ? [] : key)));
    const open = (await marks()).find(({ isOpen }) => isOpen);
    if (open) return open;
    if (await files.head(staging + SUCCESS)) return "undone";
    return hasEnded ? "unknown" : "finished";
  };
  const keep = async ({ files }: StepIo): Promise<Settled> => {
    if (hasEnded) return (await files.head(staging + KEEP)) ? "publishing" : "unknown";
    await files.put(staging + KEEP, new Uint8Array());
    return "publishing";
  };
  const found = await steps.step("find older output", [staging], save.unplannedMoves ? keep : look, { atomic: true });
  if (typeof found !== "string") await finishPublish(steps, found);
  else if (found !== "publishing" || !save.isFolderExact) return found;
  else await finishUnplanned(steps, save, folder);
  return "finished";
}

/** For a save of engine 1, which left no plan and no mark. If its files are in partitions, other partitions stay. */
export async function finishUnplanned(steps: Steps, save: CarriedSave, folder: string): Promise<void> {
  const { staging, unplannedMoves: moves = [] } = save;
  const step = <T>(fn: (io: StepIo) => Promise<T>): Promise<T> =>
    steps.step("publish older output", [staging], fn, { atomic: true });
  await step(({ files }) => files.delete([folder + SUCCESS]));
  for (let from = 0; from < moves.length; from += FILES_PER_STEP) {
    const batch = moves.slice(from, from + FILES_PER_STEP);
    await step(async ({ files }) => void (await inParallel(batch, ({ key, name }) => files.move(key, folder + name))));
  }
  const names = new Set(moves.map(({ name }) => name));
  const folders = new Set([...names].map(folderOf));
  const isStale = ({ name }: { name: string }): boolean =>
    PART.test(name) && !names.has(name) && (folders.has("") || folders.has(folderOf(name)));
  await eachPage(step, folder, (blobs, { files }) => {
    const parts = blobs.map(({ key, etag }) => ({ name: key.slice(folder.length), etag }));
    return deleteParts(files, folder, parts.filter(isStale));
  });
  await step(async ({ files }) => {
    await files.deleteFolder(staging);
    await files.put(folder + SUCCESS, new Uint8Array());
  });
}
