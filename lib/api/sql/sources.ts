import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import { DuckDb } from "../../data/sql/duckdb.ts";
import { RowsFile } from "../../data/sql/rows-file.ts";
import { parseSchema } from "../../data/sql/schema.ts";
import type { FileTable, Schema } from "../../data/sql/table-source.ts";
import type { Action } from "../rdd/action.ts";
import type { Plan } from "../rdd/plan.ts";
import type { OpenedSource } from "./definition.ts";
import type { Slice } from "./plan/stage.ts";

/** What an RDD is taken to hold when joins are ordered. */
const UNKNOWN_ROWS = 1e6;

export function fileSource(table: FileTable, minPartitions = 1): OpenedSource {
  return {
    description: table.description,
    async scan(action, request) {
      const { load, ...size } = await table.scan(action.state.runtime, request);
      return {
        size: { ...size, staysSplit: minPartitions > 1 },
        edges: () => [],
        load: ({ partitions: [from, to] = [0, size.partitions] }, db, { task }) => load(from, to, db, task),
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
        size: { partitions: node.numPartitions },
        edges: (slices) => [{ parent: node, partitions: slices.map(partitionsIn) }],
        async load(slice, _, { read, task }) {
          const file = new RowsFile(request.columns, task);
          for (const partition of partitionsIn(slice)) {
            for await (const batch of await read(node, partition)) {
              file.append(batch.map(checkedRow), (row, index) => fieldOf(row, names[index] as string));
            }
          }
          return file.query;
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
