import type { Given, Moment, Read } from "./accesses.ts";
import { invoke } from "./calls.ts";
import { callbacksIn, get, itemOf, storedTrace } from "./properties.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { awaited, type Draw, NO_TRACE, type Thing, traced, type Value } from "./values.ts";

// What a rehearsal knows of the context and of RDDs: which functions an action runs, and what it takes from earlier ones.

const words = (text: string): ReadonlySet<string> => new Set(text.split(/\s+/));

/** Their inputs are computed for the first action that needs them, and kept for later ones. */
const BROADCAST = "broadcast";
export const SHUFFLES =
  words(`${BROADCAST} groupBy sortBy distinct intersection subtract repartition reduceByKey foldByKey
  aggregateByKey combineByKey groupByKey cogroup join leftOuterJoin rightOuterJoin fullOuterJoin subtractByKey partitionBy
  partitionByRange sortByKey repartitionAndSortWithinPartitions`);
export const NARROW = words(`map flatMap filter mapAsync mapPartitions mapPartitionsWithIndex glom keyBy union cartesian
  zip zipPartitions zipWithIndex zipWithUniqueId sample sampleByKey randomSplit coalesce keys values mapValues
  flatMapValues broadcastJoin rdd toRDD`);
export const ACTIONS = words(`collect count take first isEmpty takeOrdered top min max takeSample reduce fold aggregate
  treeAggregate treeReduce countByValue sum stats mean variance stdev histogram foreach foreachPartition countByKey
  collectAsMap lookup saveAsTextFile saveAsCsv saveAsJsonl saveAsParquet saveAsFiles checkpoint`);
/** Of an Iceberg table. They compute their arguments, and not the table. */
const WRITES = words("append overwrite merge delete update");
const MOST_ARGUMENTS = 16;
const KEEP_RECORDS =
  words(`${BROADCAST} table filter sortBy distinct intersection subtract subtractByKey repartition partitionBy coalesce
  partitionByRange sortByKey repartitionAndSortWithinPartitions sample sampleByKey randomSplit union reduceByKey`);
const SOURCES = /^(parallelize|makeRDD|emptyRDD|range|union|textFile|\w+Files|csv|jsonl?|parquet|iceberg)$/;

/** An RDD, or an action on one. */
export interface Lineage {
  readonly method: string;
  readonly parents: readonly Lineage[];
  readonly functions: readonly { readonly fn: Value; readonly given: Given; readonly mustRepeat?: boolean }[];
  /** What `parallelize` was given. */
  readonly items?: Value | undefined;
  storage?: "cache" | "checkpoint" | undefined;
  kept?: Computed;
}

interface Computed {
  readonly record: Value;
  /** All that the functions up to here have read, but for those behind a cache. */
  readonly reads: readonly Read[];
  /** The RDDs up to here that may leave records out, other than at random. */
  readonly filters: readonly Lineage[];
}

/** An action takes from a shuffle, or from `sc.lazy`, what was made with these reads. */
export interface Reuse extends Moment {
  readonly method: string;
  readonly reads: readonly Read[];
}

/** An action hands over records that depend on these draws. */
export interface Delivery extends Moment {
  readonly method: string;
  readonly draws: readonly Draw[];
  readonly filters: readonly Lineage[];
  /** For one side's keys, which are compared only with the other side's. */
  readonly join?: object;
  /** It is in or after a `catch`, so it may take the place of one that failed. */
  readonly isRetry: boolean;
}

export function callContext(r: Rehearsal, name: string, args: readonly Value[]): Value {
  const [first = r.make(), second = r.make()] = args;
  if (SOURCES.test(name)) {
    const parents = name === "union" ? lineagesIn(first.thing.parts) : [];
    const items = name === "parallelize" ? first : undefined;
    for (const each of args) r.readAll(each, items ? 0 : 2);
    const schema = second.thing.cells.get("schema")?.value;
    const functions = (schema ? callbacksIn(schema) : []).map((fn) => ({ fn, given: give(r, `${name}'s schema`, fn) }));
    return r.make({ lineage: { method: name, parents, functions, items } });
  }
  if (name === "lazy") return lazy(r, first);
  if (name === "broadcast") {
    const broadcast = r.make({ kind: "object" });
    broadcast.thing.cell("value").value = first;
    return broadcast;
  }
  if (name !== "once" || r.errand) return r.make();
  const given = give(r, "sc.once", second);
  return shared(r.onErrand("sc.once", () => callGiven(r, { fn: second, given }, [])));
}

