import type { Conf } from "../../../core/conf/settings.ts";
import { known } from "../../../core/known.ts";
import type { ShuffleSizes } from "../../../core/protocol/graph.ts";
import { quoteName } from "../../../data/sql/sql-text.ts";
import { asWhole, type Fragment, type HashKey, isWhole, selectFrom, sum } from "./fragment.ts";
import { bucketOf, hashKeys, isHashedWithin } from "./hash-keys.ts";
import type { LogicalPlan, Named, Typed } from "./relation.ts";
import { type Layout, sharesOf } from "./shares.ts";
import type { Exchange, Input, NextStages, QueryStage, ScanSize, Submitted } from "./stage.ts";

const MIB = 2 ** 20;
const MAX_DEFAULT_BUCKETS = 200;

export interface Cut {
  readonly description: string;
  /** An expression that gives each row's bucket. Without it, each task's rows stay together. */
  readonly bucket?: string;
  /** Nothing that follows depends on its size, so it need not be waited for. */
  readonly isFinal?: boolean;
  /** Fragments whose sizes could still change whether this stage is wanted. */
  readonly after?: readonly Fragment[];
}

/**
 * Ends fragments as stages, and gives fragments that read those stages. A query is planned from the top each time,
 * and a stage that comes out as it did before is that stage, with its measured size.
 */
export class Exchanges implements Layout {
  readonly parallelism: number;
  readonly taskBytes: number;
  /** Every hashed or ranged exchange of a query has this many, so that any two line up. */
  readonly buckets: number;
  /** The most that may be copied to every task, and the most that is not worth spreading. */
  readonly copyBytes: number;
  readonly smallBytes: number;

  readonly #byContent = new Map<string, Submitted>();
  readonly #stages = new Map<number, Submitted>();
  readonly #planned = new Map<number, { readonly waitsFor: readonly number[]; readonly isFinal: boolean }>();
  #lastId = 0;

  constructor(
    conf: Conf,
    readonly types: Record<string, string>,
    readonly scans: Readonly<Record<string, ScanSize>>,
    submitted: readonly Submitted[],
  ) {
    this.parallelism = conf["default.parallelism"];
    // Rows take more room than the files that they are stored in.
    this.taskBytes = conf["files.maxPartitionBytes"] / 2;
    this.copyBytes = conf["sql.autoBroadcastJoinThreshold"];
    this.smallBytes = Math.min(this.copyBytes, conf["files.maxPartitionBytes"], 4 * MIB);
    const widest = Math.max(...Object.values(scans).map(({ partitions }) => partitions));
    this.buckets = conf["sql.shuffle.partitions"] ?? Math.max(this.parallelism, Math.min(widest, MAX_DEFAULT_BUCKETS));
    for (const each of submitted) this.#remember(each);
  }

