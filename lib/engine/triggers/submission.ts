import { closest } from "fastest-levenshtein";
import { asciiJson } from "../../core/ascii-json.ts";
import { UsageError } from "../../core/errors.ts";
import { FORMAT_VERSION } from "../../core/protocol/messages.ts";
import type { EarlierWork } from "../../core/protocol/runs.ts";

/**
 * What anyone may send to the submit queue. It names a deployed program, never code.
 * The driver function adds that program's bundle, settings and pools, and only then does the run exist.
 */
export interface Submission {
  readonly program: string;
  /** A second submission with this id starts nothing. Unset, it is made from the message's id. */
  readonly id?: string;
  readonly args?: Readonly<Record<string, string>>;
  /** Settings that override the deployed ones. */
  readonly conf?: Readonly<Record<string, string>>;
  /** A run of the same program to retry. `id` must then be that run's retry id. */
  readonly retries?: string;
  readonly earlierWork?: EarlierWork | undefined;
}

/** What a rule sends: this, and the `event` that it matched. */
export interface Trigger extends Omit<Submission, "id" | "retries" | "earlierWork"> {
  readonly keys?: KeyFilter;
}

/** An S3 event starts a run only if its key has this prefix and this suffix. The suffix is case-insensitive. */
export interface KeyFilter {
  readonly prefix: string;
  readonly suffix: string;
}

/** The body of a message for the submit queue. */
export function encodeSubmission(submission: Submission | Trigger): string {
  return asciiJson({ v: FORMAT_VERSION, ...submission });
}

/** The stack output that lists the deployed programs. It is JSON, as an output cannot be empty. */
export const PROGRAMS_OUTPUT = "FlintworkPrograms";

export function deployedNames(stackOutput: string): string[] {
  return JSON.parse(stackOutput);
}

export function checkDeployed(program: string, names: readonly string[]): void {
  if (names.includes(program)) return;
  const hint = names.length > 0 ? `Did you mean "${closest(program.slice(0, 64), names)}"?` : "The stack has none.";
  throw new UsageError(`No program named ${JSON.stringify(program.slice(0, 200))} is deployed. ${hint}`);
}

/** Pools are read from the user's disk at synthesis, so a submission has no file to name. */
export function checkOverrides(conf: Readonly<Record<string, string>>): void {
  if ("scheduler.allocation.file" in conf) {
    throw new UsageError(
      "A submission cannot change a deployed program's pools. Set scheduler.allocation.file in addProgram's conf.",
    );
  }
}