export function callRdd(r: Rehearsal, rdd: Value, parent: Lineage, method: string, args: readonly Value[]): Value {
  if (method === "checkpoint") parent.storage = method;
  else if (method === "cache" || method === "persist") parent.storage ??= "cache";
  else if (method === "unpersist" && parent.storage === "cache") parent.storage = undefined;
  const isAction = ACTIONS.has(method) || WRITES.has(method) || method.startsWith("saveAs");
  if (!isAction && !SHUFFLES.has(method) && !NARROW.has(method))
    return /^(get|is|schema|explain)/.test(method) ? r.make() : rdd;
  const options = args.flatMap(({ thing }) => (thing.kind === "object" ? thing.parts : []));
  const functions = [...args, ...options].filter(isFunction).map((fn) => ({ fn, given: give(r, method, fn) }));
  for (const each of args) r.readAll(each, 2);
  // The small side of a broadcast is collected once, and kept as a shuffle is.
  const others = lineagesIn([...args, ...(WRITES.has(method) ? options : [])]).map((each) =>
    method === "broadcastJoin" ? { method: BROADCAST, parents: [each], functions: [] } : each,
  );
  const lineage: Lineage = { method, parents: [parent, ...others], functions };
  if (method === "randomSplit") return r.list([0, 1, 2].map(() => r.make({ lineage: { ...lineage } })));
  if (!isAction) return r.make({ lineage });
  if (r.errand) return r.make();
  r.onErrand(method, ({ began }) => {
    const { record, filters } = compute(r, lineage, new Map());
    const deliversAll = /^(saveAs|collect|foreach)/.test(method);
    if (deliversAll)
      r.deliveries.push({ ...began, method, filters, draws: storedTrace(record).draws, isRetry: r.isRetrying });
  });
  const isMap = /^(collectAsMap|countBy)/.test(method);
  return r.make({ kind: isMap ? "map" : /^(collect|take|top|lookup)/.test(method) ? "array" : undefined });
}

function compute(r: Rehearsal, lineage: Lineage, done: Map<Lineage, Computed>): Computed {
  const result = done.get(lineage) ?? reuse(r, lineage) ?? computeAfresh(r, lineage, done);
  // One that draws is worth computing for each path that leads to it, as tasks do.
  if (storedTrace(result.record).draws.length === 0) done.set(lineage, result);
  // A cache is how a program asks for records to stay as they were, whatever it changes afterwards.
  return lineage.storage ? { ...result, reads: [] } : result;
}

function reuse(r: Rehearsal, lineage: Lineage): Computed | undefined {
  const { method, kept, storage } = lineage;
  if (!kept || !r.errand) return undefined;
  if (SHUFFLES.has(method)) {
    if (!storage && r.idleDepth === 0) r.reuses.push({ ...r.errand.began, method, reads: kept.reads });
    return kept;
  }
  if (method === "zipWithIndex" && !storage) r.reuses.push({ ...r.errand.began, method, reads: kept.reads });
  if (storage !== "cache" || storedTrace(kept.record).draws.length === 0) return storage && kept;
  // What a cache has lost is computed with the same variables as before, but with new random values.
  r.idleDepth++;
  const again = computeAfresh(r, lineage, new Map());
  r.idleDepth--;
  return again;
}

function computeAfresh(r: Rehearsal, lineage: Lineage, done: Map<Lineage, Computed>): Computed {
  const { method, storage, parents } = lineage;
  const inputs = parents.map((parent) => compute(r, parent, done));
  const count = r.errand?.reads.length ?? 0;
  const record = recordOf(
    r,
    lineage,
    inputs.map((input) => ({ ...input.record, isRecord: true })),
  );
  const reads = [...new Set([...inputs.flatMap((input) => input.reads), ...(r.errand?.reads.slice(count) ?? [])])];
  const isFilter = method === "flatMap" || (method === "filter" && record.draws.length === 0);
  const filters = [...new Set([...inputs.flatMap((input) => input.filters), ...(isFilter ? [lineage] : [])])];
  if (storage || SHUFFLES.has(method) || method === "zipWithIndex") lineage.kept ??= { record, reads, filters };
  return { record, reads, filters };
}

