import { isDeepStrictEqual } from "node:util";
import { FlintworkError } from "../../../../core/errors.ts";
import type { InputIdentity, Scanned } from "../../../../core/holdings.ts";
import type { Steps } from "../../../../core/runtime.ts";
import { type BookmarkOptions, optionsOf } from "../../../bookmarks/options.ts";
import { cannotGoOn } from "../../dry-run.ts";
import { chooseDelivered } from "../feeding/backfill.ts";
import { type Choice, chooseUnread, type Reading } from "../feeding/choose-files.ts";
import { readBatch } from "../feeding/read-batch.ts";
import { rootOf } from "./input-pattern.ts";
import { type Input, listSettled, type Selected } from "./whole-input.ts";

/**
 * Which of an input's files a reader is given: none of a half-written folder, none that may yet be taken back, and
 * with a bookmark only its next batch.
 */
export async function selectInput(
  steps: Steps,
  asked: Omit<InputIdentity, "isBackfill">,
  bookmark: string | BookmarkOptions | undefined,
  input: Input,
): Promise<Selected> {
  const { listings, unpublished } = steps.holdings;
  refuseUnpublished(unpublished, input);
  if (bookmark === undefined) {
    const { files } = await listSettled(steps, input);
    listings.push(files);
    return { files };
  }

  const options = optionsOf(bookmark);
  const { name, backfill = false } = options;
  const choose = (reading: Reading): Promise<Choice> =>
    (backfill ? chooseDelivered : chooseUnread)(steps, reading, input);
  return batchOnce(steps, name, { ...asked, isBackfill: backfill }, async () => {
    const { files, batch, earlier } = await readBatch(steps, options, { patterns: input.patterns, choose });
    return { files, batch, earlier };
  });
}

/** Until the run commits, all the readers of a bookmark get the batch that the first one took. */
export async function batchOnce<T extends Scanned>(
  { holdings: { bookmarks } }: Steps,
  name: string,
  identity: InputIdentity,
  take: () => Promise<T>,
): Promise<T> {
  const earlier = bookmarks.get(name);
  if (earlier && isDeepStrictEqual(earlier.input, identity)) return earlier.taken as Promise<T>;
  if (earlier) {
    const { paths } = earlier.input;
    const how = paths === identity.paths ? ", with another partitionFilter, basePath or backfill" : "";
    throw new FlintworkError(
      `The bookmark ${name} is already in use for ${paths}${how}. Give this reader a bookmark of its own.`,
    );
  }
  // Take bookmarks one at a time. Otherwise two runs of a program could each take one, and deadlock waiting for the
  // other.
  const before = Promise.allSettled([...bookmarks.values()].map(({ taken }) => taken));
  const taken = before.then(take);
  bookmarks.set(name, { input: identity, taken });
  try {
    return await taken;
  } catch (error) {
    bookmarks.delete(name);
    throw error;
  }
}

function refuseUnpublished(unpublished: readonly string[], { patterns }: Input): void {
  const roots = unpublished.length > 0 ? patterns.map(rootOf) : [];
  const folder = unpublished.find((each) => roots.some((root) => root.startsWith(each) || each.startsWith(root)));
  if (folder !== undefined) throw cannotGoOn(folder);
}
