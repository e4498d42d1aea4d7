/**
 * A query as the planner sees it. DuckDB has parsed and typed it, and each expression is SQL text that the planner
 * only moves about. Every column has an id that is unique in the query and needs no quotes, so a piece of SQL means
 * the same wherever it is put.
 */
export interface LogicalPlan {
  readonly root: Relation;
  /** The root's columns in the order of the result, under the result's names. */
  readonly outputs: readonly Named[];
  /** Relations that are read more than once, and so are computed first. */
  readonly shared: Readonly<Record<string, Relation>>;
  readonly types: Readonly<Record<string, string>>;
  /** It asks for all the fields of some struct, which its expressions then name one by one. */
  readonly expandsStructs?: boolean;
  /**
   * For a save: rows that agree in these columns go to one task or, if they are many and `maySplit`, to a few. With no
   * columns, a task takes about so many bytes.
   */
  readonly files?: { readonly by: readonly string[]; readonly bytes?: number; readonly maySplit: boolean };
}

export interface Named {
  readonly name: string;
  readonly id: string;
}

export interface Expr {
  readonly sql: string;
  /** The ids of the columns that it reads. */
  readonly uses: readonly string[];
  /** It may give another value each time, so it is never moved or repeated. */
  readonly volatile?: boolean;
}

export interface Typed extends Expr {
  readonly type: string;
}

export interface NamedExpr extends Expr {
  readonly id: string;
  /** It only casts a branch of a set operation to the type that all branches share. */
  readonly isImplied?: boolean;
}

export interface Equality {
  readonly left: Typed;
  readonly right: Typed;
  readonly matchesNulls: boolean;
}

/** A column compared with constants, which a row group's least and greatest values may rule out. */
export interface Limit {
  readonly id: string;
  readonly operator: "=" | "<=" | ">=";
  /** A row passes only if the comparison holds for one of these. */
  readonly values: readonly string[];
}

export interface Condition extends Expr {
  readonly equality?: Equality;
  readonly limits?: readonly Limit[];
  /** Some row could make it throw, as a cast can. */
  readonly mayFail?: boolean;
  /** For one that may fail, SQL that passes the rows that would make it. */
  readonly lenient?: string;
}

interface Base {
  /** The ids of the columns that it gives. */
  readonly columns: readonly string[];
  /** It is a subquery in `from`, or a CTE. Its author may rely on it to keep rows from the query that reads it. */
  readonly isDerived?: boolean;
}

export interface Scan extends Base {
  readonly kind: "scan";
  readonly name: string;
  readonly source: string;
  /** The source's name for each id. */
  readonly names: Readonly<Record<string, string>>;
  /** What the filter above it will ask, so that files and row groups can be left unread. */
  readonly conditions: readonly Condition[];
}

export interface Shared extends Base {
  readonly kind: "shared";
  readonly name: string;
  readonly source: string;
  /** The shared relation's id for each id. */
  readonly names: Readonly<Record<string, string>>;
}

export interface Filter extends Base {
  readonly kind: "filter";
  readonly input: Relation;
  readonly conditions: readonly Condition[];
  /** Nothing above it may be evaluated on a row that is dropped below it. */
  readonly isFence?: boolean;
}

/** Adds columns. */
export interface Project extends Base {
  readonly kind: "project";
  readonly input: Relation;
  readonly definitions: readonly NamedExpr[];
  /** Its definitions decide how many rows there are, even those that nobody reads. */
  readonly unnests: boolean;
}

export interface Window extends Base {
  readonly kind: "window";
  readonly input: Relation;
  readonly definitions: readonly WindowCall[];
  /** What every one of them is partitioned by. */
  readonly keys: readonly Typed[];
  /** If they are all running or sliding, what they are ordered by. Without keys, they go by the order of the rows. */
  readonly order?: readonly SortKey[];
}

/** A window over all rows can be spread if it is a total, running or sliding. */
export interface WindowCall extends NamedExpr {
  /** The aggregate of all rows that it gives to each. */
  readonly total?: AggregateCall;
  readonly running?: Running;
  readonly sliding?: Sliding;
  /** It takes rows that tie in the order they come, and so is ordered last by each row's place. */
  readonly readsPlace?: boolean;
}

export interface Sliding {
  /** The most rows that it looks back or ahead. */
  readonly reach: number;
  /** The window over one block of numbered rows. */
  readonly sql: string;
}

/** How a task that has one range of the rows, in order, makes up for the rest. */
export interface Running {
  /** Aggregates of the rows before the task's, or of all rows. */
  readonly carried: readonly Carried[];
  /** The window over the task's own rows, corrected by those. */
  readonly sql: string;
}

export interface Carried {
  readonly id: string;
  readonly of: "earlier" | "all";
  readonly steps: TwoSteps;
}

