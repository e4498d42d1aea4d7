// The one way to go through all that a listing has under a prefix.
import type { BlobInfo, Blobs } from "../../../core/ports.ts";
import type { StepIo } from "../../../core/runtime.ts";

/** A save's staged files, which may fill many pages. */
const STAGED = /(?<=\/_temporary-[\w.-]+-[\da-f-]{36}\/)[^/]*$/;

interface Page {
  readonly blobs: readonly BlobInfo[];
  /** Where the next page begins, if there is one. */
  readonly after: string | undefined;
}

/** The rest of a staging folder is passed over, unless it is what is being listed. */
async function pageOf(files: Blobs, prefix: string, after: string | undefined): Promise<Page> {
  const { blobs, more } = await files.list(prefix, after);
  const last = more ? blobs.at(-1)?.key : undefined;
  return { blobs, after: STAGED.test(prefix) ? last : last?.replace(STAGED, "\u{10FFFF}") };
}

/** Inside one step. */
export async function* pagesOf(files: Blobs, prefix: string): AsyncGenerator<readonly BlobInfo[]> {
  for (let page: Page | undefined; !page || page.after !== undefined; yield page.blobs) {
    page = await pageOf(files, prefix, page?.after);
  }
}

type Step = <T>(fn: (io: StepIo) => Promise<T>) => Promise<T>;

/** A step for each page, which records only what `use` makes of it. It stops at a result that `isEnough`. */
export async function eachPage<T>(
  step: Step,
  prefix: string,
  use: (blobs: readonly BlobInfo[], at: StepIo & { isFirst: boolean }) => T | Promise<T>,
  isEnough: (result: T) => boolean = () => false,
): Promise<T[]> {
  const results: T[] = [];
  let from: string | undefined;
  do {
    const start = from;
    const { result, after } = await step(async (io) => {
      const { blobs, after } = await pageOf(io.files, prefix, start);
      return { result: await use(blobs, { ...io, isFirst: start === undefined }), after };
    });
    results.push(result);
    from = isEnough(result) ? undefined : after;
  } while (from !== undefined);
  return results;
}
