import type { BlobInfo } from "./ports.ts";

/** A run's hold on a bookmark's open batch. A run that takes the batch over gives it another token. */
export interface BookmarkHold {
  readonly name: string;
  readonly token: string;
}

/**
 * A path as it was given to a reader. One with glob characters has both forms, because a file with exactly that name
 * wins.
 */
export interface InputPattern {
  readonly key: string;
  readonly glob?: { readonly folder: string; readonly pattern: string };
}

/** What a reader was given by its bookmark. */
export interface HeldBatch extends BookmarkHold {
  /** An empty batch is not held. A backfill is of files that were delivered before, and leaves the bookmark as it was. */
  readonly kind: "new files" | "empty" | "backfill";
  /** The tables that the bookmark's earlier batches were saved to. */
  readonly tables: readonly string[];
  /** Those of them that its last batch went to. */
  readonly lastTables: readonly string[];
  readonly input: readonly InputPattern[];
  /** Whether this backfill may lack rows that its table was given earlier. */
  readonly allowMissing?: boolean | undefined;
  /**
   * The ids of this run's appends that wrote some of this batch's files. If one is taken back, this batch cannot close.
   */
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

/** Says that a node of a lineage has rows from this scan. In a task's replay, every scan is empty. */
export interface Read {
  readonly scan: Scanned;
  /** Something on the way may have stopped early, as a bare `limit` does. */
  readonly isPartial?: boolean;
  /** Something on the way may have left rows out, as a filter does. */
  readonly isFiltered?: boolean;
  /** They passed through `mapAsync`, so computing them has had an effect. */
  readonly isCalled?: boolean;
  /** The rows were returned to the body, as by `collect`, and the body then made these records. */
  readonly isIndirect?: boolean;
}

/** What an action does with the rows that it reads. */
export type Purpose =
  /** `peek` returns rows to the body as `compute` does, but may stop early. `plan` sends rows nowhere. */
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
  /** Whether it is an append that is recorded in the run's open batches, so that a later run can delete its files. */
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

/** What one execution of a body has read and begun to write. Saves check it, to avoid losing or repeating rows. */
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

/** The batches that this run holds open. No other run can take their bookmarks meanwhile. */
export function heldBatches({ batches }: Holdings): HeldBatch[] {
  return batches.filter(({ kind, isClosed }) => kind !== "empty" && !isClosed);
}

export function flagged(reads: readonly Read[], flags: Omit<Read, "scan">): readonly Read[] {
  return reads.map((read) => ({ ...read, ...flags }));
}

export function batchesIn(reads: readonly Read[]): HeldBatch[] {
  return [...new Set(reads.flatMap(({ scan }) => scan.batch ?? []))];
}

/** Removes duplicates, so that a lineage built in a loop does not pile up copies. */
export function mergeReads(lists: readonly (readonly Read[])[]): readonly Read[] {
  if (lists.length === 1) return lists[0] ?? [];
  const kinds = new Map<Scanned, Set<string>>();
  return lists.flat().filter(({ scan, isPartial, isFiltered, isCalled, isIndirect }) => {
    const seen = kinds.get(scan) ?? new Set();
    kinds.set(scan, seen);
    return seen.size < seen.add([isPartial, isFiltered, isCalled, isIndirect].map(Boolean).join()).size;
  });
}

/** The scans whose rows were returned to the body. Any records that the body makes may contain those rows. */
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
