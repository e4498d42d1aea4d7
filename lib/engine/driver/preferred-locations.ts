import { Concatenation } from "../../core/concatenation.ts";
import { known } from "../../core/known.ts";
import type { RddInfo } from "../../core/protocol/graph.ts";
import { executorLocation } from "../../core/protocol/task-location.ts";
import { stageLineage } from "./lineage.ts";
import { confOf, type RunState } from "./run-state.ts";

/** A reducer prefers a host that holds this share of its input, in a shuffle with fewer maps and reducers than this. */
const REDUCER_SHARE = 0.2;
const LARGEST_LOCAL_SHUFFLE = 1000;

/** Where each partition's task would like to run, or nothing when none has a preference. */
export function preferredLocations(
  state: RunState,
  rddId: number,
  partitions: readonly number[],
): (readonly string[])[] | undefined {
  const { rddIds } = stageLineage(rddId, (id) => known(state.rdds.get(id)).dependencies);
  if (!confOf(state)["shuffle.reduceLocality.enabled"] && !rddIds.some((id) => mayPrefer(state, id))) return undefined;
  const unions = new Map<number, Concatenation<RddInfo>>();
  const locations = partitions.map((partition) => firstPreference(state, rddId, partition, unions));
  return locations.some((each) => each.length > 0) ? locations : undefined;
}

function mayPrefer(state: RunState, rddId: number): boolean {
  return state.cacheLocs.has(rddId) || !!state.rdds.get(rddId)?.preferredLocations;
}

/** The inputs of a union whose partitions follow each other. */
function inputsOf(state: RunState, { dependencies }: RddInfo): RddInfo[] | undefined {
  const [first] = dependencies;
  if (first?.type !== "narrow" || first.start === undefined) return undefined;
  return dependencies.map(({ rddId }) => known(state.rdds.get(rddId)));
}

function sourcesOf(state: RunState, union: RddInfo): Concatenation<RddInfo> | undefined {
  const inputs = inputsOf(state, union);
  return inputs && new Concatenation(inputs, (rdd) => (mayPrefer(state, rdd.id) ? undefined : inputsOf(state, rdd)));
}

/** Depth first through narrow parents. Without `visited`, diamonds in a lineage would double the work at each level. */
function firstPreference(
  state: RunState,
  rddId: number,
  partition: number,
  unions: Map<number, Concatenation<RddInfo>>,
): readonly string[] {
  const visited = new Set<string>();
  const stack = [{ rddId, partition }];
  for (let next = stack.pop(); next; next = stack.pop()) {
    const { rddId, partition } = next;
    if (visited.has(`${rddId}/${partition}`)) continue;
    visited.add(`${rddId}/${partition}`);
    const rdd = known(state.rdds.get(rddId));
    const own = ownLocations(state, rdd, partition);
    if (own.length > 0) return own;
    const sources = unions.get(rddId) ?? sourcesOf(state, rdd);
    if (sources) {
      unions.set(rddId, sources);
      const [source, index] = sources.at(partition);
      stack.push({ rddId: source.id, partition: index });
      continue;
    }
    for (const dependency of rdd.dependencies.toReversed()) {
      if (dependency.type !== "narrow") continue;
      for (const parent of (dependency.parents?.[partition] ?? [partition]).toReversed()) {
        stack.push({ rddId: dependency.rddId, partition: parent });
      }
    }
  }
  return [];
}

function ownLocations(state: RunState, rdd: RddInfo, partition: number): readonly string[] {
  const cached = state.cacheLocs.get(rdd.id)?.get(partition);
  if (cached) return cached.map(({ host, executorId }) => executorLocation(host, executorId));
  return rdd.preferredLocations?.[partition] ?? reducerLocations(state, rdd, partition);
}

function reducerLocations(state: RunState, rdd: RddInfo, partition: number): string[] {
  const [dependency] = rdd.dependencies;
  if (dependency?.type !== "shuffle" || !confOf(state)["shuffle.reduceLocality.enabled"]) return [];
  const shuffle = state.shuffles.get(dependency.shuffleId);
  if (!shuffle || Math.max(shuffle.numMaps, rdd.numPartitions) >= LARGEST_LOCAL_SHUFFLE) return [];

  const held = new Map<string, { readonly host: string; readonly bytes: number }>();
  let total = 0;
  for (const { executorId, host, sizes } of shuffle.outputs.values()) {
    const bytes = sizes[partition] ?? 0;
    held.set(executorId, { host, bytes: bytes + (held.get(executorId)?.bytes ?? 0) });
    total += bytes;
  }
  const large = [...held.values()].filter(({ bytes }) => bytes > 0 && bytes / total >= REDUCER_SHARE);
  return [...new Set(large.map(({ host }) => host))];
}
