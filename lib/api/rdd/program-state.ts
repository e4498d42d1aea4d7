import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { JobProperties } from "../../core/protocol/graph.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Action } from "./action.ts";
import type { FailedAction } from "./action-result.ts";
import type { Views } from "./views.ts";

const states = new WeakMap<Views, ProgramState>();

/** All that one execution of a program's body keeps. Ids are handed out in order, so every replay gets the same. */
export class ProgramState {
  readonly nextId: Views["programIds"];
  /** Actions that have begun and not ended. */
  readonly actions = new Set<Action>();
  /** Jobs that have been submitted and have not ended, by id. */
  readonly jobs = new Map<number, object>();
  readonly failures: FailedAction[] = [];
  /** The body has returned without meeting a failure, so a later one must fail the run. */
  hasReturnedClean = false;
  hasCommitted = false;
  /** The body never reads a time earlier than this. */
  readonly beganAt = Date.now();
  properties: JobProperties = {};

  constructor(
    readonly runtime: Runtime,
    readonly views: Views,
  ) {
    this.nextId = views.programIds;
    states.set(views, this);
  }

  /** The state of an execution whose body is paused where it was when the action began. It may be this execution. */
  async asSeenBy(action: Action): Promise<ProgramState> {
    return known(states.get(await this.views.at(action.view)));
  }

  /** Whether the code now running is repeated by every replay. */
  get isInBody(): boolean {
    return this.runtime.isInBody;
  }

  /** Every call by which the program makes an RDD or asks for work comes here first. */
  requireBody(what: string): void {
    if (this.isInBody) {
      // An action makes RDDs too, such as the input of a save's second job.
      if (this.views.current === undefined) this.runtime.mention({ byProgram: true });
      return;
    }
    const place = this.runtime.currentTask() ? "a task" : "sc.once, or a function that merges results in the driver";
    throw new PermanentError(`${what} can be used in the program's body, but not inside ${place}`);
  }
}
