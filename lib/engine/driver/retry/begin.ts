import { withChanges } from "../../../core/conf/parse-conf.ts";
import { originOf } from "../../../core/protocol/retries.ts";
import type { RunRequest, RunSpec } from "../../../core/protocol/runs.ts";
import { confOf, type RunRound, type RunState } from "../run-state.ts";
import type { Inheritance } from "./earlier-run.ts";

/** What a retry's spec takes from the earlier run's. Only the settings that its request names are its own. */
export function inheritedSpec(
  request: RunRequest,
  { spec, carried }: Inheritance,
): Pick<RunSpec, "args" | "conf" | "pools" | "cwd" | "seed" | "origin" | "carried"> {
  const origin = originOf(spec);
  return {
    args: spec.args,
    conf: withChanges(spec.conf, request.conf),
    pools: request.pools ?? spec.pools,
    cwd: spec.cwd,
    seed: spec.seed,
    carried,
    origin: { ...origin, retries: origin.retries + 1, isMended: origin.isMended || request.bundle !== spec.bundle },
  };
}

export function beginRetry(round: RunRound, { spec, done, temporaries, keptUntil, hasExpired }: Inheritance): void {
  const hasNewCode = round.state.spec?.origin?.isMended ?? false;
  round.record({
    type: "RetryBegan",
    of: spec.id,
    hasNewCode,
    hasExpired,
    done,
    temporaries,
    keptUntil: hasExpired ? undefined : keptUntil,
  });
  if (keptUntil !== undefined) round.send({ type: "TakeLeftovers", runId: spec.id, keptUntil });
}

/** Until when a run that ends now keeps its scratch data. Absent if it succeeded, or has none that a retry could use. */
export function keepUntil(state: RunState, now: number): number | undefined {
  const { ledger, shuffles, ending } = state;
  const time = confOf(state)["run.keepForRetry"];
  if (ending?.status === "succeeded" || time === 0) return undefined;
  const hasData =
    ledger.tasks.size > 0 ||
    [...shuffles.values()].some(({ outputs }) => outputs.size > 0) ||
    [...ledger.work.values()].some(({ holds, outcome }) => holds && outcome?.failed === false);
  // The bucket's lifecycle rule goes by the age of an object, so a retry cannot give inherited ones more time.
  const until = Math.min(ledger.keptUntil ?? Infinity, now + time);
  return hasData && until > now ? until : undefined;
}
