/**
 * An overwrite may move rows that a bookmark has read into files with new names. The bookmark would read them again, so
 * the destination keeps a note of the folders whose files replaced others.
 */
import { FlintworkError, PermanentError } from "../../../../core/errors.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import { known } from "../../../../core/known.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { type Logged, ReadList } from "../../../bookmarks/read-list.ts";
import type { LoadList, Recognised } from "../../../bookmarks/recognise.ts";
import { folderOf, tableOf } from "../../../paths.ts";
import { fromStored, toStored } from "../../../stored.ts";
import { appenderOf } from "../publishing/destination.ts";
import { scannedIn } from "../publishing/overwrite-rules.ts";
import type { BatchSave } from "./save-batch.ts";

export const REWRITES = "_rewritten";

/** What overwrites have done. Folders and names are relative to the note's own folder. */
interface Note {
  readonly folders: Map<string, Rewrite>;
  /** By save, the files that it read, if it read only files that it replaced. */
  readonly inputs: Map<string, string>;
}

interface Rewrite {
  readonly save: string;
  readonly names: readonly string[];
  /** Where the files that it replaced were. */
  readonly source: string;
  /** It was made from those files' rows, as by a compaction. */
  readonly isOwnRows: boolean;
}

/** What a folder's new files are to a bookmark that had read the old ones. `known` hold only rows that it has read. */
type Standing = { readonly known: readonly string[] } | "replaced" | "mixed";

/** The note of a destination, once an overwrite has taken the place of some files. */
export async function noteAfter(
  store: Blobs,
  { id, folder, files, reads }: BatchSave,
  going: readonly BlobInfo[],
): Promise<Uint8Array> {
  const { folders, inputs } = await readNote(store, folder);
  const replaced = new Set(going.map(({ key }) => folderOf(key).slice(folder.length)));
  const scanned = scannedIn(folder, reads);
  const isOwnRows = scanned.length > 0;
  for (const each of replaced) folders.delete(each);
  const written = new Map<string, string[]>();
  for (const { name } of files) if (!written.get(folderOf(name))?.push(name)) written.set(folderOf(name), [name]);
  for (const [each, names] of written) {
    // The rows of a folder that is new may have come from one of another name.
    if (replaced.has(each) || isOwnRows)
      folders.set(each, { save: id, names, source: replaced.has(each) ? each : "", isOwnRows });
  }
  const keys = new Set(going.map(({ key }) => key));
  const isOfThoseAlone = reads.every(
    ({ scan, isIndirect }) => !isIndirect && scan.files.every(({ key }) => keys.has(key)),
  );
  if (isOwnRows && isOfThoseAlone) inputs.set(id, ReadList.digest(scanned));
  const saves = new Set([...folders.values()].map(({ save }) => save));
  return toStored({ folders: [...folders], inputs: [...inputs].filter(([save]) => saves.has(save)) });
}

/** Decides whether files that replaced ones the bookmark read hold the same rows. Throws if it cannot tell. */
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
  const standings = await steps.step("check rewrites", [], (io) => standingsOf(io, folders, list));
  return found.map((each): Recognised => {
    const { key } = each.line;
    const standing = isSuspect(each) ? standings.get(folderOf(key)) : undefined;
    if (standing === "replaced") return { ...each, as: { type: "changed" } };
    if (standing !== "mixed")
      return standing?.known.includes(key) ? { ...each, as: { type: "same", from: key } } : each;
    throw new FlintworkError(
      `${folderOf(key)} was rewritten from its table's own rows. The bookmark ${name} may have read only some of ` +
        `those rows. If it had read all the rows in ${key}, run "flintwork bookmarks mark-read ${name} PATH" on ` +
        "that file. If not, reset the bookmark and rebuild the tables that it writes to.",
    );
  });
}

async function standingsOf(io: StepIo, folders: readonly string[], load: LoadList): Promise<Map<string, Standing>> {
  const list = await load(io);
  const places = [...new Set(folders.flatMap(foldersAround))];
  const notes = await inParallel(places, async (place) => {
    const { folders, inputs } = await readNote(io.files, place);
    const read = new Set([...inputs].flatMap(([save, digest]) => (list.hasAll(digest) ? [save] : [])));
    return [place, { folders, read }] as const;
  });
  const noteIn = new Map(notes);
  const rewritesOf = (folder: string): (Rewrite & { readonly wasRead: boolean })[] =>
    foldersAround(folder).flatMap((place) => {
      const note = known(noteIn.get(place));
      const rewrite = note.folders.get(folder.slice(place.length));
      if (!rewrite) return [];
      const names = rewrite.names.map((each) => place + each);
      return [{ ...rewrite, names, source: place + rewrite.source, wasRead: note.read.has(rewrite.save) }];
    });
  const doubtful = folders.flatMap(rewritesOf).filter(({ wasRead }) => !wasRead);
  const replaced = await replacedSinceRead(io, new Set(doubtful.map(({ source }) => source)), list);
  const standings = new Map<string, Standing>();
  for (const folder of folders) {
    const rewrites = rewritesOf(folder);
    const since = rewrites.filter(({ wasRead, source }) => !wasRead && replaced.has(source));
    if (since.length > 0) standings.set(folder, since.some(({ isOwnRows }) => isOwnRows) ? "mixed" : "replaced");
    else if (rewrites.some(({ wasRead }) => wasRead)) {
      // Notes in two folders do not say which is the later.
      const isSure = rewrites.every(({ wasRead }) => wasRead);
      standings.set(folder, isSure ? { known: rewrites.flatMap(({ names }) => names) } : "mixed");
    }
  }
  return standings;
}

/** An overwrite replaces all of a folder, so the first file that was read there shows whether one has come since. */
async function replacedSinceRead(
  io: StepIo,
  sources: ReadonlySet<string>,
  list: ReadList,
): Promise<ReadonlySet<string>> {
  if (sources.size === 0 || (await list.isUnlogged(io.shared))) return sources;
  const first = new Map<string, Logged>();
  for await (const lines of list.lines(io.shared, (_, key) => key.includes("/part-"))) {
    for (const line of lines) {
      for (const source of foldersAround(folderOf(line.key)).filter((each) => sources.has(each))) {
        if ((first.get(source) ?? line).key === line.key) first.set(source, line);
      }
    }
  }
  const gone = await inParallel([...first], async ([source, { key, etag }]) =>
    (await io.files.head(key))?.etag === etag ? [] : [source],
  );
  return new Set(gone.flat());
}

/** A folder, and each that it is a partition of. */
function foldersAround(folder: string): string[] {
  return tableOf(folder) === folder ? [folder] : [folder, ...foldersAround(folderOf(folder.slice(0, -1)))];
}

async function readNote(files: Blobs, folder: string): Promise<Note> {
  const bytes = await files.get(folder + REWRITES).catch((error) => {
    // The run may have access to only one partition, and not to the table's folder.
    if (error instanceof PermanentError) return undefined;
    throw error;
  });
  const stored =
    bytes && fromStored<{ folders: [string, Rewrite][]; inputs: [string, string][] }>(bytes, folder + REWRITES);
  return { folders: new Map(stored?.folders), inputs: new Map(stored?.inputs) };
}
