import { ENGINE_VERSION } from "../../../core/engine-version.ts";
import { type ErrorInfo, UsageError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { Platform } from "../../../core/ports.ts";
import type { CarriedWork } from "../../../core/protocol/carried-work.ts";
import { originOf, retryIdOf } from "../../../core/protocol/retries.ts";
import type { Origin, RequestId, RunRequest, RunSpec } from "../../../core/protocol/runs.ts";
import type { DoneWork, FinishedTask, Work } from "../../../core/protocol/work.ts";
import { shipmentOf } from "../../../core/shipment.ts";
import { ArchiveStore } from "../../../state/archive-store.ts";
import { Journal } from "../../../state/journal/journal.ts";
import { objects, runStream } from "../../../state/layout.ts";
import { UnreadableRecordError } from "../../../state/record-format.ts";
import { listKeys, requireBlob } from "../../../state/records.ts";
import { RunStore } from "../../../state/run-store.ts";
import type { Earlier } from "../../replay/sandbox.ts";
import { readCarriedWork } from "../restart/read-carried.ts";
import { runMachine } from "../run-machine.ts";
import type { RunState } from "../run-state.ts";
import { earlierOutcome } from "./keep.ts";
import { commitsOf, type Failed, hasOtherCode, isDeadEnd, refuseChoice } from "./refusals.ts";
import { hasMoreThanOutput } from "./remarks.ts";

/** What a retry begins with. */
export interface Inheritance {
  readonly spec: RunSpec;
  /** The retry's own. */
  readonly origin: Origin;
  /** Why the retry must fail at once. It still passes all this work on to the next retry. */
  readonly declined?: string | undefined;
  readonly done: DoneWork;
  /** What was done under an older engine. */
  readonly carried?: CarriedWork;
  readonly temporaries: readonly string[];
  /** Absent if the run left no scratch data. */
  readonly keptUntil?: number;
  readonly hasExpired: boolean;
}

export type EarlierRun = Inheritance | { readonly error: ErrorInfo };

/** Reads the run that `request` retries. Rejects on a transient fault. */
export async function readEarlierRun(platform: Platform, request: RunRequest): Promise<EarlierRun> {
  try {
    const failed = await readFailed(platform, request);
    const { state, carried } = failed;
    const [spec, now] = [known(state.spec), platform.clock.now()];
    await renewProgram(platform, request.bundle);
    const declined = refuseChoice(failed, request, now);
    const keeps = declined !== undefined || request.earlierWork !== "redo";
    const origin = nextOrigin(failed, hasOtherCode(failed, request, now), keeps, declined !== undefined);
    const { keptUntil } = state.ledger;
    const isKept = now < (keptUntil ?? 0);
    return {
      spec,
      origin,
      declined,
      done: keeps && spec.engine === ENGINE_VERSION ? await whatRemains(platform, state, isKept) : nothingDone(),
      carried: keeps ? carried : undefined,
      temporaries: [...new Set(state.temporaries)],
      keptUntil,
      hasExpired: keptUntil !== undefined && !isKept,
    };
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof UnreadableRecordError)) throw error;
    return { error: { name: "RetryError", message: error.message } };
  }
}

/** Rejects with a `UsageError` if the run cannot be retried at all. */
export async function readFailed(platform: Platform, request: Pick<RunRequest, "id" | "retries">): Promise<Failed> {
  const state = await new Journal(platform, runStream(known(request.retries)), runMachine, async () => {}).read();
  const { engine, carried } = checkRetriable(state, request);
  if (engine !== ENGINE_VERSION) return { state, carried: await readCarriedWork(platform, state) };
  return { state, carried: carried && { ...carried, hasEnded: true } };
}

function nextOrigin(failed: Failed, hasOtherCode: boolean, keeps: boolean, isDeclined: boolean): Origin {
  const spec = known(failed.state.spec);
  const { id, submittedAt, retries, isMended, spans = [], savedTo = [] } = originOf(spec);
  return {
    id,
    submittedAt,
    retries: retries + 1,
    isMended: keeps && (isMended || hasOtherCode),
    ...(isDeclined && { declined: { hasOtherCode } }),
    spans: [...spans, [spans.length === 0 ? submittedAt : spec.submittedAt, known(failed.state.endedAt)]],
    savedTo: [...new Set([...savedTo, ...commitsOf(failed).map(({ destination }) => destination)])],
  };
}

