import { faultPlan } from "../scenario.ts";
import { type Deployment, deploymentFor } from "../world/deployment.ts";
import type { FaultPlan } from "../world/faults.ts";
import { Random } from "../world/random.ts";
import { type Order, type Plan, REGIONS, type Work } from "./model.ts";

export interface SqlRun {
  readonly plan: Plan;
  readonly conf: Readonly<Record<string, string>>;
  readonly cancelAfterMs?: number | undefined;
}

export interface SqlScenario {
  readonly seed: number;
  readonly deployment: Deployment;
  readonly faults: FaultPlan;
  /** Each is retried until it succeeds, and then the next begins. */
  readonly runs: readonly SqlRun[];
  /** It fails before the last summary is made, and is retried only after that. */
  readonly stale?: SqlRun | undefined;
}

export function sqlScenarioOf(seed: number): SqlScenario {
  const random = new Random(seed).fork();
  const median = random.scale(5, 500);
  const deployment = deploymentFor(random.pick([1, 2, 4]), { median, p99: median * random.scale(1, 6) });
  const partitionBy = random.pick(["day", undefined] as const);
  let loaded = 0;
  const order = (): Order => {
    const [day, shop] = [random.pick(["mon", "tue", "wed"]), random.int(0, REGIONS.length - 1)];
    return { id: loaded++, day, shop, amount: random.int(1, 99) };
  };
  const load = (): Work => {
    const file = `s3://data/inbox/${loaded}.${random.pick(["csv", "jsonl"])}`;
    return { type: "load", file, orders: Array.from({ length: random.int(1, 30) }, order) };
  };
  const raise = (): Work => ({ type: "raise", by: random.int(1, 9) });
  const summarise = (): Work => ({ type: "summarise", atLeast: random.int(0, 50) });
  const runOf = (work: Work): SqlRun => ({
    plan: { ...work, partitionBy, fails: random.pick([undefined, undefined, undefined, "before", "after"] as const) },
    conf: {
      "sql.shuffle.partitions": String(random.int(1, 4)),
      ...(random.chance(0.5) && { "sql.autoBroadcastJoinThreshold": "0" }),
      ...(random.chance(0.5) && { "files.maxPartitionBytes": "1k" }),
      ...(random.chance(0.3) && { "sql.adaptive.enabled": "false" }),
      ...(random.chance(0.3) && { speculation: "true", "speculation.quantile": "0.5" }),
    },
    cancelAfterMs: random.chance(0.3) ? random.scale(500, 8000) : undefined,
  });
  const middle = Array.from({ length: random.int(1, 2) }, () => random.pick([load, raise])());
  const runs = [load(), ...middle, summarise(), { type: "read" } as const].map(runOf);
  const stale = random.chance(0.3) ? { plan: { ...summarise(), fails: "before" as const }, conf: {} } : undefined;
  const faults = faultPlan(random, runs, 1);
  return { seed, deployment: { ...deployment, skewMs: random.pick([0, 20]) }, faults, runs, stale };
}
