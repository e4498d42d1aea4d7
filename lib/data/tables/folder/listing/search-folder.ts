import picomatch from "picomatch";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import { partitionValues } from "../../../hive-partitions.ts";
import type { InputFile } from "../../../paths.ts";
import { isHidden } from "../../../paths.ts";
import { PAST, pastLastFolder } from "../pages.ts";
import { type Mark, parseMark } from "../publishing/marks.ts";
import { globMatcher } from "./input-pattern.ts";
import type { PartitionFilter, PartitionValues } from "./partition-filter.ts";
import { type LoggedTable, tablesAmong } from "./table-formats.ts";

/** A folder that is being searched. */
export interface Search {
  readonly folder: string;
  readonly glob?: string;
  /** The one part of the folder to list, where a filter takes it a level at a time. */
  readonly within?: string;
  readonly after?: string;
}

/** What a step of a listing records. */
export interface Found {
  readonly files: InputFile[];
  /** Whether the path names something, if only an output with no records or a folder that was filtered out. */
  readonly matched: boolean;
  /** The last few that `keeps` left out. */
  readonly sieved?: readonly InputFile[];
  readonly rest?: Search;
  /** Inner folders that are still to be listed. */
  readonly inner?: readonly Search[];
  readonly tables?: readonly LoggedTable[];
  /** Of saves that are half way through publishing. */
  readonly marks?: readonly Mark[];
  /** Files that were left out for the `_` at their start, and look like input. */
  readonly suspects?: readonly string[];
}

export interface SearchScope {
  readonly files: Blobs;
  /** The folder that partition values start from, if not the one searched. */
  readonly base: string | undefined;
  readonly filter: PartitionFilter | undefined;
  /** Leaves files out before they are recorded, as a bookmark does those that it has read. */
  readonly keeps: Promise<(file: BlobInfo) => boolean>;
  /** Files of any kind are wanted. */
  readonly asFiles: boolean | undefined;
}

/** Enough to tell what the columns are. */
export const SIEVED = 16;

/** Markers have no extension. Cameras give names such as `_DSC0001.JPG`. */
const UNLIKE_A_MARKER = /(^|\/)_[^/]*\.[a-z]\w{1,4}$/i;

/** Goes on with a search for up to `pages` requests. */
export async function searchFolder(scope: SearchScope, search: Search, pages: number): Promise<Found> {
  const all: Found[] = [];
  let rest: Search | undefined = search;
  for (; rest && all.length < pages; rest = all.at(-1)?.rest) all.push(await searchPage(scope, rest));
  const inner = all.flatMap((page) => page.inner ?? []);
  const tables = all.flatMap((page) => page.tables ?? []);
  const marks = all.flatMap((page) => page.marks ?? []);
  return {
    files: all.flatMap((page) => page.files),
    matched: all.some((page) => page.matched),
    sieved: all.flatMap((page) => page.sieved ?? []).slice(-SIEVED),
    ...(rest && { rest }),
    ...(inner.length > 0 && { inner }),
    ...(tables.length > 0 && { tables }),
    ...(marks.length > 0 && { marks }),
    suspects: all.flatMap((page) => page.suspects ?? []),
  };
}

async function searchPage({ files, base, filter, keeps, asFiles }: SearchScope, search: Search): Promise<Found> {
  const { folder, glob, within = folder } = search;
  const rootLength = (base ?? folder).length;
  const settled = valuesOf(within, rootLength);
  const shallow = filter?.columns.some((column) => !settled.has(column)) ?? false;
  const page = await files.list(within, search.after, shallow);
  const { blobs, folders = [], more } = page;

  const matches = globMatcher(glob);
  const wanted = (name: string): boolean => !name.split("/").some(isHidden) && matches(name);
  const found = blobs.filter(({ key }) => !key.endsWith("/") && wanted(key.slice(folder.length)));
  const isPassedOver = (name: string): boolean =>
    UNLIKE_A_MARKER.test(name) && name.split("/").findIndex(isHidden) === name.split("/").length - 1 && matches(name);
  const passedOver = blobs.map(({ key }) => key).filter((key) => isPassedOver(key.slice(folder.length)));
  const isOutput = ({ key }: BlobInfo): boolean =>
    key === `${folder}_SUCCESS` ? !glob : key.endsWith("/_SUCCESS") && wanted(key.slice(folder.length, -9));
  // An Iceberg table is known only by the names inside its metadata folder.
  const open = folders.filter((key) => key.endsWith("/metadata/") || deadDepth(key.slice(folder.length), glob) === -1);
  const kept = await keptOf([...found.map(({ key }) => key), ...open], rootLength, filter);

  const chosen = found.filter(({ key }) => kept(key)).map((blob) => ({ ...blob, rootLength }));
  const isKept = chosen.map(await keeps);

  const last = blobs.at(-1)?.key.slice(folder.length) ?? "";
  return {
    files: chosen.filter((_, index) => isKept[index]),
    sieved: chosen.filter((_, index) => !isKept[index]).slice(-SIEVED),
    matched: found.length > 0 || blobs.some(isOutput) || !open.every(kept),
    ...(more && { rest: { ...search, after: pastLastFolder(page) ?? folder + skipAhead(last, glob) } }),
    inner: open.filter(kept).map((key) => ({ folder, glob, within: key })),
    marks: blobs.flatMap(({ key }) => parseMark(key) ?? []).filter(({ isOpen }) => isOpen),
    suspects: passedOver.filter((key) => asFiles || isLike(key, found)),
    tables: tablesAmong([...blobs, ...folders.map((key) => ({ key, size: 0, etag: "" }))], folder),
  };
}

function isLike(key: string, others: readonly BlobInfo[]): boolean {
  if (others.length === 0) return /\.(csv|tsv|jsonl|ndjson|parquet|gz|zst)$/i.test(key);
  return others.some((other) => other.key.toLowerCase().endsWith(key.slice(key.lastIndexOf(".")).toLowerCase()));
}

function valuesOf(key: string, rootLength: number): PartitionValues {
  return partitionValues({ key, rootLength, size: 0, etag: "" });
}

/** Asks the filter once about the folders of these keys, and gives its answer for any of them. */
export async function keptOf(
  keys: readonly string[],
  rootLength: number,
  filter: PartitionFilter | undefined,
): Promise<(key: string) => boolean> {
  if (!filter || keys.length === 0) return () => true;
  const folderOf = (key: string): string => key.slice(0, key.lastIndexOf("/") + 1);
  const folders = [...new Set(keys.map(folderOf))];
  const answers = await filter.keeps(folders.map((folder) => valuesOf(folder, rootLength)));
  const ruledOut = new Set(folders.filter((_, index) => !answers[index]));
  return (key) => !ruledOut.has(folderOf(key));
}

/** Where to go on after `name`: past all of its folder, if nothing in that folder can match. */
function skipAhead(name: string, glob?: string): string {
  const dead = deadDepth(name, glob);
  return dead === -1 ? name : `${name.split("/", dead + 1).join("/")}/${PAST}`;
}

/** The depth of the first of a name's folders in which nothing can match, or -1. */
function deadDepth(name: string, glob = "**"): number {
  const patterns = glob.split("/");
  const fixedDepth = patterns.findIndex((pattern) => /\*\*|[{(]/.test(pattern));
  const fixed = fixedDepth === -1 ? patterns : patterns.slice(0, fixedDepth);
  return name
    .split("/")
    .slice(0, -1)
    .findIndex(
      (folder, depth) =>
        isHidden(folder) || (fixed[depth] && !picomatch.isMatch(folder, fixed[depth], { nonegate: true })),
    );
}
