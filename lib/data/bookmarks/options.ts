import { flag, oneOf, type Rule, wholeFrom } from "../../core/checks.ts";

export interface BookmarkOptions {
  readonly name: string;
  /** The most files that one run takes. The rest wait for later runs. */
  readonly maxFiles?: number;
  /**
   * What to do with a file that has changed since it was read: append all of its rows again, or skip it. By default the
   * run fails.
   */
  readonly changed?: "append" | "skip";
  /** Reads the files that the bookmark has already processed, and does not move the bookmark. */
  readonly backfill?: boolean;
  /** Lets a backfill run even if some processed files are gone, or if other bookmarks also write to the table. */
  readonly allowMissing?: boolean;
}

const RULES: Record<string, Rule> = {
  maxFiles: wholeFrom(1),
  changed: oneOf("append", "skip"),
  backfill: flag,
  allowMissing: flag,
};

export const bookmarkName: Rule = {
  expected: 'a name of up to 128 letters, digits, "_", "-" and "."',
  accepts: (name) => typeof name === "string" && /^[A-Za-z0-9][\w.-]{0,127}$/.test(name),
};

export const bookmarkRule: Rule = {
  expected: `${bookmarkName.expected}, or { name } with maxFiles from 1, changed: "append" or "skip", or backfill and allowMissing without maxFiles`,
  accepts(value) {
    const { name, ...others } = typeof value === "string" ? { name: value } : Object(value);
    const fits = Object.entries(others).every(
      ([key, each]) => Object.hasOwn(RULES, key) && (each === undefined || RULES[key]?.accepts(each)),
    );
    return bookmarkName.accepts(name) && fits && !(others.backfill && others.maxFiles);
  },
};

export function optionsOf(bookmark: string | BookmarkOptions): BookmarkOptions {
  return typeof bookmark === "string" ? { name: bookmark } : bookmark;
}

export interface TableBookmarkOptions {
  readonly name: string;
  /** Skips snapshots that delete or replace rows, along with any rows that they add. By default the run fails. */
  readonly skipChanges?: boolean;
}

export const tableBookmarkRule: Rule = {
  expected: `${bookmarkName.expected}, or { name, skipChanges }`,
  accepts(value) {
    const { name, skipChanges = false, ...others } = typeof value === "string" ? { name: value } : Object(value);
    return bookmarkName.accepts(name) && flag.accepts(skipChanges) && Object.keys(others).length === 0;
  },
};
