import { QUICK } from "../pipelines/scenario.ts";
import type { PlannedRun } from "../scenario.ts";
import { type Deployment, deploymentFor } from "../world/deployment.ts";
import { CALL_FAULTS, type Fault, type FaultPlan } from "../world/faults.ts";
import { Random } from "../world/random.ts";
import { INBOX, type Plan, type Work } from "./plan.ts";

/** A run that `fails` throws after its writes. */
export interface Outcomes {
  readonly fails?: boolean;
  readonly commits?: boolean;
}

export interface IcebergRun<Plan> extends Omit<PlannedRun, "args"> {
  readonly plan: Plan;
  /** If it does not succeed: at the next rest, or only after the last run. */
  readonly retry: "soon" | "last" | undefined;
}

/** What befalls the first commit to the second table in a round. Faults at random seldom hit that moment. */
export type Ambush = "death" | "lost reply" | "stall" | "lasting error" | "outside writer";

export interface Round<Plan> {
  readonly uploads: readonly { readonly key: string; readonly text: string; readonly at: number }[];
  readonly runs: readonly IcebergRun<Plan>[];
  readonly faultsAllowed: number;
  readonly ambush: Ambush | undefined;
  /** Afterwards another engine expires all but each table's last snapshot. */
  readonly expires: boolean;
}

export interface IcebergScenario<Plan> {
  readonly seed: number;
  readonly deployment: Deployment;
  readonly faults: FaultPlan;
  readonly rounds: readonly Round<Plan>[];
}

export interface IngestScenario extends IcebergScenario<Plan> {
  readonly ingest: Work & { type: "ingest" };
}

export function icebergScenarioOf(seed: number): IngestScenario {
  const random = new Random(seed).fork();
  const ingest = {
    type: "ingest",
    derives: random.chance(0.5),
    bookmarks: random.pick([["x"], ["x"], ["x", "y"]]),
  } as const;
  let uploads = 0;
  const uploadsOf = (): Round<Plan>["uploads"] =>
    Array.from({ length: random.int(1, 2) }, (_, index) => ({
      key: `${INBOX}/${random.pick(ingest.bookmarks)}/${++uploads}.jsonl`,
      text: `{"id":${uploads}}\n`,
      at: index * random.next() * 6000,
    }));
  const workOf = (runs: number): Work[] =>
    random.pick<Work[]>([
      [ingest],
      [ingest],
      [ingest, ingest],
      [ingest, { type: "append", id: -1 - runs }],
      [{ type: "count" }, { type: "count" }],
    ]);
  return { ingest, ...troubled(seed, random, uploadsOf, workOf) };
}

/** Two rounds of some work, with faults, failures, cancellations and retries. `workOf` is told how many runs came before. */
export function troubled<Work>(
  seed: number,
  random: Random,
  uploadsOf: () => Round<Work>["uploads"],
  workOf: (runs: number) => readonly Work[],
): IcebergScenario<Work & Outcomes> {
  let runs = 0;
  const runOf = (work: Work): IcebergRun<Work & Outcomes> => {
    const trouble = random.next();
    const retry = random.pick([undefined, undefined, "soon", "last"] as const);
    return {
      id: `run-${runs++}`,
      at: [random.next() * random.pick([1, 3000])],
      plan: { ...work, fails: trouble < 0.12, commits: random.chance(0.2) },
      conf: {
        ...QUICK,
        ...(random.chance(0.3) && { "driver.timeout": "8s" }),
        ...(!retry && { "run.keepForRetry": "0s" }),
      },
      cancel: trouble > 0.88 ? { afterMs: random.scale(2000, 15_000), target: { type: "run" } } : undefined,
      retry,
    };
  };
  const roundOf = (): Round<Work & Outcomes> => ({
    uploads: uploadsOf(),
    runs: workOf(runs).map(runOf),
    faultsAllowed: random.int(0, 4),
    ambush: random.pick([undefined, "lost reply", "death", "stall", "lasting error", "outside writer"] as const),
    expires: random.chance(0.3),
  });
  const faults: Fault[] = [...CALL_FAULTS, "stallAtCommit", "doubleMessage", "recycle"];
  const isAtCommits = random.chance(0.6);
  const rate = (): number => (isAtCommits ? random.scale(0.02, 0.3) : random.scale(0.005, 0.05));
  return {
    seed,
    deployment: { ...deploymentFor(2, { median: 20, p99: 100 }), skewMs: random.pick([0, 500]) },
    faults: {
      rates: Object.fromEntries(faults.filter(() => random.chance(0.35)).map((fault) => [fault, rate()])),
      roles: random.chance(0.8) ? ["driver"] : ["driver", "executor"],
      aim: isAtCommits ? /metadata\.json$|version-hint|_uncommitted$|\.plan$/ : /^s3:|^bookmarks/,
      withinLimits: random.chance(0.7),
      total: 0,
    },
    rounds: [roundOf(), roundOf()],
  };
}
