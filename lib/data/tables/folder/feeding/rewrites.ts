/**
 * An overwrite may leave rows under names that a bookmark has never seen, though it has read those rows. So the
 * destination keeps a note of the folders whose files took the place of others.
 */
import { FlintworkError, PermanentError } from "../../../../core/errors.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import type { Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import type { Logged } from "../../../bookmarks/read-list.ts";
import type { LoadList, Recognised } from "../../../bookmarks/recognise.ts";
import { folderOf, tableOf } from "../../../paths.ts";
import { fromStored, toStored } from "../../../stored.ts";
import { appenderOf } from "../publishing/destination.ts";

export const REWRITES = "_rewritten";

/** Folders are relative to the note's. */
export interface Rewrite {
  /** Where the files that it replaced were. */
  readonly source: string;
  /** It was made from those files' rows, as by a compaction. */
  readonly isOwnRows: boolean;
}

/** The note of a destination, once an overwrite has written some folders and replaced the files of some. */
export async function noteAfter(
  files: Blobs,
  destination: string,
  written: ReadonlySet<string>,
  replaced: ReadonlySet<string>,
  isOwnRows: boolean,
): Promise<Uint8Array> {
  const folders = await readNote(files, destination);
  for (const folder of replaced) folders.delete(folder);
  for (const folder of written) {
    if (replaced.has(folder)) folders.set(folder, { source: folder, isOwnRows });
    // Its rows may have come from a folder of another name.
    else if (isOwnRows) folders.set(folder, { source: "", isOwnRows });
  }
  return toStored({ folders: [...folders] });
}

/** Counts a file as changed if it took the place of one that the bookmark read, and refuses a compaction of such files. */
export async function withRewrites(
  steps: Steps,
  name: string,
  found: readonly Recognised[],
  list: LoadList,
): Promise<readonly Recognised[]> {
  const isSuspect = ({ line: { key }, as }: Recognised): boolean =>
    as.type !== "same" && /\/part-\d[^/]*$/.test(key) && !appenderOf(key);
  const folders = [...new Set(found.filter(isSuspect).map(({ line }) => folderOf(line.key)))];
  if (folders.length === 0) return found;
  const rewritten = await steps.step("check rewrites", [], (io) => rewrittenSinceRead(io, folders, list));
  const [compacted] = [...rewritten].find(([, isOwnRows]) => isOwnRows) ?? [];
  if (compacted !== undefined) {
    throw new FlintworkError(
      `${compacted} was rewritten from its own rows after the bookmark ${name} had read there, so reading it would repeat ` +
        `them. If the bookmark had read all of them, "flintwork bookmarks mark-read ${name} PATH" on its part files ` +
        "lets it go on. If not, reset it and build its table anew.",
    );
  }
  return found.map((each) =>
    isSuspect(each) && rewritten.has(folderOf(each.line.key)) ? { ...each, as: { type: "changed" } } : each,
  );
}

/** An overwrite replaces all of a folder, so the first file that was read there shows whether one has come since. */
async function rewrittenSinceRead(
  io: StepIo,
  folders: readonly string[],
  list: LoadList,
): Promise<Map<string, boolean>> {
  const places = [...new Set(folders.flatMap(foldersAround))];
  const notes = await inParallel(places, (place) => readNote(io.files, place));
  const noteIn = new Map(places.map((place, index) => [place, notes[index]]));
  const rewrites = folders.flatMap((folder) =>
    foldersAround(folder).flatMap((place) => {
      const rewrite = noteIn.get(place)?.get(folder.slice(place.length));
      return rewrite ? [{ folder, source: place + rewrite.source, isOwnRows: rewrite.isOwnRows }] : [];
    }),
  );
  if (rewrites.length === 0) return new Map();

  const sources = new Set(rewrites.map(({ source }) => source));
  const first = new Map<string, Logged>();
  for await (const lines of (await list(io)).lines(io.shared, (_, key) => key.includes("/part-"))) {
    for (const line of lines) {
      for (const source of foldersAround(folderOf(line.key)).filter((each) => sources.has(each))) {
        if ((first.get(source) ?? line).key === line.key) first.set(source, line);
      }
    }
  }
  const isReplaced = await inParallel(rewrites, async ({ source }) => {
    const line = first.get(source);
    return line !== undefined && (await io.files.head(line.key))?.etag !== line.etag;
  });
  const found = rewrites.filter((_, index) => isReplaced[index]).sort((a, b) => +a.isOwnRows - +b.isOwnRows);
  return new Map(found.map(({ folder, isOwnRows }) => [folder, isOwnRows]));
}

/** A folder, and each that it is a partition of. */
function foldersAround(folder: string): string[] {
  return tableOf(folder) === folder ? [folder] : [folder, ...foldersAround(folderOf(folder.slice(0, -1)))];
}

async function readNote(files: Blobs, folder: string): Promise<Map<string, Rewrite>> {
  const bytes = await files.get(folder + REWRITES).catch((error) => {
    // A run may have been granted one partition alone.
    if (error instanceof PermanentError) return undefined;
    throw error;
  });
  return new Map(bytes && fromStored<{ folders: [string, Rewrite][] }>(bytes, folder + REWRITES).folders);
}
