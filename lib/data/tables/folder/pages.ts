// The ways to go through what a listing has under a prefix.
import type { BlobInfo, BlobPage, Blobs } from "../../../core/ports.ts";
import type { StepIo } from "../../../core/runtime.ts";
import { isHidden } from "../../paths.ts";

/** A save's staged files, which may fill many pages. */
const STAGED = /(?<=\/_temporary-[\w.-]+-[\da-f-]{36}\/)[^/]*$/;

interface Page {
  readonly blobs: readonly BlobInfo[];
  /** Where the next page begins, if there is one. */
  readonly after: string | undefined;
}

/** Skips the rest of a staging folder, unless that folder is the one being listed. */
async function pageOf(files: Blobs, prefix: string, after: string | undefined): Promise<Page> {
  const { blobs, more } = await files.list(prefix, after);
  const last = more ? blobs.at(-1)?.key : undefined;
  return { blobs, after: STAGED.test(prefix) ? last : last?.replace(STAGED, PAST) };
}

/** Inside one step. */
export async function* pagesOf(files: Blobs, prefix: string): AsyncGenerator<readonly BlobInfo[]> {
  for (let page: Page | undefined; !page || page.after !== undefined; yield page.blobs) {
    page = await pageOf(files, prefix, page?.after);
  }
}

export type Step = <T>(fn: (io: StepIo) => Promise<T>) => Promise<T>;

/** A step for each page, which records only what `use` makes of it. It stops at a result that `isEnough`. */
export async function eachPage<T>(
  step: Step,
  prefix: string,
  use: (blobs: readonly BlobInfo[], io: StepIo) => T | Promise<T>,
  isEnough: (result: T) => boolean = () => false,
): Promise<T[]> {
  const results: T[] = [];
  let from: string | undefined;
  do {
    const start = from;
    const { result, after } = await step(async (io) => {
      const { blobs, after } = await pageOf(io.files, prefix, start);
      return { result: await use(blobs, io), after };
    });
    results.push(result);
    from = isEnough(result) ? undefined : after;
  } while (from !== undefined);
  return results;
}

export type FolderTest = (name: string) => boolean;

/** With more subfolders than this, listing the whole folder takes fewer requests than listing each. */
const MAX_INNER = 100;

/**
 * Like `eachPage`, but a folder that fills more than a page is taken a level at a time. Of its inner folders that are
 * not wanted, only the first is looked into, for a page. No file is used twice.
 */
export async function somePages<T>(
  step: Step,
  prefix: string,
  isWanted: FolderTest,
  use: (blobs: readonly BlobInfo[]) => T,
): Promise<T[]> {
  const whole = await step(async ({ files }) => {
    const { blobs, more } = await files.list(prefix);
    return more ? undefined : [use(blobs)];
  });
  if (whole) return whole;

  const [results, inner]: [T[], string[]] = [[], []];
  for (let from: string | undefined, isDone = false; !isDone; isDone = from === undefined) {
    const start = from;
    const { result, folders, after } = await step(async ({ files }) => {
      const page = await files.list(prefix, start, true);
      const after = page.more ? (pastLastFolder(page) ?? page.blobs.at(-1)?.key ?? "") : undefined;
      return { result: use(page.blobs), folders: page.folders ?? [], after };
    });
    results.push(result);
    inner.push(...folders.map((key) => key.slice(prefix.length, -1)).filter((name) => !isHidden(name)));
    from = after;
  }
  const wanted = inner.filter(isWanted);
  if (wanted.length > MAX_INNER) return eachPage(step, prefix, use);
  for (const name of wanted) results.push(...(await somePages(step, `${prefix}${name}/`, isWanted, use)));
  const other = inner.find((name) => !isWanted(name));
  return other === undefined ? results : [...results, ...(await eachPage(step, `${prefix}${other}/`, use, () => true))];
}

/** Sorts after every name in a folder. */
export const PAST = "\u{10FFFF}";

/** Where a shallow listing goes on, if its page ends with a folder and not with a file. */
export function pastLastFolder({ blobs, folders = [] }: BlobPage): string | undefined {
  const [file = "", folder = ""] = [blobs.at(-1)?.key, folders.at(-1)];
  return Buffer.compare(Buffer.from(folder), Buffer.from(file)) > 0 ? folder + PAST : undefined;
}
