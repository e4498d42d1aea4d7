import { inParallel } from "../../../core/in-parallel.ts";
import { known } from "../../../core/known.ts";
import type { Platform } from "../../../core/ports.ts";
import type { CarriedSave, CarriedWork, Written } from "../../../core/protocol/carried-work.ts";
import type { Outcome } from "../../../core/protocol/runs.ts";
import type { Commit } from "../../../core/protocol/work.ts";
import { decodeValue } from "../../../data/codec/values.ts";
import { asFolder, folderOf, isS3 } from "../../../data/paths.ts";
import { HistoryReader } from "../../../state/journal/history-reader.ts";
import { runStream } from "../../../state/layout.ts";
import { loadPayload } from "../../../state/payloads.ts";
import { RunStore } from "../../../state/run-store.ts";
import type { RunState } from "../run-state.ts";
import { type PastSave, PastWork } from "./past-work.ts";

interface Staged {
  readonly key: string;
  readonly name: string;
  readonly size: number;
  readonly rows: number;
}

/** Reads what a run of an older engine has done from its history, its outcomes and its ledger. */
export async function readCarriedWork(platform: Platform, state: RunState): Promise<CarriedWork> {
  const { id, engine, firstOutcome = 0, carried } = known(state.spec);
  const past = new PastWork(engine, await new HistoryReader(platform, id, [runStream(id)]).read());
  const reader = new RunStore(platform).reader(id);
  const outcomes = state.position === 0 ? [] : await reader.outcomes(firstOutcome, firstOutcome + state.position);
  const work = [...state.ledger.work.values()];
  const firstFailure = Math.min(
    ...outcomes.flatMap(({ result }, position) => ("error" in result ? position : [])),
    ...work.flatMap(({ outcome }) => (outcome?.failed && outcome.runId === id ? outcome.position - firstOutcome : [])),
  );

  const commits = new Map(work.flatMap(({ folder, commits }) => (commits ? [[folder, commits] as const] : [])));
  const read = await inParallel(past.saves, async (save) => {
    const jobs = save.jobPositions.map((position) => known(outcomes[position]));
    const files = await stagedBy(platform, jobs, save.staging);
    const hasFailed = "error" in known(outcomes[save.lastAt]).result;
    const found = engine === 1 ? unplanned(save, files, hasFailed) : planned(save, files, commits.get(save.staging));
    return found && { ...found, added: addedBetween(outcomes[save.beganAt], jobs.at(-1)) };
  });
  const saves = past.saves.flatMap((save, index): CarriedSave[] => {
    const { staging, callSite, isAlone, sharesTasks, batch = "none" } = save;
    const found = read[index];
    if (!found) return [];
    const followsFinished = read.slice(0, index).every((earlier) => earlier?.state === "finished");
    const isInOrder = isAlone && save.followsNoResult && followsFinished && save.beganAt < firstFailure;
    const doubt = batch === "changed" ? ({ state: "unknown", batch: "held" } as const) : { batch };
    return [{ ...found, staging, callSite, isAlone, isInOrder, sharesTasks, ...doubt }];
  });

  // Those that runs before this one made, and that its own history cannot place among the others.
  const unmet = [...state.ledger.unmetCommits].map((key) => known(state.ledger.work.get(key)));
  const earlier = [
    ...(carried?.saves ?? []),
    ...unmet.map(({ folder, commits }) => ({ ...UNKNOWN, staging: known(folder), ...placeOf(known(commits)) })),
  ].map((save): CarriedSave => ({ ...save, state: "unknown", isInOrder: false }));
  return {
    of: id,
    hasEnded: state.endedAt !== undefined,
    onces: past.onces.map(({ position = -1, ...once }) => ({ result: outcomes[position]?.result, ...once })),
    saves: [...earlier, ...saves],
    batches: past.batches,
  };
}

type Found = Pick<CarriedSave, "folder" | "isFolderExact" | "isRepeatable" | "state" | "written" | "unplannedMoves">;

const UNKNOWN = { callSite: "", isAlone: false, batch: "none", added: new Map(), sharesTasks: false } as const;

function placeOf({ destination, isRepeatable }: Commit): Omit<Found, "state"> {
  return { folder: destination, isFolderExact: true, isRepeatable };
}

/** Nothing for a save that never asked to pass its point of no return. An append of no rows finishes without that. */
function planned({ transfer }: PastSave, files: readonly Staged[], commit: Commit | undefined): Found | undefined {
  const place = commit ?? (transfer && { destination: asFolder(transfer.path), isRepeatable: true });
  if (!place) return undefined;
  const written = { all: sumOf(files), withRows: sumOf(files.filter(({ rows }) => rows > 0)) };
  const isAccountedFor = !transfer || transfer.rows === written.all.rows;
  return { ...placeOf(place), written, state: !isAccountedFor ? "unknown" : transfer ? "finished" : "publishing" };
}

function unplanned(save: PastSave, files: readonly Staged[], hasFailed: boolean): Found | undefined {
  if (!save.batch) return undefined;
  const folder = folderOf(save.staging.slice(0, -1));
  const place = { folder, isFolderExact: isS3(folder), isRepeatable: false };
  if (!save.isPublishing && !hasFailed) return { ...place, state: "finished" };
  return { ...place, state: "publishing", unplannedMoves: files.map(({ key, name }) => ({ key, name })) };
}

/** Each format wraps its tasks' files in its own way. A Parquet file that was written again comes as `[old key, file]`. */
async function stagedBy({ blobs }: Platform, jobs: readonly Outcome[], staging: string): Promise<Staged[]> {
  const files = new Map<string, Staged>();
  const visit = (value: unknown): void => {
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return;
    const [first, second] = Array.isArray(value) ? value : [];
    const [file, replaced] = [value as Partial<Staged>, files.get(first)];
    if (replaced) files.set(first, { ...replaced, ...second });
    else if (typeof file.key === "string" && file.key.startsWith(staging)) files.set(file.key, file as Staged);
    else for (const part of Object.values(value)) visit(part);
  };
  for (const { result } of jobs) if ("value" in result) visit(decodeValue(await loadPayload(blobs, result.value)));
  return [...files.values()];
}

function sumOf(files: readonly Staged[]): Written {
  return {
    rows: files.reduce((sum, { rows }) => sum + rows, 0),
    files: files.length,
    bytes: files.reduce((sum, { size }) => sum + size, 0),
    partitions: [...new Set(files.map(({ name }) => folderOf(name).slice(0, -1)))].filter(Boolean).sort(),
  };
}

/** Accumulators with negative ids are Flintwork's own. */
function addedBetween(before: Outcome | undefined, after: Outcome | undefined): Map<number, number> {
  const amounts = [...(after?.accumulators ?? [])].map(
    ([id, total]) => [id, total - (before?.accumulators.get(id) ?? 0)] as const,
  );
  return new Map(amounts.filter(([id, amount]) => id >= 0 && amount !== 0));
}
