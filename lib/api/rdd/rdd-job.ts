import { withoutCredentials } from "../../core/credentials.ts";
import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Dependency, JobGraph, RddInfo } from "../../core/protocol/graph.ts";
import type { MapOutput } from "../../core/protocol/tasks.ts";
import type { Job, TaskScope } from "../../core/runtime.ts";
import { decodeValue, encodeValue } from "../../data/codec/values.ts";
import type { Batches } from "../../data/shuffle/batches.ts";
import type { Action } from "./action.ts";
import { inDependencyOrder, type Marks, type NarrowEdge, type Node, type Reader, type ShuffleEdge } from "./node.ts";
import { readCached, readCheckpoint, writeCached } from "./storage.ts";

/** What an action does with each partition, and then with what they gave. */
export interface Reducer<T, P, R> {
  inTask(batches: Batches<T>, task: TaskScope): Promise<P>;
  merge(parts: P[]): R;
  /**
   * Whether `merge` calls the user's functions. If so, the driver may have to replay the program to find the action's
   * view.
   */
  readonly mergeCallsProgram?: boolean;
}

/** Limits a job's size: a query may hold a list of thousands of values, and each of its jobs carries the text. */
const MAX_SQL_SHOWN = 10_000;

interface Vertex extends Marks {
  readonly node: Node;
}

/**
 * A job over a lineage. It keeps the cache and checkpoint marks as they were at submission, to match what the driver
 * was told. Its functions see the program's variables as its action did (see `Views`). A shuffled or cached RDD sees
 * them as the first action to use it did.
 */
export class RddJob<T, P, R> implements Job<R | Promise<R>> {
  readonly id: number;
  readonly graph: JobGraph;
  readonly #vertices = new Map<number, Vertex>();
  /** By shuffle id, the node that reads it. */
  readonly #shuffles = new Map<number, Node>();

  constructor(
    private readonly action: Action,
    readonly last: Node<T>,
    private readonly reducer: Reducer<T, P, R>,
    about: Omit<JobGraph, "rdds" | "finalRddId">,
    private readonly recounts?: Node,
  ) {
    const { runtime } = action.state;
    this.id = runtime.nextJobId;
    const nodes = inDependencyOrder<Node>(last, (node) => edgesOf(node).map((edge) => edge.parent));
    for (const node of nodes) {
      const { marks } = node;
      const isMarkedLate = action.unpersisted.has(marks);
      if (marks.storage && !isMarkedLate) marks.storage = { firstJobId: this.id, ...marks.storage };
      this.#vertices.set(node.id, { node, ...marks, ...(isMarkedLate && { storage: undefined }) });
      for (const edge of edgesOf(node)) if ("shuffleId" in edge) this.#shuffles.set(edge.shuffleId, node);
    }
    this.graph = { ...about, rdds: nodes.map(describe), finalRddId: last.id };
  }

