import { FlintworkError } from "../../../../core/errors.ts";
import type { InputPattern, Reach } from "../../../../core/holdings.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import { known } from "../../../../core/known.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import type { InputPath, ReadOptions } from "../../../formats/options.ts";
import type { InputFile } from "../../../paths.ts";
import { asFolder, checkPath, isS3, resolvePath } from "../../../paths.ts";
import { type Mark, marksAbove } from "../publishing/marks.ts";
import { matcherOf, patternOf, rootOf } from "./input-pattern.ts";
import { type ListingLimit, listingLimit } from "./listing-limit.ts";
import { checkFiltered, filterOf, type PartitionFilter } from "./partition-filter.ts";
import { type Found, keptOf, type SearchScope, SIEVED, searchFolder } from "./search-folder.ts";
import { selectInput } from "./select-input.ts";
import { isTableData, type LoggedTable, refuseTables, tablesAround } from "./table-formats.ts";
import type { Attempt, Listed, Selected } from "./whole-input.ts";

/** What a reader, rather than its user, asks of a listing. */
export interface Listing {
  /** Leaves out folders by their partition values, on top of the option `partitionFilter`. */
  readonly filter?: PartitionFilter;
  /** The files are wanted as files, not for their rows, so those of a Delta, Iceberg or Hudi table will do. */
  readonly asFiles?: boolean;
}

type ScopeOf = (io: StepIo) => SearchScope;

const PATHS_PER_STEP = 32;
const FOLDERS_PER_STEP = 96;

/** Each step costs a journal commit, so listing a million files must not take a thousand steps. */
const PAGES_PER_STEP = 25;

export function checkInput(input: InputPath): void {
  for (const path of [input].flat()) checkPath(path);
}

/** The files that a reader is to read. */
export function listInput(
  steps: Steps,
  input: InputPath,
  options: ReadOptions,
  listing: Listing = {},
): Promise<Selected> {
  const { bookmark, basePath, partitionFilter, allowEmpty = bookmark !== undefined } = options;
  const patterns = [input].flat().map((path) => patternOf(path, steps.cwd));
  if (bookmark === undefined) {
    const base = basePath === undefined ? undefined : asFolder(resolvePath(basePath, steps.cwd));
    const filter = filterOf(partitionFilter, listing.filter);
    for (const pattern of patterns) steps.holdings.reaches.add(reachOf(pattern, base, filter));
  }
  return selectInput(steps, { paths: [input].flat().join(", "), basePath, partitionFilter }, bookmark, {
    patterns,
    allowEmpty: options.allowEmpty === true,
    kept: async (keys) => keys.filter(await keptOf(keys, 0, filterOf(partitionFilter, listing.filter))),
    list: (attempt) => listAll(steps, input, { ...options, allowEmpty }, { ...listing, ...attempt }),
  });
}

function reachOf(pattern: InputPattern, base: string | undefined, filter: PartitionFilter | undefined): Reach {
  const root = rootOf(pattern);
  return {
    root,
    async among(keys) {
      const matching = keys.filter(matcherOf([pattern]));
      return matching.filter(await keptOf(matching, (base ?? root).length, filter));
    },
  };
}

/** Each matching file once, in the order of the paths and then of the keys. */
export async function listAll(
  steps: Steps,
  input: InputPath,
  options: ReadOptions,
  listing: Listing & Attempt,
): Promise<Listed> {
  const paths = [input].flat();
  steps.mention({ about: [paths, options] });
  if (paths.length === 0 && !options.allowEmpty) throw noMatch("an empty array of paths");
  const base = options.basePath === undefined ? undefined : asFolder(resolvePath(options.basePath, steps.cwd));
  const filter = filterOf(options.partitionFilter, listing.filter);
  const scopeOf: ScopeOf = (io) => {
    const keeps = listing.sieve?.(io) ?? Promise.resolve(() => true);
    // It loads beside the first page, and whoever has that page meets its error.
    keeps.catch(() => {});
    return { files: io.files, base, filter, asFiles: listing.asFiles, keeps };
  };
  const limit = listingLimit(steps, paths);
  const marks = new Map<string, Mark>();
  const unmatched: InputPattern[] = [];
  const lists: InputFile[][] = [];
  let sieved: InputFile[] = [];
  for (let from = 0; from < paths.length; from += PATHS_PER_STEP) {
    const batch = paths.slice(from, from + PATHS_PER_STEP).map((path) => ({ path, ...patternOf(path, steps.cwd) }));
    const outside = batch.find(({ key }) => !asFolder(key).startsWith(base ?? ""));
    if (outside) throw new FlintworkError(`${outside.key} is not inside basePath, ${base}`);
    const findAll = async (io: StepIo): Promise<Found[]> => {
      const [scope, around] = [scopeOf(io), listing.asFiles ? async () => [] : tablesAround(io.files)];
      return Promise.all(batch.map(({ path, ...pattern }) => find(scope, pattern, path.endsWith("/"), around)));
    };
    const firsts = await steps.step("find input", [], findAll, from === 0 ? listing.wait : {});
    for (const [index, first] of firsts.entries()) {
      const { path: _, ...pattern } = known(batch[index]);
      const pages = await followUp(steps, first, scopeOf, limit);
      refuseSuspects(steps, pages, paths);
      for (const mark of pages.flatMap((page) => page.marks ?? [])) marks.set(mark.key, mark);
      if (!pages.some((page) => page.matched)) unmatched.push(pattern);
      if (!options.allowEmpty && unmatched.length > 0) {
        // The input may have arrived by the time of a retry.
        steps.mention({ isFailure: true });
        throw noMatch(pattern.key);
      }
      sieved = [...sieved, ...pages.flatMap((page) => page.sieved ?? [])].slice(-SIEVED);
      const files = pages.flatMap((page) => page.files);
      if (filter) files.sort((a, b) => (a.key < b.key ? -1 : 1));
      if (!listing.asFiles)
        refuseTables(
          pages.flatMap((page) => page.tables ?? []),
          files,
        );
      lists.push(withoutFolderMarkers(files));
    }
  }
  const files = lists.length === 1 ? (lists[0] ?? []) : onceEach(lists.flat());
  checkFiltered(files, options.partitionFilter);
  return { files, sieved, marks: [...marks.values()], unmatched };
}