export async function loadEarlier(
  platform: Platform,
  state: RunState,
  request: RequestId,
): Promise<Earlier | undefined> {
  const earlier = earlierOutcome(state, request);
  if (!earlier) return undefined;
  const [outcome] = await new RunStore(platform).reader(earlier.runId).outcomes(earlier.position, earlier.position + 1);
  return { outcome: known(outcome), keep: earlier.keep };
}

function checkRetriable(state: RunState, request: Pick<RunRequest, "id" | "retries">): RunSpec {
  const { spec, ending, endedAt } = state;
  const refuse = (why: string): UsageError => new UsageError(`Run ${request.retries} cannot be retried: ${why}`);
  if (!spec) throw refuse("its records have expired.");
  if (endedAt === undefined || ending?.status === "succeeded") throw refuse("it has not failed or been cancelled.");
  if (request.id !== retryIdOf(spec)) throw refuse(`its retry's id must be ${retryIdOf(spec)}.`);
  if ((spec.retries !== undefined && !spec.origin) || isDeadEnd(state)) throw refuse(ending?.error.message ?? "");
  return spec;
}

/** Stores a bundle and its archives again, so that they do not expire during the retry. */
async function renewProgram(platform: Platform, bundle: string): Promise<void> {
  const code = await requireBlob(platform.blobs, objects.bundle(bundle));
  await platform.blobs.put(objects.bundle(bundle), code);
  const shipment = shipmentOf(new TextDecoder().decode(code));
  if (shipment?.type === "archived") await new ArchiveStore(platform).renew(shipment.archives);
}

function nothingDone(): DoneWork {
  return { work: new Map(), tasks: new Map() };
}

/** The ledger, without results that point to objects or files that are gone or about to expire. */
async function whatRemains({ blobs, files }: Platform, state: RunState, isKept: boolean): Promise<DoneWork> {
  const { work, tasks, shuffles } = state.ledger;
  for (const [shuffleId, key] of shuffles) {
    const maps = tasks.get(key) ?? new Map<number, FinishedTask>();
    tasks.set(key, maps);
    for (const [partition, { executorId, host, ...output }] of known(state.shuffles.get(shuffleId)).outputs)
      maps.set(partition, { ...maps.get(partition), executorId, host, value: { ...output, type: "map" } });
  }

  const stored = new Set(isKept ? await listKeys(blobs, objects.scratch(originOf(known(state.spec)).id)) : []);
  const published = new Set([...work.values()].flatMap(({ commits, folder }) => (commits ? [folder] : [])));
  const holdsLostData = async ({ holds, folder }: Work): Promise<boolean> => {
    if (holds === "scratch") return stored.size === 0;
    if (holds !== "files" || published.has(folder)) return false;
    return !isKept || (await files.list(known(folder))).blobs.length === 0;
  };
  for (const [key, each] of work) {
    // A save that stopped before its commit has lost its claim, and must check its destination again.
    if (each.atomic && each.folder !== undefined && !published.has(each.folder)) work.delete(key);
    if (!(await holdsLostData(each))) continue;
    if (!each.outcome?.failed) work.delete(key);
    tasks.delete(key);
  }

  for (const [key, finished] of tasks) {
    for (const [partition, task] of finished) {
      if (isKept && isStored(task, stored)) continue;
      // A map's updates and remarks are still wanted if the job that read it is kept.
      if (hasMoreThanOutput(task) && !work.has(key)) finished.set(partition, { ...task, value: undefined });
      else finished.delete(partition);
    }
    if (finished.size === 0) tasks.delete(key);
  }
  return { work, tasks };
}

function isStored({ value }: FinishedTask, stored: ReadonlySet<string>): boolean {
  if (!value) return false;
  if (value.type === "map") return stored.has(value.key) || value.sizes.every((size) => size === 0);
  return !("key" in value.payload) || stored.has(value.payload.key);
}