  /** Parents before children. */
  get nodes(): Node[] {
    return [...this.#vertices.values()].map(({ node }) => node);
  }

  /** For a job that has computed all its partitions. */
  markFilled(): void {
    for (const { node, storage } of this.#vertices.values()) {
      if (storage && node.marks.storage) node.marks.storage = { ...node.marks.storage, isFilled: true };
    }
  }

  async runResultTask(task: TaskScope): Promise<Uint8Array> {
    const job = await this.#inView();
    task.isRecount = this.last === this.recounts;
    const batches = await this.#reader(task).read(job.last, task.context.partitionId);
    return encodeValue(await job.reducer.inTask(batches, task));
  }

  async runMapTask(shuffleId: number, task: TaskScope): Promise<MapOutput> {
    const reader = this.#shuffles.get(shuffleId);
    const edges = reader && (await this.#asFirstUsed(reader.id, (action) => action.built.has(reader.id))).edges;
    const edge = edges?.find((each): each is ShuffleEdge => "shuffleId" in each && each.shuffleId === shuffleId);
    if (!edge) throw new Error(`Job ${this.id} has no shuffle ${shuffleId}`);
    task.isRecount = edge.parent.id === this.recounts?.id;
    return edge.write(task.context.partitionId, this.#reader(task));
  }

  merge(results: readonly Uint8Array[]): R | Promise<R> {
    const merge = ({ reducer }: RddJob<T, P, R>): R => reducer.merge(results.map((bytes) => decodeValue<P>(bytes)));
    return this.reducer.mergeCallsProgram ? this.#inView().then(merge) : merge(this);
  }

  /** The same job, with the functions of its action's view. */
  async #inView(): Promise<RddJob<T, P, R>> {
    const { jobs } = await this.action.state.asSeenBy(this.action);
    const twin = jobs.get(this.id) as RddJob<T, P, R> | undefined;
    if (twin?.last.id === this.last.id) return twin;
    // A later change by the body altered the jobs that this action runs, so the execution paused at its view never
    // reaches this one.
    const { name, callSite } = this.action;
    throw new PermanentError(
      `${callSite}: The program changed an RDD or a table, for example by caching it, while this ${name} was ` +
        `reading it. Make the change before you call ${name}, or await ${name} first.`,
    );
  }

  /** An earlier action may have been the first to use the node, even though it has not submitted its job yet. */
  async #asFirstUsed(rddId: number, uses: (action: Action) => boolean): Promise<Node> {
    const first = this.#earlierActions().find(uses);
    for (const action of first ? (await first.state.asSeenBy(first)).actions : []) {
      const node = action.nodeWith(rddId);
      if (node) return node;
    }
    return known((await this.#inView()).#vertices.get(rddId) ?? this.#vertices.get(rddId)).node;
  }

  /** Actions are in the order that they began. It stops early because thousands may share this action's view. */
  #earlierActions(): Action[] {
    const earlier: Action[] = [];
    for (const action of this.action.state.actions) {
      if (action.view >= this.action.view) break;
      earlier.push(action);
    }
    return earlier;
  }

  readonly #isStored = ({ id }: Node): boolean => {
    const { checkpoint, storage } = this.#vertices.get(id) ?? {};
    return checkpoint !== undefined || storage !== undefined;
  };

  #reader(task: TaskScope): Reader {
    const reader: Reader = {
      task,
      isStored: this.#isStored,
      read: async <U>(node: Node<U>, partition: number): Promise<Batches<U>> => {
        const { checkpoint, storage } = this.#vertices.get(node.id) ?? {};
        const stored = checkpoint?.[partition];
        const blockId = { rddId: node.id, partition };
        // Awaited even when there is no cache, so that a long lineage does not fill the stack.
        const cached = await (storage && readCached<U>(blockId, task));
        if (cached) return cached;
        if (!storage) return stored ? readCheckpoint<U>(stored, task) : node.compute(partition, reader);
        // Accumulators count a cached partition's records only when the cache is first filled, whichever job does that.
        const { isRecount } = task;
        task.isRecount = storage.isFilled;
        const batches = stored
          ? readCheckpoint<U>(stored, task)
          : await (await this.#asCached(node, known(storage.firstJobId), task)).compute(partition, reader);
        const kept = await writeCached(blockId, storage.level, batches, task);
        task.isRecount = isRecount;
        return kept;
      },
    };
    return reader;
  }

  /** A lost partition must come back as it was, even if the program has since changed a variable that it used. */
  async #asCached<U>({ id }: Node<U>, firstJobId: number, task: TaskScope): Promise<Node<U>> {
    const first = firstJobId === this.id ? this : ((await task.jobAt(firstJobId)) as RddJob<T, P, R>);
    const { marks } = known(first.#vertices.get(id)).node;
    return (await first.#asFirstUsed(id, (action) => action.persisted.has(marks))) as Node<U>;
  }
}

function edgesOf(node: Node): Node["edges"] {
  return node.marks.checkpoint ? [] : node.edges;
}

function describe(node: Node): RddInfo {
  const { id, name, callSite, numPartitions, marks, preferredLocations, sql, sqlInputs } = node;
  return {
    id,
    name: marks.name ?? name,
    callSite,
    numPartitions,
    dependencies: edgesOf(node).map(toDependency),
    persisted: marks.storage !== undefined,
    ...(sql !== undefined && {
      sql: withoutCredentials(sql.length > MAX_SQL_SHOWN ? `${sql.slice(0, MAX_SQL_SHOWN)}…` : sql),
      sqlInputs,
    }),
    ...(preferredLocations && !marks.checkpoint && { preferredLocations }),
  };
}

function toDependency(edge: NarrowEdge | ShuffleEdge): Dependency {
  const rddId = edge.parent.id;
  if ("shuffleId" in edge) return { type: "shuffle", rddId, shuffleId: edge.shuffleId };
  if (edge.start !== undefined) return { type: "narrow", rddId, start: edge.start };
  return { type: "narrow", rddId, ...(edge.partitions && { parents: edge.partitions }) };
}