/**
 * Refuses files that start with `_` but look like input. Other tools keep metadata under such names, so neither reading
 * nor skipping them is safe.
 */
function refuseSuspects(steps: Steps, pages: readonly Found[], paths: readonly string[]): void {
  const isNamed = (key: string): boolean => paths.some((path) => resolvePath(path, steps.cwd) === key);
  const file = pages.flatMap((page) => page.suspects ?? []).find((key) => !isNamed(key));
  if (!file) return;
  steps.mention({ isFailure: true });
  throw new FlintworkError(
    `${file} looks like input, but a name that starts with "_" is hidden. To read it, rename it or add its own ` +
      "path. To leave it out, use a glob such as **/[^_]*.",
  );
}

function noMatch(what: string): Error {
  return new FlintworkError(`No input file matches ${what}. If that is expected, set allowEmpty: true.`);
}

/** A name that exists is taken literally, even if it looks like a glob. */
async function find(
  scope: SearchScope,
  { key, glob }: InputPattern,
  isFolder: boolean,
  around: (folder: string) => Promise<LoggedTable[]>,
): Promise<Found> {
  async function search(folder: string, glob?: string): Promise<Found> {
    // The folder may be a partition of a table that is being published to.
    const before = await marksAbove(scope.files, folder);
    const found = await searchFolder(scope, { folder, ...(glob !== undefined && { glob }) }, 1);
    const above = [...before, ...(await marksAbove(scope.files, folder))].filter(({ isOpen }) => isOpen);
    const outer = found.rest || found.inner || found.files.some(isTableData) ? await around(folder) : [];
    return {
      ...found,
      ...(outer.length > 0 && { tables: outer }),
      ...(above.length > 0 && { marks: [...above, ...(found.marks ?? [])] }),
    };
  }

  const head = /^s3:\/\/[^/]*$|\/$/.test(key) || isFolder ? undefined : scope.files.head(key);
  // A name with no extension is seldom a file's, so the listing does not wait to find out.
  const early = isS3(key) && !glob && !/\.[^/]*$/.test(key) ? search(asFolder(key)) : undefined;
  await Promise.allSettled([head, early]);
  const file = await head;
  // On S3, some tools mark the folder `t/` with an empty object `t`.
  if (!file || (file.size === 0 && isS3(key))) {
    const inFolder = await (early ?? search(asFolder(key)));
    if (inFolder.matched || inFolder.rest || inFolder.inner) return inFolder;
    if (!file) return glob ? search(glob.folder, glob.pattern) : inFolder;
  }
  const rootLength = (scope.base ?? key).length;
  const kept = await keptOf([key], rootLength, scope.filter);
  const named = kept(key) ? [{ ...file, rootLength }] : [];
  return named.every(await scope.keeps) ? { files: named, matched: true } : { files: [], sieved: named, matched: true };
}

/** All that one path leads to. */
async function followUp(steps: Steps, first: Found, scopeOf: ScopeOf, limit: ListingLimit): Promise<Found[]> {
  const pages: Found[] = [];
  const add = (page: Found): void => {
    limit(page.files);
    pages.push(page);
  };
  add(first);
  for (let rest = first.rest; rest; rest = pages.at(-1)?.rest) {
    const search = rest;
    add(await steps.step("list input", [], (io) => searchFolder(scopeOf(io), search, PAGES_PER_STEP)));
  }
  const waiting = pages.flatMap((page) => page.inner ?? []);
  while (waiting.length > 0) {
    const batch = waiting.splice(0, FOLDERS_PER_STEP);
    const found = await steps.step("list partitions", [], async (io) => {
      const scope = scopeOf(io);
      return inParallel(batch, (search) => searchFolder(scope, search, Math.ceil(PAGES_PER_STEP / batch.length)));
    });
    for (const page of found) {
      add(page);
      for (const search of [page.rest ?? [], page.inner ?? []].flat()) waiting.push(search);
    }
  }
  return pages;
}

function withoutFolderMarkers(files: InputFile[]): InputFile[] {
  const empty = new Set(files.filter(({ size }) => size === 0).map(({ key }) => key));
  if (empty.size === 0) return files;
  const markers = new Set<string>();
  for (const { key, rootLength } of files) {
    for (let at = key.indexOf("/", rootLength); at !== -1; at = key.indexOf("/", at + 1)) {
      if (empty.has(key.slice(0, at))) markers.add(key.slice(0, at));
    }
  }
  return files.filter(({ key }) => !markers.has(key));
}

function onceEach(files: readonly InputFile[]): InputFile[] {
  const seen = new Set<string>();
  return files.filter(({ key }) => !seen.has(key) && seen.add(key));
}
