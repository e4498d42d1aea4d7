import { FlintworkError } from "../../core/errors.ts";
import { commitNow, refuseClosed } from "../../data/tables/commit.ts";
import { Action, COMMIT } from "./action.ts";
import type { ProgramState } from "./program-state.ts";

export function commit(state: ProgramState): Promise<void> {
  const [running] = state.actions;
  return Action.start(state, { name: COMMIT, purpose: "plan", readsSoFar: () => [] }, () => {
    if (running) {
      throw new FlintworkError(
        `sc.commit() was called while ${running.name} at ${running.callSite} was running. Await that first.`,
      );
    }
    state.hasCommitted = true;
    return state.runtime.inDriver("commit", commitNow);
  });
}

/** Does an action that writes rows somewhere else than a table, unless their batch has closed. */
export function beforeEffect(action: Action, perform: () => Promise<void>): Promise<void> {
  const { hasCommitted, runtime } = action.state;
  if (!hasCommitted) return perform();
  return runtime.inDriver("check batches", async () => refuseClosed(action.use.reads)).then(perform);
}
