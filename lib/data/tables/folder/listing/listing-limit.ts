import { FlintworkError } from "../../../../core/errors.ts";
import { MIB } from "../../../../core/machine.ts";
import type { Steps } from "../../../../core/runtime.ts";

/** What a listed file takes of a heap, beside its key. */
const BYTES_PER_FILE = 260;
/** The driver holds the whole listing, beside the splits that it cuts from it. */
const MEMORY_SHARE = 1 / 3;

/** Takes each page of a reader's listing, and throws before they outgrow the memory that must hold them. */
export type ListingLimit = (files: readonly { readonly key: string }[]) => void;

/** It depends only on the settings, not on actual memory use, so that every replay agrees. */
export function listingLimit(steps: Pick<Steps, "conf">, paths: readonly string[]): ListingLimit {
  const room = steps.conf["driver.memory"] * MEMORY_SHARE;
  let [count, bytes] = [0, 0];
  return (files) => {
    for (const { key } of files) {
      bytes += BYTES_PER_FILE + key.length;
      if (bytes > room) {
        throw new FlintworkError(
          `${paths[0]}${paths.length > 1 ? " with the other paths" : ""} has more than ${count} files, and their ` +
            `list does not fit in the ${Math.round(room / MIB)} MB that the driver allows for it. ` +
            "Read a part in each run, with a narrower path or partitionFilter, or raise driver.memory.",
        );
      }
      count++;
    }
  };
}
