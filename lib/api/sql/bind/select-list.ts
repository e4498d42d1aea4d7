// Writes out all that stands for several columns: `*`, `struct.*`, `columns(…)` and the `unnest` of a struct.
import { known } from "../../../core/known.ts";
import { nullRow } from "../../../data/sql/sql-text.ts";
import { fieldsOf, parseType, type SqlType } from "../../../data/sql/sql-types.ts";
import type { Binder } from "./binder.ts";
import { isAggregate, isSubquery, isVolatile } from "./functions.ts";
import { only, resolve, type Scope, type SelectItem, storedName } from "./scope.ts";
import {
  allOf,
  callOf,
  columnRef,
  constant,
  contains,
  type Expression,
  mapOperands,
  NotUnderstood,
  notUnderstood,
  operandsOf,
  partsOf,
  printQueries,
  rewrite,
  type Syntax,
  sameName,
  selectNode,
  tableRef,
} from "./syntax.ts";

interface Member {
  readonly name: string;
  readonly expression: Expression;
  readonly isAliased?: boolean;
}

export async function resolveItems(binder: Binder, list: readonly Expression[], scope: Scope): Promise<SelectItem[]> {
  const items: SelectItem[] = [];
  for (const written of list) {
    const add = (members: readonly Member[]): number =>
      items.push(...members.map((member) => ({ isAliased: false, ...member, written })));
    if (isStar(written) && !written.columns) {
      if (written.alias || written.expr) notUnderstood("* with an alias");
      add(expandStar(binder, written, scope));
    } else if (isFilteredStar(written)) {
      const all = expandStar(binder, known(partsOf(written, isStar)[0]), scope);
      if (written.alias || all.some(({ isAliased }) => isAliased)) notUnderstood("* with a pattern and new names");
      add(await matching(binder, written, all));
    } else {
      for (const { expression, name } of await expandColumns(binder, written, scope, items)) {
        const fields = await fieldsUnnested(binder, expression);
        const own = name ?? (written.alias || storedName(written, scope) || written.column_names?.at(-1));
        if (fields) add(fields);
        else items.push({ expression, name: own, isAliased: Boolean(name ?? written.alias), written });
      }
    }
  }
  return items;
}

/** A condition with `columns(…)` must hold for each. */
export async function resolveCondition(
  binder: Binder,
  written: Expression,
  scope: Scope,
  items: readonly SelectItem[],
): Promise<Expression> {
  const conjuncts = written.type === "CONJUNCTION_AND" ? known(written.children) : [written];
  const children: Expression[] = [];
  for (const conjunct of conjuncts) {
    children.push(...(await expandColumns(binder, conjunct, scope, items)).map(({ expression }) => expression));
  }
  return allOf(children);
}

function isStar(part: Syntax): boolean {
  return part.class === "STAR";
}

/** Such as `* like 'day%'`. */
export function isFilteredStar(part: Syntax): boolean {
  const first = part.arguments?.[0]?.expression;
  return (
    first !== undefined && isStar(first) && !first.columns && /~~|^regexp_full_match$/.test(part.function_name ?? "")
  );
}

function expandStar(binder: Binder, star: Expression, scope: Scope): Member[] {
  const { exclude_list = [], qualified_exclude_list = [], replace_list = [], rename_list = [] } = star;
  if (rename_list.some(({ key }) => key.table)) notUnderstood("a qualified RENAME");
  const members = membersOf(binder, star.relation_name, scope);
  const excluded = qualified_exclude_list.map(({ table, column }) => {
    // With `using`, one column of the star stands for those of both tables.
    const alike = scope.tables.flatMap(({ columns }) => columns).filter(({ name }) => sameName(name, column));
    if (!alike.every(({ id }) => scope.star.some((each) => each.id === id))) notUnderstood("a qualified EXCLUDE");
    return binder.idOf(resolve(columnRef(table, column), scope)) ?? notUnderstood("a qualified EXCLUDE");
  });
  // Which of two columns of one name is meant depends on how their tables were joined.
  for (const name of [...replace_list.map(({ key }) => key), ...rename_list.map(({ key }) => key.column)]) {
    only(members, name);
  }
  return members
    .filter(({ name }) => !exclude_list.some((each) => sameName(each, name)))
    .filter(({ expression }) => !excluded.includes(binder.idOf(expression) ?? ""))
    .map(({ name, expression }) => {
      const replaced = replace_list.find(({ key }) => sameName(key, name));
      const newName = rename_list.find(({ key }) => sameName(key.column, name))?.value ?? replaced?.key;
      return {
        name: newName ?? name,
        expression: replaced ? resolve(replaced.value, scope) : expression,
        isAliased: newName !== undefined,
      };
    });
}

/** The columns of all tables, those of one, or a struct's fields. */
function membersOf(binder: Binder, owner: string | undefined, scope: Scope): Member[] {
  const [table, ...more] = scope.tables.filter(({ alias }) => sameName(alias, owner));
  if (!owner || (table && more.length === 0)) {
    return (owner ? known(table).columns : scope.star).map(({ name, id }) => ({ name, expression: columnRef(id) }));
  }
  const column = table ? undefined : only(scope.star, owner);
  const fields = column ? fieldsOf(parseType(binder.typeOf(column.id))) : [];
  if (!column || fields.length === 0) return notUnderstood(`${owner}.*`);
  binder.expandsStructs = true;
  return fields.map(({ name }) => ({ name, expression: columnRef(column.id, name) }));
}

