import { QUICK } from "../pipelines/scenario.ts";
import type { PlannedRun } from "../scenario.ts";
import { type Deployment, deploymentFor } from "../world/deployment.ts";
import { CALL_FAULTS, type Fault, type FaultPlan } from "../world/faults.ts";
import { Random } from "../world/random.ts";
import { INBOX, type Plan, type Work } from "./plan.ts";

export interface IcebergRun extends Omit<PlannedRun, "args"> {
  readonly plan: Plan;
  /** If it does not succeed: at the next rest, or only after the last run. */
  readonly retry: "soon" | "last" | undefined;
}

/** What befalls the first commit to the second table in a round. Faults at random seldom hit that moment. */
export type Ambush = "death" | "lost reply" | "stall" | "lasting error" | "outside writer";

export interface Round {
  readonly uploads: readonly { readonly key: string; readonly id: number; readonly at: number }[];
  readonly runs: readonly IcebergRun[];
  readonly faultsAllowed: number;
  readonly ambush: Ambush | undefined;
  /** Afterwards another engine expires all but each table's last snapshot. */
  readonly expires: boolean;
}

export interface IcebergScenario {
  readonly seed: number;
  readonly deployment: Deployment;
  readonly faults: FaultPlan;
  readonly ingest: Work & { type: "ingest" };
  readonly rounds: readonly Round[];
}

export function icebergScenarioOf(seed: number): IcebergScenario {
  const random = new Random(seed).fork();
  const ingest = {
    type: "ingest",
    derives: random.chance(0.5),
    bookmarks: random.pick([["x"], ["x"], ["x", "y"]]),
  } as const;
  let [uploads, runs] = [0, 0];
  const runOf = (work: Work): IcebergRun => {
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
  const roundOf = (): Round => ({
    uploads: Array.from({ length: random.int(1, 2) }, (_, index) => ({
      key: `${INBOX}/${random.pick(ingest.bookmarks)}/${++uploads}.jsonl`,
      id: uploads,
      at: index * random.next() * 6000,
    })),
    runs: random
      .pick<Work[]>([
        [ingest],
        [ingest],
        [ingest, ingest],
        [ingest, { type: "append", id: -1 - runs }],
        [{ type: "count" }, { type: "count" }],
      ])
      .map(runOf),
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
    ingest,
    rounds: [roundOf(), roundOf()],
  };
}
