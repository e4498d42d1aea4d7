/**
 * After a conflict the body runs again from its last commit. Code cannot be rewound, so a new replay is given the
 * outcomes up to that commit, and skips those that came after it: the *dead end*. It continues from the ids that the
 * old replay had reached, so the driver sees only a program that asks for more work.
 */
import type { Outcome } from "../../core/protocol/runs.ts";
import type { AccumulatorValues } from "../../core/protocol/tasks.ts";
import type { Standing } from "../../data/tables/commit.ts";
import type { Ids } from "./action-views.ts";
import type { KeptOnces } from "./kept-onces.ts";
import type { JobOrigin, StepBody } from "./replay.ts";

/** Where a replay stood when `sc.commit()` last returned. */
export interface LastCommit {
  readonly position: number;
  readonly outcome: Outcome;
  /** As the body saw them. */
  readonly totals: AccumulatorValues;
  /** The `sc.once` calls that were under way, by step id, and the outcomes that they have had since. */
  readonly awaited: ReadonlySet<number>;
  readonly late: Outcome[];
}

/** What a replay had come to when it met a conflict. */
export interface DeadEnd {
  /** Absent if the body had not committed. */
  readonly after: LastCommit | undefined;
  readonly position: number;
  readonly fingerprint: string;
  readonly now: number;
  readonly totals: AccumulatorValues;
  readonly ids: Ids;
  readonly submitted: readonly JobOrigin[];
  readonly onces: KeptOnces;
  /** The `sc.once` calls that are still under way. */
  readonly steps: ReadonlyMap<number, StepBody>;
  readonly standing: Standing;
}

export function less(totals: AccumulatorValues, others: AccumulatorValues = new Map()): AccumulatorValues {
  return new Map([...totals].map(([id, total]) => [id, total - (others.get(id) ?? 0)]));
}
