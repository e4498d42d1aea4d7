import type { CancelTarget } from "../../lib/core/protocol/graph.ts";
import { SCENES, type SceneName, type SizedSceneName } from "./programs/scenes.ts";
import { triggered } from "./triggers.ts";
import type { UploadPlan } from "./uploads.ts";
import { type Deployment, deploymentFor } from "./world/deployment.ts";
import {
  CALL_FAULTS,
  type Fault,
  type FaultPlan,
  NO_FAULTS,
  OTHER_FAULTS,
  type Role,
  SHUFFLE_FAULTS,
} from "./world/faults.ts";
import { Random } from "./world/random.ts";

export interface PlannedRun {
  readonly id: string;
  /** When it is submitted. A second time is a repeated event, which must start nothing. */
  readonly at: readonly number[];
  /** The deployed program whose event starts it. Unset, a client submits it. */
  readonly trigger?: string;
  readonly args: Readonly<Record<string, string>>;
  readonly conf: Readonly<Record<string, string>>;
  /** Counted from the moment at which a client can first see the run. */
  readonly cancel?: { readonly afterMs: number; readonly target: CancelTarget };
}

/** All that a simulation is given. */
export interface Scenario {
  readonly seed: number;
  readonly deployment: Deployment;
  readonly faults: FaultPlan;
  readonly runs: readonly PlannedRun[];
  /** When each standalone worker joins. */
  readonly workers: readonly number[];
  readonly uploads?: UploadPlan;
  /** Runs that do not succeed are retried this much later. */
  readonly retryAfterMs?: number;
}

const MINUTE = 60_000;
const SCENE_NAMES = Object.keys(SCENES) as SceneName[];

interface LargeSeed {
  plan(random: Random): PlannedRun[];
  readonly executors?: number;
  /** How many times the usual number of calls a run makes. Its faults are spread as much thinner. */
  readonly size?: number;
}

/** By the seed's remainder. Each costs as much as dozens of the others. */
const LARGE: Readonly<Record<number, LargeSeed>> = {
  99: { plan: longDay },
  // Enough executors for the scheduler to need a second inbox.
  149: { plan: (random) => sizedRun(random, "wide", 400), executors: 80, size: 10 },
  // The narrowest shuffle that goes in two hops.
  199: { plan: (random) => sizedRun(random, "sparse", 224), executors: 8, size: 30 },
  499: { plan: (random) => sizedRun(random, "sparse", 224), executors: 8, size: 30 },
};

/** What else is on the stack, by the seed's remainder. */
const CROWDS: Readonly<Record<number, (random: Random) => Partial<Pick<Scenario, "runs" | "uploads">>>> = {
  3: slowCalls,
  13: (random) => ({ runs: timesOf(random, 6, 16, 1000).map((at, index) => plannedRun(random, 10 + index, at)) }),
  23: slowCalls,
  // The first upload shows that the others may join a run.
  33: (random) => ({
    uploads: {
      at: [0, ...timesOf(random, 4, 12, 8000, random.scale(1000, 40_000))],
      ...(random.chance(0.2) && { maxFiles: 2 }),
    },
  }),
};

function slowCalls(random: Random): Pick<Scenario, "runs"> {
  const runs = timesOf(random, 1, 10, 5000).map((at, index) => ({
    ...plannedRun(random, 10 + index, at),
    args: { scenes: "slowOnce", size: String(random.int(2, 60)) },
  }));
  return { runs };
}

function timesOf(random: Random, least: number, most: number, withinMs: number, fromMs = 0): number[] {
  return Array.from({ length: random.int(least, most) }, () => fromMs + random.next() * withinMs);
}

/** Each seed switches on a few features and a few kinds of fault, so that rare ones meet and are not drowned out. */
export function scenarioOf(seed: number): Scenario {
  const random = new Random(seed).fork();
  const { plan = fewRuns, executors = random.pick([1, 2, 2, 3, 4, 4, 10]), size = 1 } = LARGE[seed % 600] ?? {};
  const median = random.scale(5, size > 1 ? 100 : 1000);
  const base = deploymentFor(executors, { median, p99: median * random.scale(1, 6) });
  const deployment: Deployment = {
    ...base,
    concurrency: executors <= 10 && random.chance(0.3) ? random.int(7, 10) : base.concurrency,
    taskMemory: random.chance(0.15) ? Math.round(random.scale(300, 2000)) : undefined,
    capacity: { ...base.capacity, executorCores: random.pick([1, 1, 2, 3]), maxActiveRuns: random.pick([1, 2, 20]) },
    executorTimeoutMs: median < 300 && random.chance(0.2) ? random.pick([15_000, MINUTE]) : base.executorTimeoutMs,
    skewMs: random.pick([0, 20, 500]),
  };
  const crowding = seed % 600 in LARGE ? undefined : CROWDS[seed % 40]?.(random);
  const runs = [...plan(random), ...(crowding?.runs ?? [])];
  const workers = random.chance(0.1) ? [random.scale(10, 5000)] : [];
  return {
    seed,
    deployment,
    faults: faultPlan(random, runs, size),
    runs,
    uploads: crowding?.uploads,
    workers,
    retryAfterMs: workers.length > 0 ? undefined : 1000,
  };
}