/** Where a method's records are not followed, they depend on nothing that is known. */
function recordOf(r: Rehearsal, { method, functions, parents }: Lineage, inputs: readonly Value[]): Value {
  const fresh = (): Value => r.make({}, { ...NO_TRACE, isRecord: true });
  const [record = fresh(), other = fresh()] = inputs;
  const part = (pair: Value, key: "0" | "1"): Value => get(r, { owner: pair, key });
  const apply = (...args: Value[]): Value => functions.map((each) => callGiven(r, each, args))[0] ?? fresh();
  const all = (item: Value): Value => r.list([item, item], item);
  switch (method) {
    case "map":
    case "mapAsync":
      return apply(record);
    case "flatMap":
      return itemOf(r, apply(record));
    case "filter":
      return traced(record.thing, record, { ...NO_TRACE, draws: apply(record).draws });
    case "keyBy":
      return r.list([apply(record), record]);
    case "groupBy":
      return r.list([apply(record), all(record)]);
    case "groupByKey":
      return r.list([part(record, "0"), all(part(record, "1"))]);
    case "keys":
    case "values":
      return part(record, method === "keys" ? "0" : "1");
    case "mapValues":
      return r.list([part(record, "0"), apply(part(record, "1"))]);
    case "zipWithIndex":
    case "zipWithUniqueId":
      return r.list([record, fresh()]);
    case "mapPartitions":
      return itemOf(r, apply(all(record)));
    case "mapPartitionsWithIndex":
      return itemOf(r, apply(fresh(), all(record)));
    case "foreach":
    case "foreachPartition": {
      // Here a change to a record can only be meant for the body's own items.
      const items = parents[0]?.items;
      const given = items ? { ...itemOf(r, items), isRecord: true, reads: [] } : record;
      const count = r.handedOn.length;
      apply(method === "foreach" ? given : all(given));
      return r.make({}, { ...NO_TRACE, draws: r.handedOn.slice(count) });
    }
    case "sql":
      for (const each of functions) {
        const { draws } = storedTrace(callGiven(r, each, Array.from({ length: MOST_ARGUMENTS }, fresh)));
        if (each.mustRepeat) r.undeclaredDraws.push(...draws);
      }
      return fresh();
    default:
      apply(fresh(), fresh());
      for (const side of /join$|cogroup/i.test(method) && r.errand ? [record, other] : []) {
        const { draws } = storedTrace(part(side, "0"));
        if (r.errand)
          r.deliveries.push({
            ...r.errand.began,
            method: `keys of ${method}`,
            draws,
            filters: [],
            isRetry: r.isRetrying,
            join: inputs,
          });
      }
      if (/join$/i.test(method)) return r.list([part(record, "0"), r.list([part(record, "1"), part(other, "1")])]);
      return KEEP_RECORDS.has(method) || /^(saveAs|collect)/.test(method) ? record : fresh();
  }
}

function callGiven(r: Rehearsal, { fn, given }: Lineage["functions"][number], args: readonly Value[]): Value {
  r.given = given;
  const returned = invoke(r, fn, undefined, args);
  const result = given.method === "mapAsync" ? awaited(returned) : returned;
  if (!given.method.startsWith("foreach")) for (const read of r.readAll(result).reads) read.isUsed = true;
  return result;
}

export function give(r: Rehearsal, method: string, fn: Value): Given {
  const given = { ...r.now, method, fn: fn.thing.closure?.node };
  r.givens.push(given);
  return given;
}

/** Its value is a worker's own, so tasks may change it as they like. */
function lazy(r: Rehearsal, create: Value): Value {
  let reads: readonly Read[] | undefined;
  const native = (): Value => {
    const { errand } = r;
    if (!errand) return r.make();
    if (reads) r.reuses.push({ ...errand.began, method: "sc.lazy", reads });
    const count = errand.reads.length;
    // Each worker runs it for itself, so what it changes is changed for each errand that calls it.
    const { thing } = invoke(r, create, undefined, []);
    reads ??= errand.reads.slice(count);
    return traced(thing);
  };
  return r.make({ native });
}

/** The body's copy of what `sc.once` gave. */
function shared({ thing }: Value, seen = new Set<Thing>()): Value {
  if (!thing.isShared && !seen.has(thing)) {
    Object.assign(thing, { isShared: true, holder: undefined });
    for (const cell of thing.cells.values()) cell.value &&= shared(cell.value, seen.add(thing));
  }
  return traced(thing);
}

function isFunction({ thing }: Value): boolean {
  return Boolean(thing.closure ?? thing.native);
}

export function lineagesIn(values: readonly Value[]): Lineage[] {
  return values.flatMap(({ thing }) => thing.lineage ?? []);
}