  partitionsOf({ name, stage }: Input): number {
    return stage === undefined ? known(this.scans[name]).partitions : known(this.#stages.get(stage)).stage.tasks.length;
  }

  bucketsOf({ stage }: Input): number {
    return known(this.#stages.get(known(stage))?.stage.exchange).buckets;
  }

  sizesOf({ stage }: Input): ShuffleSizes | undefined {
    return stage === undefined ? undefined : this.#stages.get(stage)?.sizes;
  }

  typed(ids: readonly string[]): Typed[] {
    return ids.map((id) => ({ sql: id, uses: [id], type: known(this.types[id]) }));
  }

  /** A column of the planner's own. Its id must be the same whenever the query is planned. */
  column(id: string, type: string): string {
    this.types[id] = type;
    return id;
  }

  /** In one task, if it is there already or small enough to be. */
  settled(fragment: Fragment): Fragment {
    return fragment.reads <= this.smallBytes ? asWhole(fragment) : fragment;
  }

  /** It is no more than any task may be given. */
  suitsOneTask(fragment: Fragment): boolean {
    return isWhole(this.settled(fragment)) || fragment.reads <= Math.min(this.taskBytes, this.copyBytes);
  }

  /** In one task, in the order of its partitions. */
  gathered(fragment: Fragment, why: string): Fragment {
    if (isWhole(this.settled(fragment))) return asWhole(fragment);
    return asWhole(this.cut(fragment, { description: `gathered in one task ${why}`, isFinal: true }));
  }

  /** In a form that every task of another fragment can read for itself. */
  copied(fragment: Fragment, why: string): Fragment {
    if (this.isCheapToCopy(fragment)) return asWhole(fragment);
    return asWhole(this.cut(fragment, { description: `copied to every task ${why}`, isFinal: true }));
  }

  /** In a form that gives the same rows to each stage that reads it. */
  rereadable(fragment: Fragment): Fragment {
    if (fragment.isRepeatable && !fragment.isVolatile) return fragment;
    return this.settled(this.cut(fragment, { description: "kept, to be read more than once" }));
  }

  /** What its filters would shrink is better filtered once and stored, than read whole by every task. */
  isCheapToCopy({ isRepeatable, reads, bytes, inputs }: Fragment): boolean {
    const most = bytes < reads / 2 ? this.smallBytes : this.copyBytes;
    return isRepeatable && (reads <= most || inputs.length === 0);
  }

  hashed(fragment: Fragment, keys: readonly HashKey[], after?: readonly Fragment[]): Fragment {
    const description = `hashed on ${keys.map(({ spellings }) => spellings[0]).join(", ")}`;
    return { ...this.cut(fragment, { description, bucket: bucketOf(keys, this.buckets), after }), hashedOn: keys };
  }

  /** With the rows that agree on `keys` in one task. */
  grouped(input: Fragment, keys: readonly Typed[], why: string): Fragment {
    const fragment = this.settled(input);
    if (isWhole(fragment) || isHashedWithin(fragment, keys)) return fragment;
    const usable = hashKeys(keys);
    return usable.length > 0 ? this.settled(this.hashed(fragment, usable)) : this.gathered(fragment, why);
  }

  cut(fragment: Fragment, { description, bucket, isFinal = false, after = [] }: Cut): Fragment {
    const exchange = { description, buckets: bucket ? this.buckets : 1 };
    const items = exchange.buckets > 1 ? [...fragment.columns, `${bucket} AS bucket`] : fragment.columns;
    const columns = fragment.columns.map((id) => ({ name: id, id }));
    const fresh = this.#stage(fragment, selectFrom(fragment, items), columns, exchange);
    let found = this.#byContent.get(contentOf(fresh));
    if (!found) {
      found = this.#remember({ stage: fresh });
      const waitsFor = [fragment, ...after].flatMap(({ inputs }) => inputs.flatMap(({ stage }) => stage ?? []));
      this.#planned.set(fresh.id, { waitsFor, isFinal });
    }
    const input = { name: `stage_${found.stage.id}`, stage: found.stage.id };
    const measured = found.sizes && sum(found.sizes.byTask);
    return {
      ...fragment,
      from: input.name,
      where: [],
      inputs: [input],
      spreads: [{ by: bucket ? "bucket" : "partition", inputs: [input] }],
      hashedOn: undefined,
      sieves: [],
      isOrdered: fragment.isOrdered && !bucket,
      isRepeatable: true,
      isVolatile: false,
      holdsGroups: undefined,
      reads: measured ?? Infinity,
      bytes: measured ?? fragment.bytes,
    };
  }

  /** The stages that no unmeasured size can change. If that is all of them, the query's last stage too. */
  next(root: Fragment, { outputs, files }: LogicalPlan, adapts: boolean): NextStages {
    const isOpen = (id: number): boolean => adapts && this.#planned.get(id)?.isFinal === false;
    const waiting = new Set<number>();
    for (const [id, { waitsFor }] of this.#planned) {
      if (waitsFor.some((other) => isOpen(other) || waiting.has(other))) waiting.add(id);
    }
    const measure = [...this.#planned.keys()].filter((id) => isOpen(id) && !waiting.has(id));
    const items = outputs.map(({ id, name }) => `${id} AS ${quoteName(name)}`);
    if (files?.bytes && files.by.length === 0) Object.assign(this, { parallelism: 1, taskBytes: files.bytes });
    const result = measure.length === 0 ? this.#stage(root, selectFrom(root, items), outputs) : undefined;

    const wanted = new Set(result ? result.inputs.map(({ stage }) => stage) : measure);
    const stages = [...this.#planned.keys()].map((id) => known(this.#stages.get(id)).stage);
    for (const { id, inputs } of stages.toReversed())
      if (wanted.has(id)) for (const { stage } of inputs) wanted.add(stage);
    return { stages: stages.filter(({ id }) => wanted.has(id)), measure, result };
  }

  #stage(fragment: Fragment, sql: string, columns: readonly Named[], exchange?: Exchange): QueryStage {
    return {
      id: this.#lastId + 1,
      sql,
      columns: columns.map(({ name, id }) => ({ name, type: known(this.types[id]) })),
      inputs: fragment.inputs,
      tasks: sharesOf(fragment.spreads, this),
      exchange,
      isVolatile: fragment.isVolatile,
      holdsGroups: fragment.holdsGroups,
      sieves: fragment.sieves,
    };
  }

  #remember(submitted: Submitted): Submitted {
    this.#byContent.set(contentOf(submitted.stage), submitted);
    this.#stages.set(submitted.stage.id, submitted);
    this.#lastId = Math.max(this.#lastId, submitted.stage.id);
    return submitted;
  }
}

function contentOf({ sql, tasks, exchange }: QueryStage): string {
  return JSON.stringify([sql, tasks, exchange?.description]);
}
