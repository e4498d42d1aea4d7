import type { BlobInfo } from "./ports.ts";

/** A run's hold on a bookmark's open batch. A run that takes the batch over gives it another token. */
export interface BookmarkHold {
  readonly name: string;
  readonly token: string;
}

/** A path as a reader was given it. A name that exists is taken literally, so one with a glob has both meanings. */
export interface InputPattern {
  readonly key: string;
  readonly glob?: { readonly folder: string; readonly pattern: string };
}

/** What a reader was given by its bookmark. */
export interface HeldBatch extends BookmarkHold {
  /** An empty batch is not held. A backfill is of files that were delivered before, and leaves the bookmark as it was. */
  readonly kind: "new files" | "empty" | "backfill";
  /** The tables that the bookmark had fed. */
  readonly tables: readonly string[];
  /** Those of them that its last batch went to. */
  readonly lastTables: readonly string[];
  readonly input: readonly InputPattern[];
  /** It is a backfill that need not hold all that its table was given. */
  readonly allowMissing?: boolean | undefined;
  /** This run's appends whose files are among its own. */
  readonly restsOn: readonly string[];
  /** Some Iceberg tables got these files' rows from an earlier run, under this token. */
  readonly landedAs?: string | undefined;
  isClosed: boolean;
}

/** What tells one reader's input from another's. */
export interface InputIdentity {
  readonly paths: string;
  readonly basePath: string | undefined;
  readonly partitionFilter: object | undefined;
  readonly isBackfill: boolean;
}

/** The files that a reader's tasks are given, after pruning. */
export interface Scanned {
  readonly files: readonly BlobInfo[];
  readonly batch?: HeldBatch | undefined;
  /** The name of its Iceberg table, if it is of one. */
  readonly table?: string | undefined;
  /** Whether it sees changes that the run has yet to commit. */
  readonly isUncommitted?: (() => boolean) | undefined;
}

/** That the rows of a scan lead to a point of a lineage. In a task's replay every scan is empty. */
export interface Read {
  readonly scan: Scanned;
  /** Something on the way may have stopped early, as a bare `limit` does. */
  readonly isPartial?: boolean;
  /** Something on the way may have left rows out, as a filter does. */
  readonly isFiltered?: boolean;
  /** They passed through `mapAsync`, so computing them has had an effect. */
  readonly isCalled?: boolean;
  /** They came back to the body, which then made the records. */
  readonly isIndirect?: boolean;
}

/** What an action does with the rows that lead to it. */
export type Purpose =
  /** `peek` may stop early, and gives rows to the body as `compute` does. `plan` takes them nowhere. */
  | { readonly type: "plan" | "peek" | "count" | "compute" | "effect" }
  /** `to` is absent until the save has begun. */
  | { readonly type: "save"; readonly to?: SaveTarget };

export interface SaveTarget {
  readonly destination: string;
  /** The destination, or the table that it is a partition of. */
  readonly table: string;
  readonly isAppend: boolean;
}

/** What an action reads, and what for. It is filled in as the action finds out. */
export interface Use {
  purpose: Purpose;
  reads: readonly Read[];
  /** It has found that there are no rows. */
  isEmpty?: boolean;
}

export interface EndedUse extends Readonly<Use> {
  /** The RDD or the table that it was called on. */
  readonly subject: object;
  readonly hasFailed: boolean;
}

/** A save that has begun to publish. */
export interface OwnSave {
  readonly folder: string;
  state: "under way" | "published" | "failed";
  /** It is an append that is noted in the run's batches, and so can be taken back. */
  isJoined: boolean;
  /** The batches whose rows it may hold. */
  readonly carries: readonly HeldBatch[];
}

/** One path of a reader. */
export interface Reach {
  /** The folder that all of its files lie in. */
  readonly root: string;
  /** Those of these keys that it would be given, by its glob and its filter. */
  among(keys: readonly string[]): Promise<string[]>;
}

/** What one execution of a body has read and begun to write. Its readers and its saves must know of each other. */
export interface Holdings {
  /** By id. */
  readonly saves: Map<string, OwnSave>;
  /** The files of each reader that has no bookmark. */
  readonly listings: (readonly BlobInfo[])[];
  /** Where those readers looked, even if they found nothing. */
  readonly reaches: Set<Reach>;
  /** By name, the input that each bookmark is read with, and its files, until the run commits. */
  readonly bookmarks: Map<string, { readonly input: InputIdentity; readonly taken: Promise<Scanned> }>;
  /** Closed ones too, in the order taken. */
  readonly batches: HeldBatch[];
  readonly uses: EndedUse[];
  /** The folders that a dry run would have changed. */
  readonly unpublished: string[];
}

export function noHoldings(): Holdings {
  return {
    saves: new Map(),
    listings: [],
    reaches: new Set(),
    bookmarks: new Map(),
    batches: [],
    uses: [],
    unpublished: [],
  };
}

/** Those whose bookmarks no other run can have meanwhile. */
export function heldBatches({ batches }: Holdings): HeldBatch[] {
  return batches.filter(({ kind, isClosed }) => kind !== "empty" && !isClosed);
}

export function flagged(reads: readonly Read[], flags: Omit<Read, "scan">): readonly Read[] {
  return reads.map((read) => ({ ...read, ...flags }));
}

export function batchesIn(reads: readonly Read[]): HeldBatch[] {
  return [...new Set(reads.flatMap(({ scan }) => scan.batch ?? []))];
}

/** Each once, so that a loop's lineage does not gather copies. */
export function mergeReads(lists: readonly (readonly Read[])[]): readonly Read[] {
  if (lists.length === 1) return lists[0] ?? [];
  const kinds = new Map<Scanned, Set<string>>();
  return lists.flat().filter(({ scan, isPartial, isFiltered, isCalled, isIndirect }) => {
    const seen = kinds.get(scan) ?? new Set();
    kinds.set(scan, seen);
    return seen.size < seen.add([isPartial, isFiltered, isCalled, isIndirect].map(Boolean).join()).size;
  });
}

/** What the body has been given rows of, and so may have put in any records that it makes. */
export function readsInBody({ uses }: Holdings): readonly Read[] {
  const given = uses.filter(({ purpose, hasFailed }) => !hasFailed && ["compute", "peek"].includes(purpose.type));
  return mergeReads(
    given.map(({ purpose, reads }) =>
      reads.map(({ scan, isPartial }) => ({
        scan,
        isPartial: isPartial || purpose.type === "peek",
        isFiltered: true,
        isIndirect: true,
      })),
    ),
  );
}