export interface TwoSteps {
  /** An aggregate of some of a group's rows, and the type that it is stored as. */
  readonly partial: string;
  readonly type: string;
  /** Joined by a column of those, this SQL aggregates them, in any order, into the result. */
  readonly merge: readonly string[];
  /** It is such as `first`, so they must after all be in the order of the rows. */
  readonly needsOrder?: boolean;
}

/** An aggregate that follows from a tally: a table with a row for each value, and how many times it occurs. */
export interface FromTally {
  /** Calls that have the same value and filter share its id, after which `tallyColumns` names the tally's others. */
  readonly value: NamedExpr & Typed;
  readonly filter?: Expr | undefined;
  /** A sort key that says which value counts as seen first. Without it, the rows' own order does. */
  readonly order?: Expr | undefined;
  /** For a quantile, how far up the sorted values it looks. Its tally is shared only with other quantiles. */
  readonly fractions?: readonly number[];
  /** Aggregates of the tally, and the SQL that makes the result of them. */
  readonly parts: readonly (AggregateCall & Typed)[];
  readonly sql: string;
}

/** `upTo` counts the values that are not null and no greater, and `total` all of those. `seenAt` orders first sightings. */
export function tallyColumns(value: string): Record<"times" | "upTo" | "total" | "seenAt", string> {
  return { times: `times_${value}`, upTo: `up_to_${value}`, total: `total_${value}`, seenAt: `seen_at_${value}` };
}

export interface AggregateCall extends NamedExpr {
  readonly twoSteps?: TwoSteps;
  readonly fromTally?: FromTally;
  readonly ignoresDuplicates?: boolean;
  /** It is `grouping()`, which reads the keys and not the rows. */
  readonly isGrouping?: boolean;
}

export interface Aggregate extends Base {
  readonly kind: "aggregate";
  readonly input: Relation;
  readonly keys: readonly string[];
  /** Present for `rollup`, `cube` and `grouping sets`. */
  readonly sets?: readonly (readonly string[])[];
  readonly calls: readonly AggregateCall[];
}

/** A right join is written as a left join. */
export interface Join extends Base {
  readonly kind: "join";
  readonly type: "INNER" | "LEFT" | "FULL" | "SEMI" | "ANTI" | "ASOF" | "ASOF LEFT";
  readonly left: Relation;
  readonly right: Relation;
  readonly conditions: readonly Condition[];
}

/** Evaluates a subquery for each row of its input, whose columns the subquery may read. */
export interface Apply extends Base {
  readonly kind: "apply";
  readonly input: Relation;
  readonly subquery: Relation;
  /** The subquery's select list. */
  readonly selected: readonly string[];
  readonly use: SubqueryUse;
}

/**
 * `before` is the SQL in front of the subquery, such as `EXISTS` or `x = ANY`. With `members`, it is
 * `(members) IN (subquery)`, or for a filter that `isNegated`, `NOT IN`.
 */
export type SubqueryUse =
  | { readonly as: "column"; readonly before: Condition; readonly members?: readonly Typed[]; readonly id: string }
  | {
      readonly as: "filter";
      readonly before: Condition;
      readonly members?: readonly Typed[];
      readonly isNegated: boolean;
    }
  | { readonly as: "lateral"; readonly keepsUnmatched: boolean; readonly on: Expr };

export interface SetOperation extends Base {
  readonly kind: "setOperation";
  readonly operator: "UNION ALL" | "INTERSECT" | "INTERSECT ALL" | "EXCEPT" | "EXCEPT ALL";
  readonly inputs: readonly Relation[];
  /** For each id, the column of each input that it comes from, which has its type already. */
  readonly sources: Readonly<Record<string, readonly string[]>>;
}

export interface SortKey {
  readonly id: string;
  readonly direction: `${"ASC" | "DESC"} NULLS ${"FIRST" | "LAST"}`;
}

/** `order by`, `limit`, or both. */
export interface Sort extends Base {
  readonly kind: "sort";
  readonly input: Relation;
  readonly keys: readonly SortKey[];
  readonly limit?: number;
  readonly offset: number;
}

export interface Sample extends Base {
  readonly kind: "sample";
  readonly input: Relation;
  /** As DuckDB takes it. */
  readonly clause: string;
  readonly size: number;
  /** A share is so many in a hundred of all rows. A chance is that, for each row. */
  readonly unit: "rows" | "share" | "chance";
  readonly seed?: string | undefined;
  /** With a seed, all the columns of its input, whose values decide what each row draws. */
  readonly drawnBy: readonly string[];
}

