// Which scans a query's rows come from, for bookmarks and overwrites to go by.
import { flagged, mergeReads, type Read } from "../../core/holdings.ts";
import { known } from "../../core/known.ts";
import { inDependencyOrder } from "../rdd/node.ts";
import type { Definition, SourceFeed } from "./definition.ts";
import { childrenOf, type LogicalPlan, type Relation } from "./plan/relation.ts";
import { tablesOf } from "./prepare.ts";

export function readsOf({ root, shared }: LogicalPlan, scans: ReadonlyMap<string, SourceFeed>): readonly Read[] {
  const found = new Map<Relation, readonly Read[]>();
  const partsOf = (relation: Relation): readonly Relation[] =>
    relation.kind === "shared" ? [known(shared[relation.source])] : childrenOf(relation);
  for (const relation of inDependencyOrder(root, partsOf)) {
    const own = relation.kind === "scan" ? [known(scans.get(relation.name)).reads] : [];
    const reads = mergeReads([...own, ...partsOf(relation).map((part) => known(found.get(part)))]);
    found.set(
      relation,
      flagged(reads, {
        ...(mayStopEarly(relation) && { isPartial: true }),
        ...(mayFilter(relation) && { isFiltered: true }),
      }),
    );
  }
  return known(found.get(root));
}

/** For an action that failed before it was planned: all that it was given, and that has been listed. */
export function readsSoFar(table: Definition): readonly Read[] {
  const sources = inDependencyOrder(table, tablesOf).flatMap((each) => ("open" in each ? [each] : []));
  return mergeReads(sources.map(({ plan, reads }) => plan?.readsSoFar ?? reads ?? []));
}

function mayStopEarly(relation: Relation): boolean {
  if (relation.kind === "sort") return relation.limit !== undefined && relation.keys.length === 0;
  // DuckDB has printed it, so its keywords are in capitals, and names that look like them are in quotes.
  const words = relation.kind === "opaque" ? relation.sql.replace(/'[^']*'|"[^"]*"/g, "") : "";
  return /\bLIMIT\b/.test(words) && !/\bORDER BY\b/.test(words);
}

function mayFilter(relation: Relation): boolean {
  if (relation.kind === "sort") return relation.limit !== undefined || relation.offset > 0;
  if (relation.kind === "project") return relation.unnests;
  return !["scan", "shared", "window", "aggregate"].includes(relation.kind);
}
