/**
 * Runs a query from the program's body. It plans the query in a recorded step, runs and measures the stages whose sizes
 * the rest of the plan depends on, and plans again, until only the last stage is left. That becomes an ordinary node.
 */
import { known } from "../../core/known.ts";
import { canBeCarried } from "../../data/sql/carriers.ts";
import type { Action } from "../rdd/action.ts";
import { inDependencyOrder, type Node } from "../rdd/node.ts";
import type { Builder } from "../rdd/plan.ts";
import { collecting } from "../rdd/reducers.ts";
import type { Joining } from "./bind/bind-query.ts";
import type { Definition, OpenedSource, SourceFeed } from "./definition.ts";
import type { NextStages, QueryStage, Submitted } from "./plan/stage.ts";
import { open, type Prepared, prepareWith, tablesOf } from "./prepare.ts";
import { readsOf } from "./reads.ts";
import { type Consumer, StageNodes } from "./stage-nodes.ts";

export type Scans = ReadonlyMap<string, SourceFeed>;

/** What a cached table's row is taken to weigh when joins are ordered. */
const BYTES_PER_ROW = 32;

/**
 * Prepares a query, after storing the cached tables that it reads. A mistake in the query is found before that.
 *
 * Shared work goes to the first action that asks, so this asks for all of it before its first `await`. If a later
 * action asked first, the replay that is paused at this action would diverge, because it never sees the later one.
 */
export async function prepareToRun(
  b: Builder,
  table: Definition,
  { isStoring = false, joins = [] }: { isStoring?: boolean; joins?: Joining } = {},
): Promise<Prepared> {
  const isCached = (each: Definition): boolean => each.cache !== undefined && !(isStoring && each === table);
  const isTaken = (each: Definition): boolean => isCached(each) && each.cache?.stored !== undefined;
  const upTo = (isEnd: (each: Definition) => boolean, partsOf = tablesOf): Definition[] =>
    inDependencyOrder(table, (each) => (isEnd(each) ? [] : partsOf(each)));
  const fresh = upTo(isTaken).filter((each) => !isTaken(each));
  const named = new Set(upTo(isTaken, tablesNamedIn));
  for (const each of fresh) {
    if (!("open" in each)) continue;
    // Ignored here, because whatever needs the source gets the same failure.
    open(b.action, each).catch(() => {});
    if (named.has(each)) void each.plan?.resolve(b.action);
  }
  const unstored = fresh.filter(isCached);
  const checked = unstored.length > 0 ? prepare(b, table) : undefined;
  for (const each of unstored) storeAfter(known(checked), b, each);
  const storing = upTo(isCached).flatMap((each) => (isCached(each) ? [[each, each.cache?.stored] as const] : []));
  if (checked) await checked;
  const stored = new Map<Definition, OpenedSource>();
  for (const [each, promise] of storing) {
    const source = await promise;
    if (source) stored.set(each, source);
  }
  return prepare(b, table, stored, joins);
}

/** Binds a query. It runs no task, unless a pivot's values must be found. */
export function prepare(
  b: Builder,
  table: Definition,
  stored?: ReadonlyMap<Definition, OpenedSource>,
  joins?: Joining,
): Promise<Prepared> {
  const valuesOf = async (query: Prepared): Promise<string[]> => {
    const node = await lastNode(b, query, async function* (db, sql) {
      yield (await db.rows<[string]>(sql)).flat();
    });
    return b.action.runJob(node, collecting());
  };
  return prepareWith(b.action, table, valuesOf, stored, joins);
}

/**
 * An RDD that is passed to the query but not named in it must not be listed, because that could take its bookmark's
 * batch.
 */
function tablesNamedIn(definition: Definition): Definition[] {
  if (!("text" in definition)) return [];
  const text = definition.text.toLowerCase();
  return [...definition.tables].flatMap(([name, table]) => (text.includes(name.toLowerCase()) ? [table] : []));
}

/**
 * If this action's query has a mistake, or the action is cancelled, that is no concern of another action that waits for
 * the table. That one reads the table afresh.
 */
function storeAfter(checked: Promise<unknown>, b: Builder, table: Definition): void {
  const cache = known(table.cache);
  const forget = (): undefined => {
    cache.stored = undefined;
  };
  const unlessCancelled = (error: unknown): Promise<undefined> =>
    b.action.cancelled ? Promise.resolve(forget()) : Promise.reject(error);
  cache.stored = checked.then(() => store(b, table).catch(unlessCancelled), forget);
  cache.stored.catch(forget);
}

export async function lastNode<T>(b: Builder, prepared: Prepared, consume: Consumer<T>): Promise<Node<T>> {
  const { nodes, result } = await runUntilLast(b, prepared);
  return nodes.node(result, consume);
}

export async function openScans(action: Action, { scans, sources }: Prepared): Promise<Scans> {
  const opening = Object.entries(scans).map(async ([name, { source, request }]) => {
    return [name, await known(sources.get(source)).scan(action, request)] as const;
  });
  return new Map(await Promise.all(opening));
}

/** Call it in a step. */
export async function plan(
  action: Action,
  { query }: Prepared,
  scans: Scans,
  submitted: readonly Submitted[],
  adapts: boolean,
): Promise<NextStages> {
  const { planNext } = await import("./plan/planner.ts");
  const sizes = Object.fromEntries([...scans].map(([name, { size }]) => [name, size]));
  return planNext(query, sizes, action.state.runtime.conf, submitted, adapts);
}

const PLANNER_SETTINGS = /^(sql\..*|default\.parallelism|files\.maxPartitionBytes)$/;

async function runUntilLast(b: Builder, prepared: Prepared): Promise<{ nodes: StageNodes; result: QueryStage }> {
  const { action } = b;
  const { runtime } = action.state;
  const scans = await openScans(action, prepared);
  const nodes = new StageNodes(b, scans, readsOf(prepared.query, scans), Date.now(), prepared.functions);
  const submitted: Submitted[] = [];
  const adapts = runtime.conf["sql.adaptive.enabled"];
  const settings = Object.entries(runtime.conf).filter(([name]) => PLANNER_SETTINGS.test(name));
  for (;;) {
    const { stages, measure, result } = await runtime.step("plan query", [prepared.query, settings], () =>
      plan(action, prepared, scans, submitted, adapts),
    );
    for (const stage of stages) nodes.add(stage);
    if (result) return { nodes, result };
    const sizes = await nodes.measure(measure);
    submitted.push(...stages.map((stage) => ({ stage, sizes: sizes[measure.indexOf(stage.id)] })));
  }
}

/** A cached table is the output of its last stage, which is kept until the run ends, and made again if it is lost. */
async function store(b: Builder, table: Definition): Promise<OpenedSource | undefined> {
  const prepared = await prepareToRun(b, table, { isStoring: true });
  return prepared.columns.every(({ type }) => canBeCarried(type)) ? storeRows(b, prepared) : undefined;
}

export async function storeRows(b: Builder, prepared: Prepared): Promise<OpenedSource> {
  const { columns, hasGuesses } = prepared;
  const { nodes, result } = await runUntilLast(b, prepared);
  nodes.add(result);
  const [sizes] = await nodes.measure([result.id]);
  const bytes = known(sizes?.byBucket[0]);
  const size = { partitions: result.tasks.length, bytes };
  return {
    description: { columns, rows: bytes / BYTES_PER_ROW, distinct: {}, guessed: hasGuesses ? [] : undefined },
    reads: nodes.reads,
    scan: async (_, request) => ({ ...nodes.feed(result.id, request.columns), size, reads: nodes.reads }),
  };
}
