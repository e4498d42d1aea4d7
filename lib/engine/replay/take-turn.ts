import type { Program } from "../../api/rdd/program.ts";
import { FlintworkError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { known } from "../../core/known.ts";
import type { Clock } from "../../core/ports.ts";
import type { Outcome } from "../../core/protocol/runs.ts";
import type { StepIo } from "../../core/runtime.ts";
import { decodeValue, encodeValue } from "../../data/codec/values.ts";
import { loadPayload, storePayload } from "../../state/payloads.ts";
import { type Encoded, settleOrKeep } from "./earlier-outcome.ts";
import { diverged, type Replay, type StepBody } from "./replay.ts";
import type { Replays } from "./replays.ts";
import type { SandboxHost, Settlement, StepRequest, Turn, TurnRequest } from "./sandbox.ts";
import { asStep } from "./step-context.ts";
import type { ThreadFaults } from "./thread-faults.ts";

const INLINE_LIMIT = 16 * 1024;
const STEP_ATTEMPTS = 4;

export interface TurnTools {
  readonly host: Pick<SandboxHost, "blobs" | "files" | "shared" | "catalogs">;
  readonly clock: Clock;
  readonly replays: Replays;
  /** What the program prints from here on is new. Before, it was only catching up. */
  goLive(): void;
  readonly faults?: ThreadFaults | undefined;
}

/** The user's errors become part of the turn. Any other error rejects, so that the turn is retried. */
export async function takeTurn(request: TurnRequest, tools: TurnTools): Promise<Omit<Turn, "logs">> {
  const { replay, ...settled } = request.settle ? await resume(request, request.settle, tools) : await begin(tools);
  const fault = tools.faults?.ignoredTimeZone();
  if (fault) replay.fail(fault);
  // A replay that was left behind may have been about to await it.
  const isOver = tools.faults && replay.exit && tools.replays.startedCount === 1;
  const rejection = isOver && (await tools.faults?.unawaitedRejection());
  if (rejection) replay.failedLate(rejection);
  const turn = { ...settled, requests: replay.takeRequests(), fingerprint: replay.fingerprint };
  const { exit } = replay;
  if (!exit || "error" in exit) return { ...turn, exit };
  const encoded = await encodeResult(tools, () => exit.value);
  if ("error" in encoded) return { ...turn, exit: encoded };
  const result = await storePayload(tools.host.blobs, encoded.bytes, `${request.blobPrefix}result`, INLINE_LIMIT);
  return { ...turn, exit: { result } };
}

/** Resolves once a background step has begun. As in a turn, only what is not the user's error rejects. */
export async function startStep(
  { stepId, position, fingerprint, blobPrefix }: StepRequest,
  tools: Omit<TurnTools, "goLive">,
): Promise<{ readonly ending: Promise<Outcome["result"]> }> {
  const replay = await tools.replays.at(position);
  if (replay.fingerprint !== fingerprint) diverged();
  const step = replay.pendingStep(stepId);
  const encoded = encodeResult(tools, () => asStep(() => step(ioOf(tools, () => {}))));
  return { ending: encoded.then((encoded) => store(encoded, blobPrefix, tools)) };
}

async function begin(tools: TurnTools): Promise<{ replay: Replay; outcome?: undefined; ignoresInput?: boolean }> {
  tools.goLive();
  const replay = await tools.replays.started();
  await tools.replays.checkTopLevel(replay);
  const { group, args } = tools.replays.program.spec;
  if (!group) return { replay };
  return { replay, ignoresInput: (replay.defaultExport as Program | undefined)?.ignores?.(args, "input") };
}

async function resume(
  { position, fingerprint, earlier, accumulators, now, blobPrefix }: TurnRequest,
  settlement: Settlement,
  tools: TurnTools,
): Promise<{ replay: Replay; outcome: Outcome; isAsBefore: boolean }> {
  const replay = await tools.replays.at(position);
  if (replay.fingerprint !== fingerprint) diverged();
  tools.goLive();
  const began = tools.clock.now();
  const { encoded, asBefore } = await settleOrKeep(tools.host.blobs, earlier, () => settle(replay, settlement, tools));
  // Decoded even here, so that this replay sees just what the others will.
  const value = "bytes" in encoded ? decodeValue(encoded.bytes) : undefined;
  const result = settlement.value ? { value: settlement.value } : await store(encoded, blobPrefix, tools);
  const at = Math.max(replay.now, asBefore?.at ?? now + tools.clock.now() - began);
  const outcome = { request: settlement.request, at, result, accumulators: asBefore?.accumulators ?? accumulators };
  await replay.deliver(outcome, value);
  return { replay: await tools.replays.pastDeadEnd(replay), outcome, isAsBefore: asBefore !== undefined };
}

async function settle(
  replay: Replay,
  { request, results = [], value, error }: Settlement,
  tools: TurnTools,
): Promise<Encoded> {
  if (error) return { error };
  if (value) return { bytes: await loadPayload(tools.host.blobs, value) };
  if (request.type === "step") {
    const step = replay.pendingStep(request.id);
    return encodeResult(tools, () => runStep(step, tools));
  }
  const job = replay.pendingJob(request.id);
  const loaded = await inParallel(results, (payload) => loadPayload(tools.host.blobs, payload));
  return encodeResult(tools, () => job.merge(loaded));
}

async function store(
  encoded: Encoded,
  blobPrefix: string,
  { host }: Pick<TurnTools, "host">,
): Promise<Outcome["result"]> {
  if ("error" in encoded) return encoded;
  return { value: await storePayload(host.blobs, encoded.bytes, `${blobPrefix}outcome`, INLINE_LIMIT) };
}

async function encodeResult({ replays }: Pick<TurnTools, "replays">, compute: () => unknown): Promise<Encoded> {
  try {
    return { bytes: encodeValue(await compute()) };
  } catch (error) {
    if (replays.metLookingBack(error)) throw error;
    return { error: replays.program.frames.describe(error) };
  }
}

/** A step's error is recorded permanently, so a step that hit a storage fault is retried first. */
async function runStep(step: StepBody, tools: TurnTools): Promise<unknown> {
  for (let attempt = 1; ; attempt++) {
    let faulted = false;
    const io = ioOf(tools, () => {
      faulted = true;
    });
    try {
      return await step(io);
    } catch (error) {
      if (!faulted || attempt === STEP_ATTEMPTS) throw error;
      await tools.clock.sleep(50 * attempt);
    }
  }
}

function ioOf({ host, clock }: Pick<TurnTools, "host" | "clock">, onFault: () => void): StepIo {
  const watch = <Port extends object>(port: Port | undefined): Port => {
    const call = (name: string | symbol, args: unknown[]): Promise<unknown> =>
      (Reflect.apply(Reflect.get(known(port), name) as () => unknown, port, args) as Promise<unknown>).catch(
        (error) => {
          if (!(error instanceof FlintworkError)) onFault();
          throw error;
        },
      );
    return new Proxy({} as Port, {
      get:
        (_, name) =>
        (...args: unknown[]) =>
          call(name, args),
    });
  };
  return { files: watch(host.files), shared: watch(host.shared), catalogs: watch(host.catalogs), clock };
}
