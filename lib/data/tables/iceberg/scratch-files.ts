/**
 * A write's files are made in place, so they cannot go with a temporary folder. That folder holds a *note* of where they
 * are, and whoever removes it removes them too. A commit deletes the note first, and nothing ever makes it again.
 */
import { FlintworkError } from "../../../core/errors.ts";
import type { Blobs } from "../../../core/ports.ts";
import { fromStored, toStored } from "../../stored.ts";
import type { Write } from "./change.ts";
import { keyOf } from "./metadata.ts";

const NOTE = "_uncommitted";

export function noteIn(temporary: string): string {
  return temporary + NOTE;
}

export async function noteWrite(files: Blobs, { note, folder, manifests }: Write): Promise<void> {
  if (note) await files.put(note, toStored({ note, folder, manifests }));
}

/** Makes a write's files permanent. */
export async function keepWrite(files: Blobs, { note }: Write): Promise<void> {
  if (note) await files.delete([note]);
}

/** Deletes what a temporary folder's note names, if it has one. */
export async function removeUncommitted(files: Blobs, temporary: string): Promise<void> {
  const bytes = await files.get(noteIn(temporary));
  if (!bytes) return;
  const { note, folder, manifests } = fromStored<Write>(bytes, noteIn(temporary));
  // In a copy of the table, the note is still about the original, whose run may have gone on to commit.
  if (note !== noteIn(temporary)) return;
  await files.deleteFolder(keyOf(folder));
  await files.delete(await keysUnder(files, keyOf(manifests)));
}

/** Deletes the files of attempts that lost, and checks that the winners' are there. */
export async function keepOnly(files: Blobs, { folder }: Write, paths: readonly string[]): Promise<void> {
  const [found, wanted] = [new Set(await keysUnder(files, keyOf(folder))), new Set(paths.map(keyOf))];
  const missing = [...wanted].find((key) => !found.has(key));
  if (missing) throw new FlintworkError(`${missing} was deleted before it could be committed. Start a new run.`);
  const stray = [...found].filter((key) => !wanted.has(key));
  if (stray.length > 0) await files.delete(stray);
}

async function keysUnder(files: Blobs, prefix: string): Promise<string[]> {
  const keys: string[] = [];
  for (let more = true; more; ) {
    const page = await files.list(prefix, keys.at(-1));
    keys.push(...page.blobs.map(({ key }) => key));
    more = page.more;
  }
  return keys;
}
