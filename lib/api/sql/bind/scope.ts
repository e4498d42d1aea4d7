// Which column a name means. These are DuckDB's rules, and where two of them could apply the binder gives up.
import { known } from "../../../core/known.ts";
import type { Named } from "../plan/relation.ts";
import { BARE, calls, isUnnest, isVolatile, NAMING } from "./functions.ts";
import {
  bareName,
  callOf,
  columnRef,
  contains,
  type Expression,
  mapOperands,
  notUnderstood,
  partsOf,
  sameName,
} from "./syntax.ts";

export interface Scope {
  readonly tables: readonly { readonly alias: string; readonly columns: readonly Named[] }[];
  /** What `*` gives, and what a name without a table is looked up in. */
  readonly star: readonly Named[];
  /** The aliases in the select list, which hide the columns of enclosing queries. */
  readonly aliases?: readonly string[];
  readonly outer?: Scope;
}

/** An entry of the select list, with ids for its names. */
export interface SelectItem {
  readonly expression: Expression;
  /** Absent where DuckDB would name it after `written`. */
  readonly name?: string;
  readonly isAliased: boolean;
  readonly written: Expression;
}

/** Puts ids in place of names. A column comes before an alias, and either before a column of an enclosing query. */
export function resolve(expression: Expression, scope: Scope, items: readonly SelectItem[] = []): Expression {
  function visit(written: Expression, parameters: readonly string[]): Expression {
    const part = undotted(written);
    check(part);
    if (part.syntax_type === "LAMBDA_KEYWORD") {
      const more = partsOf(known(part.lhs), isColumn).map((each) => known(bareName(each)));
      if (more.some((name) => /_\d+$/.test(name) || isKnown(name, scope))) notUnderstood("a lambda that hides a name");
      return { ...part, alias: "", expr: visit(known(part.expr ?? undefined), [...parameters, ...more]) };
    }
    if (calls(part, NAMING) && part.arguments?.some(({ name }) => !name))
      return visit(withNames(part, scope), parameters);
    if (!part.column_names) return { ...mapOperands(part, (operand) => visit(operand, parameters)), alias: "" };
    const [first] = part.column_names;
    if (parameters.some((name) => sameName(name, first))) return part;
    return lookUp(part.column_names, scope, items);
  }
  return visit(expression, []);
}

export function isColumn(part: Expression): boolean {
  return part.class === "COLUMN_REF";
}

/** `name.upper()` is `upper(name)`, unless the name is a schema's. */
export function undotted(part: Expression): Expression {
  const path = part.qualified_name?.path ?? [];
  if (part.class !== "FUNCTION" || path.length < 2 || SCHEMAS.test(known(path[0]))) return part;
  const first = { name: "", expression: columnRef(...path.slice(0, -1)) };
  const unqualified = { schema: "", catalog: "", qualified_name: { path: path.slice(-1) } };
  return { ...part, ...unqualified, arguments: [first, ...(part.arguments ?? [])] };
}

const SCHEMAS = /^(main|temp|system|memory|pg_catalog|information_schema)$/i;

function check(part: Expression): void {
  if (part.class === "STAR") notUnderstood("* or COLUMNS in this place");
  if (part.class === "POSITIONAL_REFERENCE") notUnderstood("a column's position");
  if ((part.qualified_name?.path.length ?? 0) > 1) notUnderstood("a function called with its schema");
}

/** `struct_pack(a)` is `struct_pack(a := a)`. In another letter case, the field's name would depend on the clause. */
function withNames(call: Expression, scope: Scope): Expression {
  const named = call.arguments?.map(({ name, expression }) => {
    const written = expression.column_names?.at(-1);
    if (name) return { name, expression };
    const isClear = sameName(call.function_name, "struct_pack") && written && storedName(expression, scope) === written;
    return isClear ? { name: written, expression } : notUnderstood(`${call.function_name}`);
  });
  return { ...call, arguments: named };
}

/** If the expression names a column of the query's own tables, that column's name as its table spells it. */
export function storedName({ column_names: names = [] }: Expression, scope: Scope): string | undefined {
  const [first, second, ...fields] = names;
  const own = scope.tables.filter(({ alias }) => second === undefined || sameName(alias, first));
  const columns = own.flatMap((table) => table.columns).filter(({ name }) => sameName(name, second ?? first));
  // The column of a full join's `using` is neither table's.
  const meant = columns.find(({ id }) => second !== undefined || scope.star.some((each) => each.id === id));
  return fields.length === 0 ? meant?.name : undefined;
}

function lookUp(names: readonly string[], scope: Scope, items: readonly SelectItem[]): Expression {
  const [first = "", second, ...fields] = names;
  const tables = scope.tables.filter(({ alias }) => sameName(alias, first));
  const inTable = only(
    tables.flatMap(({ columns }) => columns),
    second,
  );
  if (inTable) return columnRef(inTable.id, ...fields);
  const column = only(scope.star, first);
  if (column && (second === undefined || tables.length === 0)) return columnRef(column.id, ...names.slice(1));
  const isAlias = scope.aliases?.some((alias) => sameName(alias, first));
  if (second === undefined && tables.length === 1 && !isAlias) return rowOf(known(tables[0]).columns);
  const aliased = second === undefined && tables.length === 0 ? aliasOf(first, items) : undefined;
  if (aliased) return aliased;
  const isHidden = tables.length > 0 || isAlias;
  if (scope.outer && !isHidden) return lookUp(names, scope.outer, []);
  if (!isHidden && names.length === 1 && BARE.has(first.toLowerCase())) return columnRef(first);
  return notUnderstood(`the name ${names.join(".")}`);
}

/** What a table's name stands for in an expression. */
function rowOf(columns: readonly Named[]): Expression {
  return { ...callOf("struct_pack"), arguments: columns.map(({ name, id }) => ({ name, expression: columnRef(id) })) };
}

export function aliasOf(name: string, items: readonly SelectItem[]): Expression | undefined {
  const expression = only(
    items.filter(({ isAliased }) => isAliased),
    name,
  )?.expression;
  const cannotRepeat = expression && contains(expression, (part) => isVolatile(part) || isUnnest(part));
  return cannotRepeat ? notUnderstood(`the alias ${name}`) : expression;
}

export function only<T extends { readonly name?: string }>(all: readonly T[], name?: string): T | undefined {
  const [match, ...more] = all.filter((each) => sameName(each.name, name));
  return more.length > 0 ? notUnderstood(`two columns named ${name}`) : match;
}

function isKnown(name: string, scope: Scope | undefined): boolean {
  if (!scope) return false;
  const names = [...scope.star.map((column) => column.name), ...scope.tables.map(({ alias }) => alias)];
  return [...names, ...(scope.aliases ?? [])].some((each) => sameName(each, name)) || isKnown(name, scope.outer);
}
