/** An RDD as the driver sees it: its shape, without its functions. */
export interface RddInfo {
  readonly id: number;
  /** The method that made it, as in `reduceByKey`. */
  readonly name: string;
  /** The user's `file:line`. */
  readonly callSite: string;
  readonly numPartitions: number;
  /** Empty for a source, and for an RDD that has been checkpointed. */
  readonly dependencies: readonly Dependency[];
  readonly persisted: boolean;
  /** What its tasks run, for a stage of a query. */
  readonly sql?: string;
  /** The tables of that SQL that earlier stages wrote, each with its shuffle's id. */
  readonly sqlInputs?: Readonly<Record<string, number>>;
  /** Location strings by partition, for an RDD with preferences of its own. */
  readonly preferredLocations?: readonly (readonly string[])[];
}

export type Dependency = NarrowDependency | ShuffleDependency;

export interface NarrowDependency {
  readonly type: "narrow";
  readonly rddId: number;
  /** The parent's partitions that each partition reads. Absent when partition `i` reads partition `i`. */
  readonly parents?: readonly (readonly number[])[];
  /** For a union, instead of `parents`: the index in this RDD of the parent's first partition. */
  readonly start?: number;
}

export interface ShuffleDependency {
  readonly type: "shuffle";
  readonly rddId: number;
  readonly shuffleId: number;
}

export interface JobProperties {
  readonly pool?: string;
  readonly group?: string;
  readonly tags?: readonly string[];
}

/** One action: which partitions of which RDD it needs, and that RDD's whole lineage. */
export interface JobGraph {
  /** The action, as in `collect`. */
  readonly name: string;
  readonly callSite: string;
  readonly rdds: readonly RddInfo[];
  readonly finalRddId: number;
  readonly partitions: readonly number[];
  readonly properties: JobProperties;
  /**
   * As Spark's `submitMapStage`: the job only writes the shuffles that the final RDD reads, and has no partitions.
   * Its one result is their `ShuffleSizes`, by shuffle id, which the driver knows without a task.
   */
  readonly measures?: boolean;
}

/** The bytes of a shuffle. */
export interface ShuffleSizes {
  readonly byBucket: readonly number[];
  readonly byTask: readonly number[];
}

export type CancelTarget =
  | { readonly type: "run" }
  | { readonly type: "job"; readonly jobId: number }
  | { readonly type: "stage"; readonly stageId: number }
  | { readonly type: "group"; readonly group: string; readonly futureJobs?: boolean }
  | { readonly type: "tag"; readonly tag: string }
  /** The attempt is killed and its task tried again. */
  | { readonly type: "task"; readonly taskId: number };