/** The expression once for each column of its `columns(…)`, or just once. */
export async function expandColumns(
  binder: Binder,
  written: Expression,
  scope: Scope,
  items: readonly SelectItem[],
): Promise<{ expression: Expression; name?: string }[]> {
  if (!contains(written, isStar)) return [{ expression: resolve(written, scope, items) }];
  // Marks stand for what has been resolved already, while the rest is.
  const resolved: Expression[] = [];
  const mark = ({ expression }: Member): Expression => ({ class: "MARK", type: String(resolved.push(expression) - 1) });
  const finish = (marked: Expression): Expression =>
    rewrite(resolve(marked, scope, items), (part) => (part.class === "MARK" ? resolved[Number(part.type)] : undefined));

  const unpacked = new Map<Expression, Expression[]>();
  for (const part of partsOf(written, ({ type }) => type === "OPERATOR_UNPACK")) {
    unpacked.set(part, (await columnsOf(binder, known(operandsOf(part)[0]), scope)).map(mark));
  }
  const expression = spliced(written, unpacked);
  const [star] = partsOf(expression, isStar);
  if (!star) return [{ expression: finish(expression) }];
  const columns = await columnsOf(binder, star, scope);
  const { alias } = written;
  const names = alias?.includes("\\") ? await namesGiven(binder, { ...star, alias }, columns) : [];
  if (names.length > 0 && names.length !== columns.length) notUnderstood("COLUMNS of two tables, with a pattern");
  return columns.map((column, index) => ({
    expression: finish(rewrite(expression, (part) => (isStar(part) ? mark(column) : undefined))),
    name: names[index] ?? (alias || column.name),
  }));
}

async function columnsOf(binder: Binder, star: Expression, scope: Scope): Promise<Member[]> {
  if (!star.columns || star.rename_list?.length) notUnderstood("* inside an expression");
  const all = expandStar(binder, star, scope);
  if (!star.expr) return all;
  // A lambda's list of names is a star too.
  if (partsOf(star.expr, isStar).some((inner) => expandStar(binder, inner, scope).length !== all.length)) {
    notUnderstood("COLUMNS of a part of *");
  }
  return matching(binder, star, all);
}

/** Puts several operands in the place of each `*columns(…)`. */
function spliced(part: Expression, unpacked: ReadonlyMap<Expression, Expression[]>): Expression {
  if (isStar(part)) return part;
  const { children, arguments: given } = part;
  const flat = {
    ...part,
    ...(children && { children: children.flatMap((child) => unpacked.get(child) ?? child) }),
    ...(given && {
      arguments: given.flatMap(
        (each) => unpacked.get(each.expression)?.map((expression) => ({ ...each, expression })) ?? each,
      ),
    }),
  };
  return mapOperands(flat, (operand) => spliced(operand, unpacked));
}

/** DuckDB says which names a pattern, a list or a lambda picks. */
async function matching(binder: Binder, picker: Expression, members: readonly Member[]): Promise<Member[]> {
  const names = await namesGiven(binder, { ...picker, alias: "" }, members);
  return members.filter(({ name }) => names.some((each) => sameName(each, name)));
}

async function namesGiven(binder: Binder, item: Expression, members: readonly Member[]): Promise<string[]> {
  const bare = { relation_name: "", exclude_list: [], qualified_exclude_list: [], replace_list: [] };
  const unqualified = rewrite(item, (part) => (isStar(part) ? { ...part, ...bare } : undefined));
  const [sql] = await printQueries(binder.db, [selectNode([unqualified], tableRef("members"))]);
  const columns = [...new Map(members.map(({ name }) => [name.toLowerCase(), { name, type: "INTEGER" }])).values()];
  return (await binder.describe(`WITH members AS (${nullRow(columns)}) ${sql}`)).map(({ name }) => name);
}

/** If it is an `unnest` that reaches a struct, the fields that it gives. Lists count first towards its depth. */
async function fieldsUnnested(binder: Binder, call: Expression): Promise<Member[] | undefined> {
  const [first, ...options] = call.arguments ?? [];
  if (!first || call.class !== "FUNCTION" || !/^(unnest|unlist)$/i.test(call.function_name ?? "")) return undefined;
  if (contains(first.expression, (part) => isSubquery(part) || isVolatile(part))) return undefined;
  const option = (name: string): string | undefined =>
    options.find((each) => sameName(each.name, name))?.expression.literal?.text;
  const [recursive, maxDepth] = [option("recursive"), option("max_depth")];
  if (options.length !== [recursive, maxDepth].filter(Boolean).length) return undefined;
  const depth = maxDepth ? Number(maxDepth) : recursive === "true" ? Infinity : 1;
  const typed = await binder
    .typed([first.expression], contains(first.expression, isAggregate) ? "count(*)" : undefined)
    .catch((error) => {
      if (error instanceof NotUnderstood) return [];
      throw error;
    });
  let type = parseType(typed[0]?.type ?? "UNKNOWN");
  let lists = 0;
  for (; lists < depth && typeof type === "object" && "list" in type; lists++) type = type.list;
  if (lists === depth || fieldsOf(type).length === 0) return undefined;

  binder.expandsStructs = true;
  const leaves = (struct: Expression, of: SqlType, levels: number): Member[] =>
    fieldsOf(of).flatMap(({ name, type: inner }) => {
      const expression = callOf("struct_extract", struct, constant("STRING", name));
      return levels > 1 && fieldsOf(inner).length > 0 ? leaves(expression, inner, levels - 1) : { name, expression };
    });
  const levels = { name: "max_depth", expression: { ...constant("INTEGER", String(lists)), alias: "max_depth" } };
  return leaves(lists > 0 ? { ...call, arguments: [first, levels] } : first.expression, type, depth - lists);
}
