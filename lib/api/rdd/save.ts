import { type InputColumn, widerType } from "../../data/columns/column-type.ts";
import { pipe } from "../../data/shuffle/batches.ts";
import type { InputColumns, RecordSink, Write, WriteInput } from "../../data/tables/contract.ts";
import type { SaveResult } from "../../data/tables/folder/publishing/save-files.ts";
import type { Action } from "./action.ts";
import { inDependencyOrder, type Node } from "./node.ts";
import { exchangeByKey, type Pair } from "./operators/exchange.ts";
import { type Builder, Plan } from "./plan.ts";

/** Reading each source's column types takes a step, and a union may have thousands of sources. */
const MAX_TYPED_SOURCES = 32;

/** Saves an RDD. The sink decides which jobs it needs, and this runs them. */
export function save<T>(action: Action, node: Node<T>, sink: RecordSink<T>): Promise<SaveResult> {
  let isCounted = false;
  function runJob<W>(inTask: Write<T, W>, input?: WriteInput<T>): Promise<W[]> {
    const recounts = isCounted ? node : undefined;
    isCounted ||= !(input && "emptyPartitions" in input);
    const run = (over: Node<T>): Promise<W[]> => action.runJob(over, { inTask, merge: (all) => all }, { recounts });
    if (!input) return run(node);
    return action.withNode(new Plan<T>(action.state, action.name, [], (b) => inputNode(b, node, input)), run);
  }
  return sink.save(action.steps, { run: runJob, inputColumns: () => inputColumns(action, node) });
}

function inputNode<T>(b: Builder, node: Node<T>, input: WriteInput<T>): Node<T> {
  if ("emptyPartitions" in input) return b.node({ numPartitions: input.emptyPartitions, edges: [], compute: () => [] });
  return exchangeByKey<T, Pair<number, T>, T>(
    b,
    node,
    { numPartitions: input.numPartitions, getPartition: (index: number) => index },
    (batches, _, task) => {
      const route = input.router(task);
      return pipe(batches, (batch) => [batch.map((record): Pair<number, T> => [route(record), record])]);
    },
    (batches) => pipe(batches, (batch) => [batch.map(([, record]) => record)]),
  );
}

/**
 * Finds column types from the lineage's sources, by field name. Records do not carry types, so no transformation can
 * lose them.
 */
async function inputColumns(action: Action, last: Node): Promise<InputColumns> {
  const nodes = inDependencyOrder(last, (node) => node.edges.map((edge) => edge.parent));
  const readers = nodes.flatMap((node) => node.source?.columns ?? []);
  const merged = new Map<string, InputColumn>();
  if (readers.length === 0) return merged;
  return action.state.runtime.inDriver("describe input", async (steps) => {
    let typed = 0;
    for (const read of readers) {
      const columns = await read(steps);
      for (const [name, column] of columns) {
        const earlier = merged.get(name) ?? column;
        merged.set(name, { ...earlier, type: widerType(earlier.type, column.type) });
      }
      if (columns.size > 0 && ++typed === MAX_TYPED_SOURCES) break;
    }
    return merged;
  });
}