/** SQL that the planner does not look into. Unless it says otherwise, it runs in one task, on the whole of its inputs. */
export interface Opaque extends Base, Expr {
  readonly kind: "opaque";
  /** One for each column of `sql`. */
  readonly ids: readonly string[];
  readonly inputs: readonly Relation[];
  /** What `sql` calls each input and its columns. */
  readonly tables: readonly { readonly name: string; readonly columns: readonly Named[] }[];
  /** What keeps it from being cut. Absent for `values` and table functions, which read no table. */
  readonly reason?: string;
  /** It takes the rows of its one input one by one, and so can run on each share of them after all. */
  readonly isRowwise?: boolean;
  /** It takes them group by group, and these columns of that input say which group a row is in. */
  readonly keys?: readonly string[];
}

/** The reason of a query that is opaque because stored rows have no collation. */
export const COLLATION = "a collation";

export type Relation =
  Scan | Shared | Filter | Project | Window | Aggregate | Join | Apply | SetOperation | Sort | Sample | Opaque;

export function childrenOf(relation: Relation): readonly Relation[] {
  if (relation.kind === "join") return [relation.left, relation.right];
  if (relation.kind === "apply") return [relation.input, relation.subquery];
  if ("inputs" in relation) return relation.inputs;
  return "input" in relation ? [relation.input] : [];
}

export function mapChildren(relation: Relation, map: (child: Relation) => Relation): Relation {
  if (relation.kind === "join") return { ...relation, left: map(relation.left), right: map(relation.right) };
  if (relation.kind === "apply") return { ...relation, input: map(relation.input), subquery: map(relation.subquery) };
  if ("inputs" in relation) return { ...relation, inputs: relation.inputs.map((input) => map(input)) };
  return "input" in relation ? { ...relation, input: map(relation.input) } : relation;
}

export function descendants(relation: Relation): Relation[] {
  return [relation, ...childrenOf(relation).flatMap(descendants)];
}

export function relationsOf(query: LogicalPlan): Relation[] {
  return [query.root, ...Object.values(query.shared)].flatMap(descendants);
}

export function expressionsOf(relation: Relation): readonly Expr[] {
  switch (relation.kind) {
    case "filter":
    case "join":
      return relation.conditions;
    case "project":
    case "window":
      return relation.definitions;
    case "aggregate":
      return relation.calls;
    case "apply":
      return [relation.use.as === "lateral" ? relation.use.on : relation.use.before];
    case "opaque":
      return [relation];
    default:
      return [];
  }
}

/** The columns that a relation reads itself, apart from those that it passes on. */
export function columnsRead(relation: Relation): string[] {
  const read = expressionsOf(relation).flatMap(({ uses }) => uses);
  switch (relation.kind) {
    case "aggregate":
      return [...read, ...relation.keys];
    case "apply":
      return [...read, ...relation.selected, ...outerColumns(relation.subquery)];
    case "setOperation":
      return Object.values(relation.sources).flat();
    case "sort":
      return relation.keys.map(({ id }) => id);
    case "sample":
      return [...relation.drawnBy];
    case "opaque":
      return [...read, ...relation.tables.flatMap(({ columns }) => columns.map(({ id }) => id))];
    default:
      return read;
  }
}

const outerColumnsOf = new WeakMap<Relation, readonly string[]>();

/** The columns of an enclosing query that a relation reads. */
export function outerColumns(relation: Relation): readonly string[] {
  let outer = outerColumnsOf.get(relation);
  if (!outer) {
    const children = childrenOf(relation);
    const given = new Set(children.flatMap(({ columns }) => columns));
    outer = [...new Set([...columnsRead(relation), ...children.flatMap(outerColumns)])].filter((id) => !given.has(id));
    outerColumnsOf.set(relation, outer);
  }
  return outer;
}

export function readsOnly({ uses }: Pick<Expr, "uses">, columns: readonly string[]): boolean {
  return uses.every((id) => columns.includes(id));
}

export function filtered(input: Relation, conditions: readonly Condition[]): Relation {
  return conditions.length === 0 ? input : { kind: "filter", input, conditions, columns: input.columns };
}

export function joined(type: Join["type"], left: Relation, right: Relation, conditions: readonly Condition[]): Join {
  const columns = type === "SEMI" || type === "ANTI" ? left.columns : [...left.columns, ...right.columns];
  return { kind: "join", type, left, right, conditions, columns };
}

/** The equalities between two sets of columns, each turned so that its left reads the first set. */
export function equalitiesBetween(
  conditions: readonly Condition[],
  left: readonly string[],
  right: readonly string[],
): Equality[] {
  return conditions
    .flatMap(({ equality }) =>
      equality ? [equality, { ...equality, left: equality.right, right: equality.left }] : [],
    )
    .filter((equality) => readsOnly(equality.left, left) && readsOnly(equality.right, right));
}
