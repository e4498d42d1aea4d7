import { inParallel } from "../../../core/in-parallel.ts";
import type { Blobs } from "../../../core/ports.ts";
import { removeTemporary } from "../../../data/tables/folder/publishing/plan.ts";
import { objects, padded } from "../../../state/layout.ts";
import { decodeRecord, encodeRecord } from "../../../state/record-format.ts";

/** What a run that did not succeed leaves for a retry. */
export interface Leftovers {
  /** Its folder of scratch objects. */
  readonly scratch: string;
  /** Its temporary folders among the user's files. */
  readonly temporaries: readonly string[];
}

export interface Stores {
  readonly blobs: Blobs;
  readonly files: Blobs;
}

/** Keys sort by time, so the first page of a listing holds the oldest. */
export function leftoversKey(runId: string, keptUntil: number): string {
  return `${objects.leftovers}${padded(Math.ceil(keptUntil / 1000))}/${runId}`;
}

export function leave(blobs: Blobs, runId: string, keptUntil: number, leftovers: Leftovers): Promise<void> {
  return blobs.put(leftoversKey(runId, keptUntil), encodeRecord(leftovers));
}

/**
 * Removes the leftovers that have expired. Later runs do this, because no timer runs while the stack is idle. It tries
 * them all before it rejects, and any that fail are left for the next sweep.
 */
export async function sweepLeftovers({ blobs, files }: Stores, now: number): Promise<void> {
  const isDue = (key: string): boolean => Number.parseInt(key.slice(objects.leftovers.length), 10) * 1000 <= now;
  const due = (await blobs.list(objects.leftovers)).blobs.filter(({ key }) => isDue(key));
  const faults: unknown[] = [];
  await inParallel(due, async ({ key }) => {
    try {
      const bytes = await blobs.get(key);
      if (!bytes) return;
      const { scratch, temporaries } = decodeRecord<Leftovers>(bytes);
      await blobs.deleteFolder(scratch);
      for (const folder of temporaries) await removeTemporary(files, folder);
      await blobs.delete([key]);
    } catch (error) {
      faults.push(error);
    }
  });
  if (faults.length > 0) throw faults[0];
}
