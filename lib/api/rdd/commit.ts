import { FlintworkError } from "../../core/errors.ts";
import { afterCommit, commitNow, refuseClosed, refuseUncommitted } from "../../data/tables/commit.ts";
import { transactionOf } from "../../data/tables/iceberg/transaction.ts";
import { Action, COMMIT } from "./action.ts";
import type { ProgramState } from "./program-state.ts";

export function commit(state: ProgramState): Promise<void> {
  const [running] = state.actions;
  return Action.start(state, { name: COMMIT, purpose: "plan", subject: state, readsSoFar: () => [] }, () => {
    if (running) {
      throw new FlintworkError(
        `sc.commit() was called while ${running.name} at ${running.callSite} was running. Await that action first.`,
      );
    }
    state.hasCommitted = true;
    const { runtime } = state;
    return afterCommit(runtime.holdings, runtime.inDriver("commit", commitNow)).then((after) => {
      if (!after) return runtime.markCommit();
      // This promise never settles: a new execution of the body takes over.
      return new Promise<void>(() => runtime.runAgain());
    });
  });
}

/**
 * Runs an action that sends rows outside a table, such as `foreach`. It is refused if their batch has closed or they
 * are uncommitted.
 */
export function beforeEffect(action: Action, perform: () => Promise<void>): Promise<void> {
  const { hasCommitted, runtime } = action.state;
  const transaction = transactionOf(runtime.holdings);
  transaction.hasActed = true;
  if (!hasCommitted && transaction.written === undefined) return perform();
  const check = async (): Promise<void> => {
    refuseClosed(action.use.reads);
    refuseUncommitted(action.use.reads);
  };
  return runtime.inDriver("check batches", check).then(perform);
}
