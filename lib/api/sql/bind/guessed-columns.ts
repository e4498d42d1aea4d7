// What a query means for tables whose columns were guessed from a sample of text, or had to be renamed.
import { known } from "../../../core/known.ts";
import { settled, UNSEEN } from "../../../data/sql/guess-types.ts";
import { type Column, quoteName } from "../../../data/sql/sql-text.ts";
import { fieldsWithin, mapLeaves, named, parseType, type SqlType, typeText } from "../../../data/sql/sql-types.ts";
import type { Description } from "../../../data/sql/table-source.ts";
import { widerLeaf } from "../../../data/sql/unite-types.ts";
import {
  columnsRead,
  descendants,
  type Expr,
  expressionsOf,
  type LogicalPlan,
  type Relation,
  type Scan,
} from "../plan/relation.ts";
import { type Expression, everythingIn, type QueryNode } from "./syntax.ts";

type Sources = ReadonlyMap<string, Description>;

export function relationsOf(query: LogicalPlan): Relation[] {
  return [query.root, ...Object.values(query.shared)].flatMap(descendants);
}

/** Whether a `*` would take in a column that the table is not known to have: it takes all that it does not exclude. */
export function wantsOtherColumns(root: QueryNode, scan: Scan, { columns }: Description): boolean {
  const stars = everythingIn(root).filter((part) => part.class === "STAR");
  const excluded = JSON.stringify(
    stars.map((star) => [star.exclude_list, star.qualified_exclude_list, star.replace_list?.map(({ key }) => key)]),
  );
  const read = scan.columns.map((id) => scan.names[id]);
  const isExcluded = (name: string): boolean => excluded.toLowerCase().includes(JSON.stringify(name.toLowerCase()));
  return read.length > 0 && columns.every(({ name }) => read.includes(name) || isExcluded(name));
}

const STEP = String.raw`\.\w+|\."(?:[^"]|"")*"|\['(?:[^']|'')*'\]|\[-?\d+\]|\)`;

/** Whether a query could tell if a struct had another field. It cannot if it only takes simple fields out, by name. */
export function wantsOtherFields(query: LogicalPlan): boolean {
  const isStruct = (id: string): boolean => query.types[id]?.includes("STRUCT(") ?? false;

  function takesWhole({ sql, uses }: Expr): boolean {
    return uses.filter(isStruct).some((id) => {
      const path = `\\b${id}\\b(?:${STEP})*`;
      // These only hand a struct on, under an id of its own.
      if (new RegExp(`^(SELECT \\* FROM )?(unnest)?\\(*${path}( AS \\w+\\(\\w+\\))?$`).test(sql)) return false;
      const fields = fieldsWithin(parseType(known(query.types[id])));
      return [...sql.matchAll(new RegExp(`${path}( IS (NOT )?NULL)?`, "g"))].some(([use, testsNull]) => {
        const name = /(\w+)["'\]]*$/.exec(use.replace(/(\[-?\d+\]|\))+$/, ""))?.[1] ?? "";
        const meant = fields.filter((field) => named([field], name));
        return !testsNull && (meant.length === 0 || meant.some(({ type }) => fieldsWithin(type).length > 0));
      });
    });
  }

  const compares = (relation: Relation): boolean =>
    relation.kind === "aggregate"
      ? relation.keys.some(isStruct)
      : ["sort", "setOperation"].includes(relation.kind) || (relation.kind === "opaque" && relation.tables.length > 0)
        ? columnsRead(relation).some(isStruct)
        : relation.kind === "apply" && relation.use.as !== "lateral" && relation.selected.some(isStruct);
  return (
    query.outputs.some(({ id }) => isStruct(id)) ||
    relationsOf(query).some((relation) => compares(relation) || expressionsOf(relation).some(takesWhole))
  );
}

/**
 * Text that goes straight into a table is parsed by that table's types, where they hold more than the batch's guess.
 * Otherwise `3.10` would be a number on its way to a column of text. Gives the new types, by source.
 */
export function typesFromTable(query: LogicalPlan, sources: Sources, table: readonly Column[]): Map<string, Column[]> {
  const retyped = new Map<string, Column[]>();
  const relations = relationsOf(query);

  function follow(id: string, to: SqlType): void {
    for (const relation of relations) {
      if (relation.kind === "setOperation") for (const from of relation.sources[id] ?? []) follow(from, to);
      if (relation.kind === "shared" && relation.names[id]) follow(relation.names[id], to);
      const name = relation.kind === "scan" && relation.names[id];
      if (!name) continue;
      const { guessed, fields = [] } = known(sources.get(relation.source));
      const guess = guessed?.includes(name) && named(fields, name)?.type;
      if (!guess) continue;
      const type = mapLeaves(
        guess,
        (leaf, other) => (typeof other === "string" && takesOver(other, leaf) ? other : leaf),
        to,
      );
      if (typeText(type) === typeText(guess)) continue;
      retyped.set(relation.source, [...(retyped.get(relation.source) ?? []), { name, type: typeText(settled(type)) }]);
    }
  }

  for (const { id, name } of query.outputs) {
    const own = named(table, name);
    if (own) follow(id, parseType(own.type));
  }
  return retyped;
}

function takesOver(table: string, guess: string): boolean {
  return guess === UNSEEN ? table !== '"NULL"' : guess !== "JSON" && widerLeaf(guess, table) === table;
}

/** SQL would take `T` for `t`, and give that column's values. */
export function mistakenName(root: QueryNode, sources: Sources): string | undefined {
  const fields = [...sources.values()].flatMap(({ fields = [] }) => fieldsWithin({ fields }));
  const renamed = fields.filter(({ name, spellings }) => spellings?.[0] && !spellings.includes(name));
  if (renamed.length === 0) return undefined;
  const parts = everythingIn(root);
  const aliases = new Set(parts.flatMap((part) => (part.class ? [] : [part.alias])));
  const used = new Set(
    parts.flatMap(({ column_names: names = [], type, children }: Partial<Expression>) => {
      if (/^(STRUCT|ARRAY)_EXTRACT$/.test(type ?? "")) return children?.[1]?.literal?.text;
      return names.filter((name, at) => at > 0 || names.length === 1 || !aliases.has(name));
    }),
  );
  const field = renamed.find(({ spellings = [] }) => used.has(spellings[0]));
  if (!field) return undefined;
  const problem = `The input has "${field.spellings?.[0]}" and another name that differs only in letter case`;
  return `${problem}, which SQL cannot tell apart. Write ${quoteName(field.name)} for "${field.spellings?.[0]}".`;
}

/** Where a query fails on a column of text, says what made it one. */
export function withNotes(message: string, nodes: readonly QueryNode[], sources: Sources): string {
  if (!message.includes("VARCHAR")) return message;
  const called = /'(\w+)\(/.exec(message)?.[1];
  const calls = everythingIn(nodes).filter((part) => called && part.function_name === called);
  const used = everythingIn(calls.length > 0 ? calls : nodes).flatMap(({ column_names: names = [] }) =>
    names.map((name) => ({ name })),
  );
  const notes = [...sources.values()]
    .flatMap(({ notes = new Map<string, string>() }) => [...notes])
    .filter(([name]) => named(used, name));
  return [...notes.slice(0, 3).map(([name, why]) => `"${name}" is text, because ${why}`), message].join("\n");
}
