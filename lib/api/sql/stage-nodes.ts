// A query's stages as ordinary nodes of a lineage, so that the scheduler retries, speculates and cancels them as any.
import type { Read } from "../../core/holdings.ts";
import { known } from "../../core/known.ts";
import type { ShuffleSizes } from "../../core/protocol/graph.ts";
import type { TaskScope } from "../../core/runtime.ts";
import type { DuckDb } from "../../data/sql/duckdb.ts";
import { readExchange, writeExchange } from "../../data/sql/exchange-files.ts";
import { Calls } from "../../data/sql/functions/calls.ts";
import { namedIn, type UserFunction } from "../../data/sql/functions/user-function.ts";
import type { ScanRequest } from "../../data/sql/table-source.ts";
import { openForTask, stopClock } from "../../data/sql/task-database.ts";
import { leaveZone, readInUtc } from "../../data/sql/time-zone.ts";
import type { Node, Reader, ShuffleEdge } from "../rdd/node.ts";
import type { Builder } from "../rdd/plan.ts";
import type { Reducer } from "../rdd/rdd-job.ts";
import type { Feed } from "./definition.ts";
import { sum } from "./plan/fragment.ts";
import { inLoadingOrder, type QueryStage, THIS_TASK } from "./plan/stage.ts";
import { indexesIn } from "./sources.ts";
import { withAdvice } from "./too-large.ts";

/** What a stage's task does with its query. */
export type Consumer<T> = (db: DuckDb, query: string, task: TaskScope) => AsyncIterable<T[]>;

type Measured = ReadonlyMap<number, ShuffleSizes>;

/** The job has no task of its own, and its one result comes from the driver. */
const MEASURING: Reducer<never, Measured, Measured> = {
  inTask: async () => new Map(),
  merge: ([sizes]) => known(sizes),
};

export class StageNodes {
  readonly #shuffles = new Map<number, { readonly stage: QueryStage; readonly edge: ShuffleEdge }>();

  constructor(
    private readonly b: Builder,
    private readonly scans: ReadonlyMap<string, Feed>,
    readonly reads: readonly Read[],
    private readonly now: number,
    private readonly functions: readonly UserFunction[],
  ) {}

  /** Adds a stage that writes a shuffle. */
  add(stage: QueryStage): void {
    const { columns, isVolatile } = stage;
    const buckets = stage.exchange?.buckets ?? 1;
    const parent = this.node(stage, async function* (db, sql, task) {
      // It travels as text, whose offset has no room for the seconds that old local times have.
      const query = columns.some(({ type }) => type.includes("TIMESTAMPTZ_NS")) ? await leaveZone(db, sql) : sql;
      yield [await writeExchange(db, { query, columns, buckets, isVolatile }, task)];
    });
    const write: ShuffleEdge["write"] = async (partition, reader) => {
      const outputs = [];
      for await (const batch of await parent.compute(partition, reader)) outputs.push(...batch);
      return known(outputs[0]);
    };
    this.#shuffles.set(stage.id, { stage, edge: { parent, shuffleId: this.b.nextShuffleId(), write } });
  }

  node<T>(stage: QueryStage, consume: Consumer<T>): Node<T> {
    const inputs = inLoadingOrder(stage).map(({ name, stage: id }) => {
      return { name, isScan: id === undefined, feed: id === undefined ? known(this.scans.get(name)) : this.feed(id) };
    });
    const edges = inputs.flatMap(({ name, feed }) => feed.edges(stage.tasks.map((share) => share[name] ?? {})));
    const { now } = this;
    const functions = namedIn(stage.sql, this.functions).length > 0 ? this.functions : [];
    const whole = stage.inputs.flatMap(({ name, stage: id }) =>
      id === undefined || stage.tasks.some((share) => share[name]) ? [] : [known(this.#shuffles.get(id))],
    );

    async function* compute(partition: number, reader: Reader): AsyncGenerator<T[]> {
      const calls = new Calls(reader.task);
      const { db, close } = await openForTask(reader.task, functions, calls);
      try {
        await stopClock(db, stage.sql, now);
        const tables = stage.sql.includes(THIS_TASK) ? [`${THIS_TASK} AS (SELECT ${partition})`] : [];
        const zone = reader.task.conf["sql.session.timeZone"];
        const withInputs = (sql: string): string => (tables.length > 0 ? `WITH ${tables.join(", ")} ${sql}` : sql);
        for (const { name, isScan, feed } of inputs) {
          const sieves = stage.sieves?.filter(({ scan }) => scan === name);
          const wanted = sieves?.map(({ id, keys }) => ({ as: id, keys: withInputs(keys), zone }));
          const rows = await feed.load(stage.tasks[partition]?.[name] ?? {}, db, reader, wanted);
          tables.push(`${name} AS NOT MATERIALIZED (${isScan ? await readInUtc(db, rows, zone) : rows})`);
        }
        await db.setTimeZone(zone);
        for await (const batch of consume(db, withInputs(stage.sql), reader.task)) {
          if (calls.misuse) break;
          yield batch;
        }
        if (calls.misuse) throw calls.misuse;
      } catch (error) {
        reader.task.context.signal.throwIfAborted();
        const { task } = reader;
        const failed = { memory: task.memory, isAlone: stage.tasks.length === 1, holdsGroups: stage.holdsGroups };
        throw withAdvice(calls.causeOf(error), failed, () =>
          whole.map(({ stage: { exchange }, edge }) => {
            return { description: exchange?.description ?? "", bytes: bytesOf(edge.shuffleId, task) };
          }),
        );
      } finally {
        close();
      }
    }

    return this.b.node({
      numPartitions: stage.tasks.length,
      edges: [...new Set(edges)],
      sql: stage.sql,
      sqlInputs: Object.fromEntries(
        stage.inputs.flatMap(({ name, stage: id }) =>
          id === undefined ? [] : [[name, known(this.#shuffles.get(id)).edge.shuffleId]],
        ),
      ),
      reads: this.reads,
      compute,
    });
  }

  /** Reads a stage's output: all of its columns, or those that a scan of a cached table asks for. */
  feed(id: number, wanted?: ScanRequest["columns"]): Feed {
    const { stage, edge } = known(this.#shuffles.get(id));
    const columns = wanted ?? stage.columns.map((column) => ({ ...column, as: column.name }));
    return {
      edges: () => [edge],
      load({ partitions = [0, stage.tasks.length], buckets = [0, stage.exchange?.buckets ?? 1] }, _, { task }) {
        return readExchange({ shuffleId: edge.shuffleId, maps: indexesIn(partitions), buckets, columns }, task);
      },
    };
  }

  /** Runs some stages, and gives the sizes of what they wrote. */
  async measure(ids: readonly number[]): Promise<ShuffleSizes[]> {
    const edges = ids.map((id) => known(this.#shuffles.get(id)).edge);
    const node = this.b.node({ numPartitions: 0, edges, compute: () => [] });
    const sizes = await this.b.action.runJob(node, MEASURING, { measures: true });
    return edges.map(({ shuffleId }) => known(sizes.get(shuffleId)));
  }
}

function bytesOf(shuffleId: number, task: TaskScope): number {
  return sum(task.mapOutputs(shuffleId).map((output) => sum([...(output?.sizes ?? [])])));
}
