import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import { preview } from "../../core/preview.ts";
import type { Runtime } from "../../core/runtime.ts";
import { DuckDb } from "../../data/sql/duckdb.ts";
import { RowsFile } from "../../data/sql/rows-file.ts";
import { parseSchema } from "../../data/sql/schema.ts";
import { parseType } from "../../data/sql/sql-types.ts";
import type { Description, Queries, QuerySource, Schema } from "../../data/sql/table-source.ts";
import { encoderOf } from "../../data/sql/value-encoder.ts";
import type { OpenTable } from "../../data/tables/contract.ts";
import type { Action } from "../rdd/action.ts";
import type { Plan } from "../rdd/plan.ts";
import { blankScan, shareScan } from "../rdd/scan.ts";
import type { OpenedSource } from "./definition.ts";
import type { Slice } from "./plan/stage.ts";

/** What an RDD is taken to hold when joins are ordered. */
const UNKNOWN_ROWS = 1e6;

/** Opens a table in the driver, which alone needs its description. */
export async function tableSource(runtime: Runtime, source: QuerySource, minPartitions = 1): Promise<OpenedSource> {
  let opened: { table: OpenTable<Queries>; description: Description } | undefined;
  const whole = blankScan();
  await runtime.inDriver("open table", async (steps) => {
    const table = await source.open(steps);
    whole.batch = table.batch;
    opened = { table, description: await table.describe(steps) };
  });
  return {
    describeFor: opened?.table.describeFor,
    get description() {
      return known(opened).description;
    },
    reads: [{ scan: whole }],
    async scan(_, request) {
      const { common, splitsOf, reads, ...size } = await shareScan(runtime, () => known(opened).table, request);
      return {
        reads,
        size: { ...size, partitions: Math.max(1, size.partitions), staysSplit: minPartitions > 1 },
        edges: () => [],
        load: async ({ partitions: [from, to] = [0, size.partitions] }, db, { task }, wanted) =>
          source.read(await splitsOf(from, to, task), { db, task, request, wanted }, common),
      };
    },
  };
}

export async function rddSource(action: Action, plan: Plan, schema: Schema): Promise<OpenedSource> {
  const columns = await action.state.runtime.step("read schema", [schema], () =>
    DuckDb.use((db) => parseSchema(db, schema)),
  );
  return {
    description: { columns, rows: UNKNOWN_ROWS, distinct: {} },
    async scan(action, request) {
      const node = await plan.resolve(action);
      const partitionsIn = (slice: Slice): number[] => indexesIn(slice.partitions ?? [0, node.numPartitions]);
      const names = request.columns.map(({ name }) => name);
      return {
        reads: node.reads ?? [],
        size: { partitions: node.numPartitions },
        edges: (slices) => [{ parent: node, partitions: slices.map(partitionsIn) }],
        async load(slice, db, { read, task }) {
          const file = new RowsFile(request.columns, task);
          const origin = {
            place: "",
            valuesOf: (record: unknown) => names.map((name) => fieldOf(checkedRow(record), name)),
            encoders: request.columns.map(({ name, type }) => encoderOf(parseType(type), name)),
          };
          for (const partition of partitionsIn(slice)) {
            for await (const batch of await read(node, partition)) file.append(batch, origin);
          }
          return file.query(db);
        },
      };
    },
  };
}

export function indexesIn([from, to]: readonly [number, number]): number[] {
  return Array.from({ length: to - from }, (_, index) => from + index);
}

function checkedRow(record: unknown): object {
  if (typeof record === "object" && record !== null && !Array.isArray(record)) return record;
  throw new PermanentError(`db.table needs records that are objects, not ${preview(record)}`);
}

function fieldOf(row: object, name: string): unknown {
  return name in Object.prototype && !Object.hasOwn(row, name) ? undefined : Reflect.get(row, name);
}
