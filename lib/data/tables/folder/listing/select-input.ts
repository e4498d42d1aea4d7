import { isDeepStrictEqual } from "node:util";
import { FlintworkError } from "../../../../core/errors.ts";
import type { InputIdentity } from "../../../../core/holdings.ts";
import type { Steps } from "../../../../core/runtime.ts";
import { type BookmarkOptions, optionsOf } from "../../../bookmarks/options.ts";
import { cannotGoOn } from "../../dry-run.ts";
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
  const { bookmarks, listings, unpublished } = steps.holdings;
  refuseUnpublished(unpublished, input);
  if (bookmark === undefined) {
    const { files } = await listSettled(steps, input);
    listings.push(files);
    return { files };
  }

  const options = optionsOf(bookmark);
  const { name, backfill = false } = options;
  const [earlier, identity] = [bookmarks.get(name), { ...asked, isBackfill: backfill }];
  if (earlier && isDeepStrictEqual(earlier.input, identity)) return earlier.taken as Promise<Selected>;
  if (earlier) {
    const { paths } = earlier.input;
    const how = paths === asked.paths ? ", with another partitionFilter, basePath or backfill" : "";
    throw new FlintworkError(
      `The bookmark ${name} is already in use for ${paths}${how}. Give this reader a bookmark of its own.`,
    );
  }
  // One at a time, so that two runs of a program never each get one of its bookmarks, and wait for the other's.
  const before = Promise.allSettled([...bookmarks.values()].map(({ taken }) => taken));
  const taken = before.then(() => readBatch(steps, options, input));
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
