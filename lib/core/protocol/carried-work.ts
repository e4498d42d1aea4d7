import type { Outcome } from "./runs.ts";
import type { AccumulatorValues } from "./tasks.ts";

/**
 * What a run did under an older engine, for when it restarts under this one. The two engines ask for different steps
 * and jobs, so work cannot be matched by those. An `sc.once` is matched by its name, and a save by its destination.
 */
export interface CarriedWork {
  /** The run that did it. */
  readonly of: string;
  /** Whether a run has ended since, which may have cleared staged files away. */
  readonly hasEnded: boolean;
  /** In the order asked for. */
  readonly onces: readonly CarriedOnce[];
  /** Those that came as far as publishing, in the order begun. */
  readonly saves: readonly CarriedSave[];
  readonly batches: readonly { readonly bookmark: string; readonly files: number; readonly bytes: number }[];
}

export interface CarriedOnce {
  readonly name: string;
  /** Absent if it had not ended. */
  readonly result?: Outcome["result"];
  /** Nothing else was under way, so calls of this name come in the same order every time. */
  readonly isAlone: boolean;
  /** A bookmark had been read before it, so its result may depend on that batch's rows. */
  readonly followsBatch: boolean;
}

export interface CarriedSave {
  /** The destination. Engine 1 recorded only where it staged, which on a disk may be any folder above that. */
  readonly folder: string;
  readonly isFolderExact: boolean;
  readonly staging: string;
  readonly callSite: string;
  readonly state: "finished" | "publishing" | "unknown";
  readonly isRepeatable: boolean;
  readonly isAlone: boolean;
  /** Nothing that could turn out otherwise came before it, so saves to this folder come in the same order every time. */
  readonly isInOrder: boolean;
  /** An append that was made while a batch was `held` is taken back with that batch. */
  readonly batch: "none" | "empty" | "held";
  /** Absent in engine 1. An append leaves out files without rows. */
  readonly written?: { readonly all: Written; readonly withRows: Written };
  /** Engine 1 stored no publish plan, so these moves are used instead. */
  readonly unplannedMoves?: readonly { readonly key: string; readonly name: string }[];
  /** What its tasks added. */
  readonly added: AccumulatorValues;
  /** It made a shuffle or filled a cache, which a later job would make again, and count again. */
  readonly sharesTasks: boolean;
}

/** A save, as the program asks for it. */
export interface SaveAsked {
  /** It ends in `/`. */
  readonly folder: string;
  readonly append: boolean;
  readonly overwrite: unknown;
  readonly named: boolean;
  readonly partitionBy: readonly string[];
}

/** A save that is not made again. Those of engine 1 returned nothing. */
export interface KeptSave {
  readonly result: Written | undefined;
}

export interface Written {
  readonly rows: number;
  readonly files: number;
  readonly bytes: number;
  readonly partitions: string[];
}
