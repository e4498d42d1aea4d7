/**
 * A run *holds* the snapshot that it reads, and all later ones, so that `expireSnapshots` leaves them alone. A hold is a
 * line in a record of the stack or home, and counts for as long as its run is going on.
 */
import { inParallel } from "../../../core/in-parallel.ts";
import type { SharedRecord, SharedStore } from "../../../core/ports.ts";
import { stemOf } from "../../../core/protocol/retries.ts";
import type { StepIo, Steps } from "../../../core/runtime.ts";
import { shortHash } from "../../../core/short-hash.ts";
import { fromStored, toStored } from "../../stored.ts";
import { catalogOf, type TableRef } from "./catalogs/address.ts";
import { type Metadata, type Snapshot, snapshotWith } from "./metadata.ts";

/** Runs that begin together would otherwise all race for one record. */
const RECORDS_PER_TABLE = 8;
/** Whenever a record has a multiple of this many holds, those of ended runs are dropped. */
const TIDY_EVERY = 4;

export interface Hold {
  readonly runId: string;
  readonly sequence: number;
}

/**
 * Loads a table, and holds the snapshot that `oldest` picks. Expiry reads the holds after its commit, so in a race at
 * least one side sees the other.
 */
export async function loadAndHold(
  io: StepIo,
  runId: string,
  table: TableRef,
  oldest: (metadata: Metadata) => Snapshot | undefined,
): Promise<Metadata | undefined> {
  const catalog = catalogOf(io, table);
  for (let loaded = await catalog.load(); ; ) {
    const snapshot = loaded && oldest(loaded.metadata);
    if (!snapshot || !(await hold(io, table, { runId, sequence: snapshot["sequence-number"] ?? 0 })))
      return loaded?.metadata;
    const again = await catalog.load();
    if (again && snapshotWith(again.metadata, snapshot["snapshot-id"])) return loaded?.metadata;
    loaded = again;
  }
}

/** A retry reuses the state that its earlier run loaded, so it must hold that snapshot itself. */
export async function holdInRetry(steps: Steps, table: TableRef, sequence: number | undefined): Promise<void> {
  const { runId } = steps;
  if (sequence === undefined) return;
  steps.mention({ again: true });
  await steps.step("hold snapshot", [], async (io) => {
    if (stemOf(runId) !== runId) await hold(io, table, { runId, sequence });
  });
}

/** Those of the runs that are going on. */
export async function holdsOn({ shared }: StepIo, table: TableRef): Promise<Hold[]> {
  const names = Array.from({ length: RECORDS_PER_TABLE }, (_, index) => recordName(table, index));
  return live(shared, (await inParallel(names, (name) => shared.get(name))).flatMap(holdsIn));
}

/** Says whether the run did not have it already. */
async function hold({ shared, clock }: StepIo, table: TableRef, wanted: Hold): Promise<boolean> {
  const name = recordName(
    table,
    Buffer.from(shortHash(wanted.runId)).reduce((sum, byte) => sum + byte) % RECORDS_PER_TABLE,
  );
  for (let isFirstTry = true; ; isFirstTry = false) {
    const record = await shared.get(name);
    const all = holdsIn(record);
    if (all.some(({ runId, sequence }) => runId === wanted.runId && sequence <= wanted.sequence)) return !isFirstTry;
    const others = all.filter(({ runId }) => runId !== wanted.runId);
    const holds = [...(others.length % TIDY_EVERY === 0 ? await live(shared, others) : others), wanted];
    const next = { name, version: (record?.version ?? 0) + 1, body: toStored({ holds }) };
    if (await shared.putIfNewer(next, clock.uniqueId())) return true;
  }
}

async function live(shared: SharedStore, holds: readonly Hold[]): Promise<Hold[]> {
  const isRunning = await inParallel(holds, ({ runId }) => shared.isRunning(runId));
  return holds.filter((_, index) => isRunning[index]);
}

function holdsIn(record: SharedRecord | undefined): Hold[] {
  return record ? fromStored<{ holds: Hold[] }>(record.body, `The record ${record.name}`).holds : [];
}

/** A bookmark's name cannot start with `_`, so these records never clash with one. */
function recordName({ address }: TableRef, index: number): string {
  return `_holds-${shortHash(address.name)}-${index}`;
}
