/**
 * The runs of a stack or home take turns to commit to a table, so that none commits between another's check and its
 * commit. Correctness does not depend on turns, so a turn also ends with its run, or after a timeout.
 */
import type { StepIo } from "../../../core/runtime.ts";
import { shortHash } from "../../../core/short-hash.ts";
import { fromStored, toStored } from "../../stored.ts";

const LONGEST_TURN_MS = 120_000;

interface Turn {
  readonly runId?: string;
  readonly at?: number;
}

/** Takes them in order, and says whether it has them all. */
export async function takeTurns(io: StepIo, runId: string, tables: readonly string[]): Promise<boolean> {
  for (const table of tables) {
    const { turn, replace } = await turnAt(io, table);
    const isLive = turn.runId !== undefined && io.clock.now() - (turn.at ?? 0) < LONGEST_TURN_MS;
    if (isLive && turn.runId === runId) continue;
    if (isLive && (await io.shared.isRunning(String(turn.runId)))) return false;
    if (!(await replace({ runId, at: io.clock.now() }))) return false;
  }
  return true;
}

export async function endTurns(io: StepIo, runId: string, tables: readonly string[]): Promise<void> {
  for (const table of tables) {
    const { turn, replace } = await turnAt(io, table);
    if (turn.runId === runId) await replace({});
  }
}

async function turnAt(
  { shared, clock }: StepIo,
  table: string,
): Promise<{ turn: Turn; replace(next: Turn): Promise<boolean> }> {
  // A bookmark's name cannot start with `_`, so this record never clashes with one.
  const name = `_turn-${shortHash(table)}`;
  const record = await shared.get(name);
  return {
    turn: record ? fromStored<Turn>(record.body, `The turn at ${table}`) : {},
    replace: (next) =>
      shared.putIfNewer({ name, version: (record?.version ?? 0) + 1, body: toStored(next) }, clock.uniqueId()),
  };
}
