import type { Read } from "../../core/holdings.ts";
import type { MapOutput } from "../../core/protocol/tasks.ts";
import type { Steps, TaskScope } from "../../core/runtime.ts";
import type { Batches } from "../../data/shuffle/batches.ts";
import type { InputColumns } from "../../data/tables/contract.ts";
import type { Partitioner } from "./partitioner.ts";

/** Where a persisted RDD's partitions are kept, in each executor. */
export type StorageLevel = "MEMORY_ONLY" | "MEMORY_AND_DISK" | "DISK_ONLY";

/** What a task computes with. */
export interface Reader {
  readonly task: TaskScope;
  /** A partition: from its checkpoint, from the cache, or computed. */
  read<T>(node: Node<T>, partition: number): Promise<Batches<T>>;
  /** Whether it is checkpointed or cached. All the tasks of a job get the same function. */
  readonly isStored: (node: Node) => boolean;
}

export interface NarrowEdge {
  readonly parent: Node;
  /** The parent's partitions that each partition reads. Absent when partition `i` reads partition `i`. */
  readonly partitions?: readonly (readonly number[])[];
  /** For a union, instead of `partitions`: the index in the union of the parent's first partition. */
  readonly start?: number;
}

export interface ShuffleEdge {
  readonly parent: Node;
  readonly shuffleId: number;
  write(partition: number, reader: Reader): Promise<MapOutput>;
}

export interface NodeSpec<T> {
  readonly numPartitions: number;
  readonly edges: readonly (NarrowEdge | ShuffleEdge)[];
  readonly partitioner?: Partitioner;
  readonly preferredLocations?: readonly (readonly string[])[];
  /** The SQL of a query's stage, for display only. */
  readonly sql?: string;
  readonly sqlInputs?: Readonly<Record<string, number>>;
  /** The scans that its records come from. Unset, those of the RDDs that it was made from. */
  reads?: readonly Read[];
  /** For a node that reads files. */
  readonly source?: {
    /** Only for the driver. */
    columns(steps: Steps): Promise<InputColumns>;
    count?(partition: number, task: TaskScope): Promise<number>;
  };
  compute(partition: number, reader: Reader): Promise<Batches<T>> | Batches<T>;
}

export interface StoredPartition {
  readonly key: string;
  readonly size: number;
}

/** All that can change about an RDD after it is made. */
export interface Marks {
  name?: string;
  storage?: {
    readonly level: StorageLevel;
    /** Every cached partition is computed with the values that the program's variables had for this job. */
    readonly firstJobId?: number;
    /**
     * A job has computed every partition. So a partition that is computed now was lost, and accumulators have already
     * counted it.
     */
    readonly isFilled?: boolean;
  };
  checkpoint?: readonly StoredPartition[];
}

/** A vertex of the lineage, once its partitions are known. One call of the API may make several. */
export interface Node<T = unknown> extends NodeSpec<T> {
  readonly id: number;
  readonly name: string;
  readonly callSite: string;
  marks: Marks;
}

/** Parents before children, each once. It uses no recursion, because a loop can make a lineage very long. */
export function inDependencyOrder<V>(root: V, parentsOf: (vertex: V) => readonly V[]): V[] {
  const ordered = new Set<V>();
  const entered = new Set<V>();
  const stack = [root];
  for (let vertex = stack.pop(); vertex !== undefined; vertex = stack.pop()) {
    if (entered.has(vertex)) {
      ordered.add(vertex);
      continue;
    }
    entered.add(vertex);
    stack.push(vertex);
    for (const parent of parentsOf(vertex).toReversed()) if (!entered.has(parent)) stack.push(parent);
  }
  return [...ordered];
}
