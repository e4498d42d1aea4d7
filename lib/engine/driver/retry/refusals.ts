// When a retry may not begin, or may not publish. A run has only one retry id, so a client checks these rules first
// instead of using up that id.
import type { ErrorInfo } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { CarriedWork } from "../../../core/protocol/carried-work.ts";
import type { RunRequest, RunSpec } from "../../../core/protocol/runs.ts";
import type { AskedWork, Commit, Replaced } from "../../../core/protocol/work.ts";
import type { RunState } from "../run-state.ts";

/** A run that did not succeed, with what it did under an older engine. */
export interface Failed {
  readonly state: RunState;
  readonly carried: CarriedWork | undefined;
}

export type Asked = Pick<RunRequest, "bundle" | "earlierWork">;

/** A retry that was stopped for what it would have done would be stopped again. */
export function isDeadEnd({ spec, ending }: RunState): boolean {
  if (!ending || ending.status === "succeeded") return false;
  return ending.error.name === "RetryError" && !spec?.origin?.declined;
}

/** Whether the retry's code differs from the code that did the work it could reuse. */
export function hasOtherCode({ state, carried }: Failed, { bundle }: Asked, now: number): boolean {
  const { spec, ledger, shuffles } = state;
  if (bundle === spec?.bundle && !spec.origin?.declined?.hasOtherCode) return false;
  const hasTasks = ledger.tasks.size > 0 || [...shuffles.values()].some(({ outputs }) => outputs.size > 0);
  return (
    (hasTasks && now < (ledger.keptUntil ?? 0)) ||
    [...ledger.work.values()].some(({ runsCode, outcome }) => runsCode && outcome?.failed === false) ||
    (carried !== undefined &&
      (carried.saves.length > 0 || carried.onces.some(({ result }) => result && "value" in result)))
  );
}

/** Why the retry is not to begin as it was asked for. */
export function refuseChoice(failed: Failed, asked: Asked, now: number): string | undefined {
  const { id } = known(failed.state.spec);
  if (asked.earlierWork === undefined && hasOtherCode(failed, asked, now)) {
    return (
      `The code has changed since run ${id}, and the old code finished some work. Add --keep-work to reuse ` +
      "that work, or --redo to do everything again with the new code."
    );
  }
  const lasting = asked.earlierWork === "redo" && commitsOf(failed).find(({ isRepeatable }) => !isRepeatable);
  if (!lasting) return undefined;
  return (
    `Run ${id} has saved to ${lasting.destination}, and --redo could repeat those rows. Use --keep-work, or start a ` +
    "new run. If the rows came from a bookmark's unfinished batch, a new run replaces them."
  );
}

export function commitsOf({ state, carried }: Failed): Commit[] {
  return [
    ...[...state.ledger.work.values()].flatMap(({ commits }) => commits ?? []),
    ...(carried?.saves ?? []).map(({ folder, isRepeatable }) => ({ destination: folder, isRepeatable })),
  ];
}

/** Why a retry's save may not pass its point of no return. Its request is in the ledger by now. */
export function refuseCommit(state: RunState, asked: AskedWork, replaced: Replaced | undefined): ErrorInfo | undefined {
  const { spec, ledger } = state;
  if (!asked.commits || !spec?.origin || ledger.work.get(asked.key)?.outcome?.failed === false) return undefined;
  const { destination } = asked.commits;
  if (replaced && isOfNewerRun(state, spec, asked, replaced)) {
    const message =
      `${replaced.key} was written after run ${spec.origin.id} began, so this retry would put older rows in place of ` +
      `a newer run's. ${destination} is unchanged. Start a new run.`;
    return { name: "RetryError", message };
  }
  if (!mayRepeat(state, asked, asked.commits)) return undefined;
  const message =
    `Run ${spec.retries} already saved to ${destination}, and this retry cannot tell whether this is the same save. ` +
    "Either the code has changed, or work that failed before has now succeeded. Saving there again could repeat rows, " +
    "so nothing was saved. Start a new run for whatever is still missing.";
  return { name: "RetryError", message };
}

/** An earlier run's save that this run has not matched may be the same save that it is about to commit. */
function mayRepeat({ ledger }: RunState, { folder }: AskedWork, commit: Commit): boolean {
  // A save that an earlier run began is recognised, and so is not one of those.
  if (folder !== undefined && ledger.inheritedFolders.includes(folder)) return false;
  const unmet = [...ledger.unmetCommits].flatMap((key) => ledger.work.get(key)?.commits ?? []);
  const same = unmet.filter(({ destination }) => destination === commit.destination);
  return same.length > 0 && [commit, ...same].some(({ isRepeatable }) => !isRepeatable);
}

/** A file counts as the run's own if the run has another save there, and was active when the file was written. */
function isOfNewerRun({ ledger }: RunState, spec: RunSpec, { key }: AskedWork, file: Replaced): boolean {
  const { submittedAt, spans = [], savedTo = [] } = known(spec.origin);
  const { modifiedAt } = file;
  if (modifiedAt <= submittedAt) return false;
  const others = [...ledger.work].flatMap(([each, { commits }]) => (each !== key && commits?.destination) || []);
  if (![...savedTo, ...others].some((folder) => file.key.startsWith(folder))) return true;
  // S3 drops the milliseconds.
  const latest = modifiedAt % 1000 === 0 ? modifiedAt + 999 : modifiedAt;
  return latest < spec.submittedAt && !spans.some(([from, to]) => from <= latest && modifiedAt <= to);
}
