import { createHash } from "node:crypto";
import type { Origin, RunSpec } from "./runs.ts";

/**
 * A task's files are named by its id, and retries share folders with earlier runs. So each retry's task ids start at a
 * new multiple of this.
 */
const TASK_IDS_PER_RUN = 1e10;
const MAX_STEM_LENGTH = 110;

export function originOf({ origin, id, submittedAt }: RunSpec): Origin {
  return origin ?? { id, submittedAt, retries: 0, isMended: false };
}

/** A run has only one retry id, so two requests made at once start the same run. */
export function retryIdOf(spec: RunSpec): string {
  const { id, retries } = originOf(spec);
  return nthRetryId(id, retries + 1);
}

/** The same from a run's id alone. It is wrong for a first run that was named as if it were a retry. */
export function nextRetryId(runId: string): string {
  const stem = stemOf(runId);
  return nthRetryId(stem, Number(runId.slice(`${stem}.retry`.length)) + 1);
}

function nthRetryId(id: string, number: number): string {
  const digest = createHash("sha256").update(id).digest("hex").slice(0, 8);
  const stem = id.length > MAX_STEM_LENGTH ? `${id.slice(0, MAX_STEM_LENGTH - 9)}-${digest}` : id;
  return `${stem}.retry${number}`;
}

/** What a run's id has in common with those of its retries, unless it is too long to be kept whole. */
export function stemOf(runId: string): string {
  return runId.replace(/\.retry\d+$/, "");
}

export function firstTaskId(spec: RunSpec): number {
  return originOf(spec).retries * TASK_IDS_PER_RUN;
}
