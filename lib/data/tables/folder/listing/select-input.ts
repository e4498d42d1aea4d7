import { isDeepStrictEqual } from "node:util";
import { FlintworkError } from "../../../../core/errors.ts";
import type { InputIdentity } from "../../../../core/holdings.ts";
import type { Steps } from "../../../../core/runtime.ts";
import type { BatchFile } from "../../../bookmarks/batch-files.ts";
import { unsettledSaves } from "../../../bookmarks/bookmark.ts";
import { appenderOf } from "../publishing/destination.ts";
import { readBatch } from "./read-batch.ts";
import { listWhole, type Sieve } from "./whole-input.ts";

export type BookmarkOption = string | { readonly name: string; readonly maxFiles?: number };

type List = (steps: Steps) => Promise<BatchFile[]>;

/**
 * Which of the files that `list` finds a reader is given: none of a half-written folder, none that may yet be taken
 * back, and with a bookmark only its next batch.
 */
export async function selectInput(
  steps: Steps,
  input: InputIdentity,
  bookmark: BookmarkOption | undefined,
  list: List,
): Promise<BatchFile[]> {
  const { bookmarks, listings } = steps.holdings;
  if (bookmark === undefined) {
    const files = await listSettled(steps, list);
    listings.push(files);
    return files;
  }

  const { name, maxFiles = Infinity } = typeof bookmark === "string" ? { name: bookmark } : bookmark;
  const earlier = bookmarks.get(name);
  if (earlier && isDeepStrictEqual(earlier.input, input)) return [...(await earlier.files)] as BatchFile[];
  if (earlier) {
    const { paths } = earlier.input;
    const how = paths === input.paths ? ", with another partitionFilter or basePath" : "";
    throw new FlintworkError(
      `The bookmark ${name} is already in use for ${paths}${how}. Give this reader a bookmark of its own.`,
    );
  }
  // One at a time, so that two runs of a program never each get one of its bookmarks, and wait for the other's.
  const before = Promise.allSettled([...bookmarks.values()].map(({ files }) => files));
  const files = before.then(() => readBatch(steps, name, maxFiles, (sieve) => listSettled(steps, list, sieve)));
  bookmarks.set(name, { input, files });
  try {
    return await files;
  } catch (error) {
    bookmarks.delete(name);
    throw error;
  }
}

/** What a batch has appended counts once its run has succeeded. Until then only that run reads it. */
async function listSettled(steps: Steps, list: List, sieve?: Sieve): Promise<BatchFile[]> {
  const files = await listWhole(steps, list, sieve);
  const isOthers = (save: string | undefined): save is string => save !== undefined && !steps.holdings.saves.has(save);
  if (!files.some(({ key }) => isOthers(appenderOf(key)))) return files;
  const saves = await steps.step("check appends", [], ({ shared }) => unsettledSaves(shared));
  const unsettled = new Set<string | undefined>(saves.filter(isOthers));
  return files.filter(({ key }) => !unsettled.has(appenderOf(key)));
}
