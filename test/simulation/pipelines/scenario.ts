import type { PlannedRun } from "../scenario.ts";
import { type Deployment, deploymentFor } from "../world/deployment.ts";
import { CALL_FAULTS, type Fault, type FaultPlan, NO_FAULTS } from "../world/faults.ts";
import { Random } from "../world/random.ts";
import type { Plan, Row } from "./plan.ts";
import { type Act, feedStory, rivalStory } from "./stories.ts";

export interface PipelineRun extends Omit<PlannedRun, "args"> {
  readonly plan: Plan;
  /** If it does not succeed, it is retried this much later. */
  readonly retryAfterMs?: number | undefined;
  /** Or when the next round has come to rest, and so after newer runs. */
  readonly isRetriedLate?: boolean;
}

export interface Upload {
  readonly key: string;
  readonly rows: readonly Row[];
}

/** What befalls an upload, which is named by its first key. */
export interface Mishap {
  readonly type: "copy onto itself" | "move" | "grow";
  readonly key: string;
}

type Timed<T> = T & { readonly at: number };

/** What happens between one rest and the next. Times count from its beginning. */
export interface Round {
  readonly uploads: readonly Timed<Upload>[];
  readonly mishaps?: readonly Timed<Mishap>[];
  readonly runs: readonly PipelineRun[];
  /** How many faults may strike. */
  readonly faultsAllowed?: number;
  /** From its `at`th change to a table on, the bucket refuses such changes for a while. */
  readonly lastingError?: { readonly at: number; readonly forMs: number } | undefined;
  /** The first driver to make this request stands still just before it. Faults at random seldom hit these moments. */
  readonly ambush?: { readonly request: string; readonly pauseMs: number } | undefined;
  /** The stack's bookmarks are lost before it, and taken over from their tables after it. */
  readonly losesBookmarks?: boolean;
}

/** It is its own first round. */
export interface PipelineScenario extends Round {
  readonly seed: number;
  readonly deployment: Deployment;
  readonly faults: FaultPlan;
  /** How long a copy takes for each byte. The files are tiny, and stand for large ones. */
  readonly copyMsPerByte: number;
  /** Whether tasks upload in parts, so that a copy has another ETag than its source. */
  readonly multipart?: boolean;
  readonly usesSql?: boolean;
  /** What the table holds at first, by file. */
  readonly before: Readonly<Record<string, readonly Row[]>>;
  readonly later?: readonly Round[];
  /** Runs with no faults, if anything is left to do once all is at rest. It must succeed, and leave the table whole. */
  readonly last?: Plan;
  /** Runs after that, and copies the table by a bookmark. */
  readonly downstream?: Plan;
}

const AMBUSHES = [
  "^delete .*/_SUCCESS",
  "^delete .*/part-",
  "^delete .*/part-",
  "^copy .*/part-",
  "^delete .*/_publishing-",
];
const FEED_AMBUSHES = [...AMBUSHES, "^copy .*/_bookmark", "^delete .*/_bookmark", "^put .*/_bookmark"];

/** An executor that lingers only polls, which costs CPU and shows nothing. */
export const QUICK = { "dynamicAllocation.executorIdleTimeout": "1s", "default.parallelism": "1" };

/** In one seed of four, runs are rivals for one table. In the others, bookmarks feed it. One in seven is in SQL. */
export function pipelineOf(seed: number): PipelineScenario {
  const random = new Random(seed).fork();
  const partitionBy = random.chance(0.6) ? ("day" as const) : undefined;
  const isFeed = seed % 4 !== 1;
  const { acts, ...story } = (isFeed ? feedStory : rivalStory)(random, partitionBy);
  let runs = 0;
  const [first, ...later] = acts.map((act) => roundOf(random, act, isFeed, () => `run-${runs++}`));
  return {
    seed,
    deployment: { ...deploymentFor(2, { median: 20, p99: 100 }), skewMs: random.pick([0, 500]) },
    faults: faultPlan(random),
    copyMsPerByte: random.chance(0.3) ? random.scale(2, 60) : 0,
    multipart: random.chance(0.3),
    usesSql: seed % 7 === 0,
    ...story,
    ...(first as Round),
    later,
  };
}

function roundOf(random: Random, act: Act, isFeed: boolean, nextId: () => string): Round {
  const { plans, uploads = [], mishaps = [], losesBookmarks } = act;
  const span = random.pick([1, 3000, 20_000]);
  // A story of several rounds has to get somewhere between its troubles.
  const share = isFeed ? 0.5 : 1;
  const timed = <T>(event: T, isEarly: boolean): Timed<T> => ({
    ...event,
    at: isEarly ? 0 : random.next() * (span + 4000),
  });
  return {
    uploads: uploads.map((upload, index) => timed(upload, index === 0 || random.chance(0.5))),
    mishaps: mishaps.map((mishap) => timed(mishap, random.chance(0.6))),
    runs: plans.map((plan, index) => runOf(random, nextId(), index && random.next() * span, plan, isFeed)),
    faultsAllowed: isFeed ? random.int(0, 3) : random.int(1, 6),
    lastingError: random.chance(0.3 * share) ? { at: random.int(1, 8), forMs: random.scale(2000, 15_000) } : undefined,
    ambush: random.chance(0.25 * share)
      ? { request: random.pick(isFeed ? FEED_AMBUSHES : AMBUSHES), pauseMs: random.scale(12_000, 60_000) }
      : undefined,
    losesBookmarks,
  };
}

function runOf(random: Random, id: string, at: number, plan: Plan, hasRounds: boolean): PipelineRun {
  const [trouble, isRetried] = [random.next(), random.chance(0.35)];
  const isRetriedLate = isRetried && hasRounds && random.chance(0.4);
  return {
    id,
    at: [at],
    plan: { ...plan, failsAfter: trouble < 0.2 },
    conf: {
      ...QUICK,
      ...(trouble > 0.95 && { "run.timeout": `${random.int(2, 9)}s` }),
      ...(random.chance(0.3) && { "driver.timeout": "8s" }),
      ...(!isRetried && random.chance(0.5) && { "run.keepForRetry": "0s" }),
    },
    cancel:
      trouble > 0.2 && trouble < 0.28 ? { afterMs: random.scale(1000, 9000), target: { type: "run" } } : undefined,
    retryAfterMs: isRetried && !isRetriedLate ? random.scale(100, 20_000) : undefined,
    isRetriedLate,
  };
}

/** The faults are aimed at what drivers do to the user's files and to bookmarks. The other seeds cover the rest. */
function faultPlan(random: Random): FaultPlan {
  if (random.chance(0.1)) return NO_FAULTS;
  const faults: Fault[] = [...CALL_FAULTS, "pause", "stallAtCommit", "doubleMessage", "recycle"];
  return {
    rates: Object.fromEntries(faults.filter(() => random.chance(0.3)).map((fault) => [fault, random.scale(0.01, 0.1)])),
    roles: random.chance(0.8) ? ["driver"] : ["driver", "executor"],
    aim: /^s3:|^bookmarks/,
    withinLimits: random.chance(0.7),
    total: 0,
  };
}
