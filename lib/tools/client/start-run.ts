import { isDeepStrictEqual } from "node:util";
import type { Backend, BackendOptions } from "../../backends/backend.ts";
import { parseMaster, urlOf } from "../../backends/master.ts";
import { openBackend } from "../../backends/open-backend.ts";
import { shownArgs } from "../../core/credentials.ts";
import { RunOwnedError, UsageError } from "../../core/errors.ts";
import type { RunSpec } from "../../core/protocol/runs.ts";
import { systemClock } from "../../core/system-clock.ts";
import { ArchiveStore } from "../../state/archive-store.ts";
import { RunStore } from "../../state/run-store.ts";
import { isSameProgram, planToResume, type RunPlan } from "./run-plan.ts";
import { type Place, Runs } from "./runs.ts";
import { hasEnded, StoredRun } from "./stored-run.ts";

const RIVAL_POLL_MS = 20;
const RIVAL_PATIENCE_MS = 30_000;

/** Whether the run is `new`, or its id was in use. A `resumed` run is a local one whose process had died. */
export type Start = "new" | "attached" | "resumed";

/**
 * Starts the planned run, or joins the one that has its id, and calls `use`.
 * A local run that this process works on makes progress until `use` returns.
 */
export async function withRun<T>(plan: RunPlan, use: (run: StoredRun, start: Start) => Promise<T>): Promise<T> {
  if (!plan.named)
    return withNewRun(plan, await openBackend(plan.master, backendOptions({ ...plan, retries: undefined }, plan)), use);
  return Runs.using(plan, (runs) => withNamedRun(plan, runs, use));
}

async function withNamedRun<T>(
  asked: RunPlan,
  runs: Runs,
  use: (run: StoredRun, start: Start) => Promise<T>,
): Promise<T> {
  const giveUpAt = Date.now() + RIVAL_PATIENCE_MS;
  let plan = asked;
  for (;;) {
    const known = await runs.open(plan.id);
    const spec = await known?.store.spec(plan.id);
    if (known && spec) {
      const interrupted = !hasEnded(await known.store.summary(plan.id)) && (await runs.isOrphaned(plan.id));
      if (interrupted)
        plan = await planToResume(onOwnMaster(asked, spec), spec, (await known.store.reader(plan.id).program()).code);
      await checkSameRun(plan, spec);
      if (!interrupted) return use(known, "attached");
    }

    const backend = await openBackend(
      plan.master,
      backendOptions(spec ?? { ...plan, retries: plan.retries?.runId }, plan),
    ).catch((error: unknown) => {
      if (!(error instanceof RunOwnedError) || Date.now() > giveUpAt) throw error;
    });
    if (backend) {
      return withNewRun(plan, backend, async (run) => {
        await checkWhenRecorded(plan, run);
        return use(run, spec ? "resumed" : "new");
      });
    }
    // Another process has just taken the id. It will either record a run to join, or give the id up.
    await systemClock.sleep(RIVAL_POLL_MS);
  }
}

/** Works on an interrupted local run again, until `use` returns. */
export async function withResumedRun<T>(asked: Place, spec: RunSpec, use: (run: StoredRun) => Promise<T>): Promise<T> {
  const place = onOwnMaster(asked, spec);
  const backend = await openBackend(place.master, backendOptions(spec, place));
  try {
    return await use(runOn(backend, spec.id, place));
  } finally {
    await backend.close();
  }
}

/** Where to go on with a run: on the local master that it had, unless the user has named one. */
export function onOwnMaster<P extends Place>(place: P, { master }: RunSpec): P {
  return place.isDefault && master !== undefined ? { ...place, master: parseMaster(master) } : place;
}

async function withNewRun<T>(
  plan: RunPlan,
  backend: Backend,
  use: (run: StoredRun, start: Start) => Promise<T>,
): Promise<T> {
  try {
    await submit(plan, backend);
    return await use(runOn(backend, plan.id, plan), "new");
  } finally {
    await backend.close();
  }
}

function backendOptions(
  run: Pick<RunSpec, "id" | "conf" | "retries">,
  place: Place & Pick<RunPlan, "likely">,
): BackendOptions {
  return { runId: run.id, conf: run.conf, home: place.home, retries: run.retries, likely: place.likely };
}

function runOn({ platform, broken }: Backend, id: string, { master }: Place): StoredRun {
  return new StoredRun(id, { platform, remote: master.type === "aws", stalled: async () => broken.reason });
}

async function submit(plan: RunPlan, backend: Backend): Promise<void> {
  const { id, program, args, written: conf, pools } = plan;
  const { runId: retries, earlierWork } = plan.retries ?? {};
  const store = new RunStore(backend.platform);
  const packed = await plan.packed?.();
  if (packed) await new ArchiveStore(backend.platform).put(packed.archives);
  const bundle = packed ? await store.putBundle(packed.code) : plan.retries?.bundle;
  if (bundle === undefined) return backend.submitDeployed?.({ program, id, args, conf, retries, earlierWork });
  await store.submit({
    id,
    program,
    bundle,
    args,
    conf,
    pools,
    retries,
    earlierWork,
    ...(plan.master.type !== "aws" && { cwd: plan.cwd, entry: plan.entry, master: urlOf(plan.master) }),
  });
}

/** Two submissions may race for one id, and only the recorded run tells which won. */
async function checkWhenRecorded(plan: RunPlan, run: StoredRun): Promise<void> {
  const spec = (await run.recorded(plan.warn)) ? await run.store.spec(run.id) : undefined;
  if (spec) await checkSameRun({ ...plan, chosen: [] }, spec);
}

async function checkSameRun(plan: RunPlan, spec: RunSpec): Promise<void> {
  const refuse = (what: string): never => {
    const advice = plan.retries
      ? `It is the retry of run ${plan.retries.runId}. Wait for it to end, and retry again if it fails.`
      : "Choose another id.";
    throw new UsageError(`Run ${spec.id} already exists, with ${what}. ${advice}`);
  };
  // A retry that names no code goes on with whatever the one under way has.
  if (plan.retries?.bundle !== undefined) return;
  if (!(await isSameProgram(plan, spec))) {
    refuse(
      plan.program === spec.program ? `another version of ${spec.program}` : `a different program, ${spec.program}`,
    );
  }
  if (!isDeepStrictEqual({ ...plan.args }, { ...spec.args }))
    refuse(`other arguments: ${JSON.stringify(shownArgs(spec.args))}`);
  const changed = plan.chosen.filter((key) => plan.conf[key] !== spec.conf[key]);
  if (changed.length > 0)
    plan.warn(`Run ${spec.id} keeps the settings that it began with. Ignoring: ${changed.join(", ")}`);
}
