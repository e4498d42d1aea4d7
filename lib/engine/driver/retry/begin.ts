import { withChanges } from "../../../core/conf/parse-conf.ts";
import type { RunRequest, RunSpec } from "../../../core/protocol/runs.ts";
import { confOf, type RunRound, type RunState } from "../run-state.ts";
import type { Inheritance } from "./earlier-run.ts";
import { isDeadEnd } from "./refusals.ts";

/** What a retry's spec takes from the earlier run's. Only the settings that its request names are its own. */
export function inheritedSpec(
  request: RunRequest,
  { spec, carried, origin }: Inheritance,
): Pick<RunSpec, "args" | "conf" | "pools" | "cwd" | "seed" | "origin" | "carried"> {
  return {
    args: spec.args,
    conf: withChanges(spec.conf, request.conf),
    pools: request.pools ?? spec.pools,
    cwd: spec.cwd,
    seed: spec.seed,
    carried,
    origin,
  };
}

export function beginRetry(round: RunRound, inheritance: Inheritance): void {
  const { spec, origin, done, temporaries, keptUntil, hasExpired } = inheritance;
  round.record({
    type: "RetryBegan",
    of: spec.id,
    hasNewCode: origin.isMended,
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
  if (ending?.status === "succeeded" || time === 0 || isDeadEnd(state)) return undefined;
  const hasData =
    ledger.tasks.size > 0 ||
    [...shuffles.values()].some(({ outputs }) => outputs.size > 0) ||
    [...ledger.work.values()].some(({ holds, outcome }) => holds && outcome?.failed === false);
  // The bucket's lifecycle rule uses an object's age, so a retry cannot extend the life of objects that it inherited.
  const until = Math.min(ledger.keptUntil ?? Infinity, now + time);
  return hasData && until > now ? until : undefined;
}
