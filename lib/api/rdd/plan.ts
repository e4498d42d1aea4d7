import { FlintworkError } from "../../core/errors.ts";
import { flagged, mergeReads, type Read } from "../../core/holdings.ts";
import type { Action } from "./action.ts";
import { placeAt } from "./call-site.ts";
import { inDependencyOrder, type Marks, type Node, type NodeSpec } from "./node.ts";
import { MAX_PARTITIONS } from "./partitioner.ts";
import type { ProgramState } from "./program-state.ts";

/** Makes the nodes of one call of the API. */
export interface Builder {
  /** The action that first needed them. It runs the jobs that planning takes, such as sampling for a sort. */
  readonly action: Action;
  readonly name: string;
  readonly callSite: string;
  node<T>(spec: NodeSpec<T>): Node<T>;
  nextShuffleId(): number;
}

/** Returns a node that it has made itself. */
export type Build<T> = (builder: Builder, parents: readonly Node[]) => Node<T> | Promise<Node<T>>;

/** The methods that are known to leave no record out. */
const KEEP_EVERY_RECORD = new Set(
  "map mapValues keyBy keys values union coalesce repartition partitionBy sortBy sortByKey zipWithIndex table".split(
    " ",
  ),
);

/**
 * An RDD whose partitions are not known yet. Finding them may need a file listing, which is put off until the first
 * action.
 */
export class Plan<T = unknown> {
  readonly marks: Marks = {};
  private readonly callSite: string;
  private built: Node<T> | Promise<Node<T>> | undefined;

  constructor(
    readonly state: ProgramState,
    private readonly name: string,
    private readonly parents: readonly Plan[],
    private readonly build: Build<T>,
    /** What it reads besides its parents, as far as that has been listed. */
    private readonly otherReads: () => readonly Read[] = () => [],
  ) {
    state.requireBody(name);
    this.callSite = state.runtime.callSite();
  }

  get nodeIfBuilt(): Node<T> | undefined {
    return this.built instanceof Promise ? undefined : this.built;
  }

  /** For an action that failed before its lineage was known. */
  get readsSoFar(): readonly Read[] {
    const plans = inDependencyOrder<Plan>(this, (each) => (each.nodeIfBuilt ? [] : each.parents));
    return mergeReads(plans.map((each) => each.nodeIfBuilt?.reads ?? each.otherReads()));
  }

  /** Synchronous unless it has to wait, so that jobs are numbered in the order of the program's calls. */
  resolve(action: Action): Node<T> | Promise<Node<T>> {
    for (const plan of inDependencyOrder<Plan>(this, (each) => (each.marks.checkpoint ? [] : each.parents))) {
      if (plan.marks.storage) action.persisted.set(plan.marks, plan);
      else action.unpersisted.add(plan.marks);
      plan.built ??= plan.start(action);
    }
    return this.built as Node<T> | Promise<Node<T>>;
  }

  private start(action: Action): Node<T> | Promise<Node<T>> {
    const parents = this.parents.map((parent) => parent.built as Node | Promise<Node>);
    const build = (nodes: readonly Node[]): Node<T> | Promise<Node<T>> =>
      this.build(builderFor(action, this.name, this.callSite), nodes);
    const made = parents.some((parent) => parent instanceof Promise)
      ? Promise.all(parents).then(build)
      : build(parents as Node[]);
    if (!(made instanceof Promise)) return this.adopt(made);
    const adopted = made.then((node) => this.adopt(node));
    adopted.catch((error) => {
      placeAt(error, this.callSite);
      // The program may catch the failure and try again.
      this.built = undefined;
    });
    return adopted;
  }

  private adopt(node: Node<T>): Node<T> {
    node.marks = this.marks;
    const given = this.parents.map((parent) => parent.nodeIfBuilt?.reads ?? []);
    node.reads ??= mergeReads(
      KEEP_EVERY_RECORD.has(this.name) ? given : given.map((reads) => flagged(reads, { isFiltered: true })),
    );
    this.built = node;
    return node;
  }
}

export function builderFor(action: Action, name: string, callSite: string): Builder {
  const { views } = action.state;
  return {
    action,
    name,
    callSite,
    nextShuffleId: () => views.nextId("shuffle"),
    node(spec) {
      checkWidth(name, spec.numPartitions);
      const node = { ...spec, id: views.nextId("rdd"), name, callSite, marks: {} };
      action.built.set(node.id, node);
      return node;
    },
  };
}

export function checkWidth(name: string, numPartitions: number): void {
  if (numPartitions <= MAX_PARTITIONS) return;
  throw new FlintworkError(
    `${name} would make ${numPartitions} partitions, and the limit is ${MAX_PARTITIONS}. Use fewer partitions.`,
  );
}
