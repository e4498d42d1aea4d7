import { FlintworkError, JobFailedError } from "../../core/errors.ts";
import type { Purpose, Read, Use } from "../../core/holdings.ts";
import { known } from "../../core/known.ts";
import type { JobProperties } from "../../core/protocol/graph.ts";
import type { ActionSteps } from "../../core/runtime.ts";
import { stepsWith } from "../../core/steps-with.ts";
import { ActionResult } from "./action-result.ts";
import { placeAt } from "./call-site.ts";
import type { Marks, Node } from "./node.ts";
import { JoinKeys } from "./operators/join-keys.ts";
import type { Plan } from "./plan.ts";
import type { ProgramState } from "./program-state.ts";
import { RddJob, type Reducer } from "./rdd-job.ts";

export const COMMIT = "sc.commit";

export interface JobOptions {
  /** The partitions to compute. All of them by default. */
  readonly partitions?: readonly number[];
  /** What the job is listed as, if not the action. */
  readonly origin?: { readonly name: string; readonly callSite: string };
  /** A node that another job of this action also computes. Accumulators count its records only in that job. */
  readonly recounts?: Node | undefined;
  /** See `JobGraph`. The node is not computed. */
  readonly measures?: boolean;
}

/** What an action is for, which decides whether it delivers a bookmark's batch. */
export interface Intent {
  readonly name: string;
  readonly purpose: Purpose["type"];
  /** The RDD or the table that it is called on. */
  readonly subject: object;
  /** The scans found so far, for when the action fails before its whole lineage is known. */
  readsSoFar(): readonly Read[];
}

/** One call such as `collect()`. Its jobs, which may be several, all get the properties and the view that it began with. */
export class Action {
  readonly properties: JobProperties;
  readonly callSite: string;
  readonly view: number;
  /** Actions are numbered in the order of their calls. */
  readonly order: number;
  /** The nodes that it has been the first to need, by id. */
  readonly built = new Map<number, Node>();
  /** The RDDs of its lineage that were persisted when the action began. */
  readonly persisted = new Map<Marks, Plan>();
  readonly unpersisted = new Set<Marks>();
  readonly activeJobs = new Set<number>();
  /** Why its later jobs are refused. The driver can cancel only the jobs that it has been given. */
  cancelled: string | undefined;
  readonly use: Use;

  private constructor(
    readonly state: ProgramState,
    readonly name: string,
    purpose: Purpose["type"],
  ) {
    this.use = { purpose: { type: purpose }, reads: [] };
    this.properties = state.properties;
    this.view = known(state.views.current);
    this.order = state.nextId.action++;
    this.callSite = state.runtime.callSite();
  }

  static start<R>(state: ProgramState, intent: Intent, perform: (action: Action) => Promise<R>): Promise<R> {
    const { name, purpose } = intent;
    state.requireBody(name);
    // No action starts during a commit, and no commit during an action, so checking the first is enough.
    if (state.actions.values().next().value?.name === COMMIT) {
      throw new FlintworkError(`${name} was called while sc.commit() was running. Await sc.commit() first.`);
    }
    const { views } = state;
    const isNested = views.current !== undefined;
    const [action, work] = views.asAction(() => {
      const begun = new Action(state, name, purpose);
      state.actions.add(begun);
      // The action's work may depend on every result that the program has seen so far, so a retry's keys must too.
      state.runtime.mention({});
      return [begun, (async () => perform(begun))()] as const;
    });
    const result = ActionResult.of(work, (resume) => (isNested ? resume() : views.wake(resume)));
    const end = (hasFailed: boolean): void => {
      state.actions.delete(action);
      const ended = { ...action.use, subject: intent.subject, hasFailed };
      const { uses } = state.runtime.holdings;
      if (ended.reads.length > 0) uses.push(ended);
      // Another of its inputs may still be taking a batch.
      else if (hasFailed)
        uses.push({
          ...ended,
          get reads() {
            return intent.readsSoFar();
          },
        });
    };
    work.then(
      () => end(false),
      (error) => {
        end(true);
        placeAt(error, action.callSite);
        if (action.cancelled) return;
        state.failures.push({ result, error });
        if (state.hasReturnedClean) state.runtime.failedLate(error);
      },
    );
    return result;
  }

  get steps(): ActionSteps {
    return stepsWith(this.state.runtime, { use: this.use });
  }

  /** Returns the count of rows, and notes whether it was zero. */
  async counted(counting: Promise<number>): Promise<number> {
    const count = await counting;
    this.use.isEmpty = count === 0;
    return count;
  }

  /** Like awaiting the plan's node, but with no wait if it is known. */
  withNode<T, R>(plan: Plan<T>, use: (node: Node<T>) => Promise<R>): Promise<R> {
    const node = plan.resolve(this);
    return node instanceof Promise ? node.then(use) : use(node);
  }

  /** Finds a node that this action built, or was to cache. */
  nodeWith(id: number): Node | undefined {
    return this.built.get(id) ?? [...this.persisted.values()].find((plan) => plan.nodeIfBuilt?.id === id)?.nodeIfBuilt;
  }

  async runJob<T, P, R>(node: Node<T>, reducer: Reducer<T, P, R>, options: JobOptions = {}): Promise<R> {
    if (this.cancelled) throw new JobFailedError(`${this.name} was cancelled ${this.cancelled}`);
    const { name, callSite } = options.origin ?? this;
    const partitions = options.partitions ?? Array.from({ length: node.numPartitions }, (_, index) => index);
    const about = {
      name,
      callSite,
      partitions,
      properties: this.properties,
      ...(options.measures && { measures: true }),
    };
    const job = new RddJob(this, node, reducer, about, options.recounts);
    this.activeJobs.add(job.id);
    this.state.jobs.set(job.id, job);
    try {
      const result = await this.state.runtime.runJob(job);
      for (const each of job.nodes) JoinKeys.check(each, this.state.runtime);
      if (!options.partitions) job.markFilled();
      return result;
    } finally {
      this.activeJobs.delete(job.id);
      this.state.jobs.delete(job.id);
    }
  }
}
