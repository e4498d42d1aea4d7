// Which guessed columns are parsed by the types of the table that a query is saved to.
import { known } from "../../../core/known.ts";
import { settled, UNSEEN } from "../../../data/sql/guess-types.ts";
import { isRespelt } from "../../../data/sql/join-table.ts";
import type { Column } from "../../../data/sql/sql-text.ts";
import { mapLeaves, NULL, named, parseType, typeText } from "../../../data/sql/sql-types.ts";
import type { Description } from "../../../data/sql/table-source.ts";
import { widerLeaf } from "../../../data/sql/unite-types.ts";
import { columnsRead, type LogicalPlan, type Relation, relationsOf } from "../plan/relation.ts";

/**
 * Text that goes straight into a table is parsed with that table's types, where they are wider than the guess.
 * Otherwise `3.10` would become a number on its way to a text column. Returns the new types, by source.
 *
 * A column that the query also compares or sorts must not become text, since that would change the answer. If its
 * guessed type would also lose its original text, this returns an error message.
 */
export function typesFromTable(
  query: LogicalPlan,
  sources: ReadonlyMap<string, Description>,
  table: readonly Column[],
): Map<string, Column[]> | string {
  const relations = relationsOf(query);
  const scannedAs = (id: string): { source: string; name: string }[] =>
    relations.flatMap((relation) => {
      if (relation.kind === "setOperation") return (relation.sources[id] ?? []).flatMap(scannedAs);
      const name = (relation.kind === "shared" || relation.kind === "scan") && relation.names[id];
      return !name ? [] : relation.kind === "shared" ? scannedAs(name) : [{ source: relation.source, name }];
    });
  const computed = relations.flatMap(computedWith).flatMap(scannedAs);

  const retyped = new Map<string, Column[]>();
  for (const output of query.outputs) {
    const own = named(table, output.name);
    for (const { source, name } of own ? scannedAs(output.id) : []) {
      const { guessed, fields, columns } = known(sources.get(source));
      // A cache holds what was guessed, and no longer the text.
      const cached = guessed && !fields && parseType(known(named(columns, name)).type);
      const guess = cached || (guessed?.includes(name) && named(fields ?? [], name)?.type);
      if (!guess) continue;
      const isComputed = cached || computed.some((each) => each.source === source && each.name === name);
      const to = parseType(known(own).type);
      if (isComputed && isRespelt(guess, to)) {
        return (
          `"${name}" is saved as text, but this query ${cached ? "has cached" : "computes with"} it as ` +
          `${typeText(settled(guess))}, a type that was guessed. So 3.10 could be saved as 3.1. ` +
          "Give it a type in the reader's schema, or cast it in the select list that is saved."
        );
      }
      if (cached) continue;
      const yields = (leaf: string, other: string): boolean =>
        takesOver(other, leaf) && !(isComputed && other === "VARCHAR" && leaf !== UNSEEN && leaf !== NULL);
      const type = mapLeaves(
        guess,
        (leaf, other) => (typeof other === "string" && yields(leaf, other) ? other : leaf),
        to,
      );
      if (typeText(type) === typeText(guess)) continue;
      retyped.set(source, [...(retyped.get(source) ?? []), { name, type: typeText(settled(type)) }]);
    }
  }
  return retyped;
}

/** The columns whose type could change what a relation gives. To tell rows apart by their text loses none. */
function computedWith(relation: Relation): string[] {
  if (relation.kind === "aggregate") return relation.calls.flatMap(({ uses }) => uses);
  if (relation.kind === "setOperation") return [];
  if (relation.kind !== "filter") return columnsRead(relation);
  return relation.conditions.flatMap(({ sql, uses }) => (/^\(*\w+ IS (NOT )?NULL\)*$/.test(sql) ? [] : uses));
}

function takesOver(table: string, guess: string): boolean {
  return guess === UNSEEN ? table !== '"NULL"' : guess !== "JSON" && widerLeaf(guess, table) === table;
}