/** Many small runs, submitted in the same instant to an account of ten concurrent functions. */
export function crowd(count: number): Scenario {
  const random = new Random(count);
  const runs = Array.from({ length: count }, (_, index) => ({
    id: `run-${index}`,
    at: [0],
    args: { seed: String(index), scenes: random.pick(["wordCount", "accumulate", "pipeline"]) },
    conf: {},
  }));
  const deployment = { ...deploymentFor(4, { median: 50, p99: 200 }), concurrency: 10 };
  return { seed: count, deployment, faults: NO_FAULTS, runs, workers: [] };
}

function fewRuns(random: Random): PlannedRun[] {
  const count = random.pick([1, 1, 1, 1, 1, 2, 2, 3]);
  const runs = Array.from({ length: count }, (_, index) => plannedRun(random, index, index && random.scale(1, 20_000)));
  return runs.map((run) => (random.chance(0.15) ? triggered(run) : run));
}

/** Enough entries for snapshots, and pauses long enough for old entries to be dropped behind a frozen scheduler. */
function longDay(random: Random): PlannedRun[] {
  return Array.from({ length: 60 }, (_, index) => plannedRun(random, index, index * 2 * MINUTE));
}

function sizedRun(random: Random, scenes: SizedSceneName, size: number): PlannedRun[] {
  return [{ ...plannedRun(random, 0, 0), args: { scenes, size: String(size) } }];
}

function plannedRun(random: Random, index: number, at: number): PlannedRun {
  const scenes = Array.from({ length: random.pick([1, 1, 1, 2]) }, () =>
    random.chance(0.2) ? "pipeline" : random.pick(SCENE_NAMES),
  );
  const args = {
    seed: String(random.int(0, 1e6)),
    scenes: scenes.join(),
    together: random.chance(0.5) && !scenes.includes("cancelGroup") ? "yes" : "",
  };
  const target = random.pick<CancelTarget>([{ type: "run" }, { type: "task", taskId: random.int(0, 5) }]);
  return {
    id: `run-${index}`,
    at: random.chance(0.1) ? [at, at + random.scale(1, MINUTE)] : [at],
    args,
    conf: settings(random),
    cancel: random.chance(0.12) ? { afterMs: random.scale(200, 8000), target } : undefined,
  };
}

function settings(random: Random): Record<string, string> {
  const choices: [chance: number, Record<string, string>][] = [
    [0.3, { speculation: "true", "speculation.quantile": "0.5", "speculation.multiplier": "1.5" }],
    [0.3, { "scheduler.mode": "FAIR" }],
    [0.1, { "excludeOnFailure.enabled": "true", "scheduler.excludeOnFailure.unschedulableTaskSetTimeout": "20s" }],
    [0.2, { "task.queueTime": random.pick(["0", "20s"]) }],
    [0.2, { "locality.wait": random.pick(["0", "3s"]) }],
    [0.1, { "shuffle.reduceLocality.enabled": "true" }],
    [0.1, { "dynamicAllocation.maxExecutors": "1" }],
    [0.1, { "dynamicAllocation.executorIdleTimeout": "1s", "dynamicAllocation.cachedExecutorIdleTimeout": "1s" }],
    [0.5, { "executor.heartbeatInterval": "1s", "network.timeout": "6s", "executor.launchTimeout": "6s" }],
    [0.03, { "run.timeout": `${random.int(1, 8)}s` }],
  ];
  return Object.assign({}, ...choices.filter(([chance]) => random.chance(chance)).map(([, conf]) => conf));
}

/** Faults that have few chances to strike in a run get a high rate. */
const RARE_CHANCES: readonly Fault[] = ["dropInvoke", "doubleInvoke", "lateInvoke", ...SHUFFLE_FAULTS];
const SOME_CHANCES: readonly Fault[] = ["doubleMessage", "lateMessage", "recycle", "straggler", "threadDeath"];

export function faultPlan(random: Random, runs: readonly unknown[], size: number): FaultPlan {
  if (random.chance(0.05)) return NO_FAULTS;
  const share = random.scale(0.1, 0.7);
  const rateOf = (fault: Fault): number => {
    if (fault === "outage") return random.scale(0.0005, 0.005);
    if (fault === "stallAtCommit" || fault === "strangers") return random.scale(0.01, 0.1);
    if (RARE_CHANCES.includes(fault)) return random.scale(0.05, 0.5);
    return SOME_CHANCES.includes(fault) ? random.scale(0.02, 0.3) : random.scale(0.002, 0.03);
  };
  const faults = [...CALL_FAULTS, ...OTHER_FAULTS].filter(() => random.chance(share));
  const roles: Role[] = ["driver", "scheduler", "executor"];
  return {
    rates: Object.fromEntries(faults.map((fault) => [fault, rateOf(fault) / Math.sqrt(runs.length) / size])),
    roles: random.chance(0.5) ? roles : [random.pick(roles)],
    withinLimits: random.chance(0.85),
    total: random.int(1, 12) * runs.length,
  };
}
