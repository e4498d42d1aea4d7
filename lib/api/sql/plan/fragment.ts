import { selectList } from "../../../data/sql/sql-text.ts";
import type { Expr, NamedExpr, SortKey } from "./relation.ts";
import { type Input, type Sieve, THIS_TASK } from "./stage.ts";

/**
 * A stage under construction. Its SQL gives the right rows when run once on all of its inputs. It also does when run on
 * each share that `spreads` allows, with the results combined. Every rule must preserve both.
 */
export interface Fragment {
  readonly from: string;
  readonly where: readonly string[];
  readonly columns: readonly string[];
  readonly inputs: readonly Input[];
  /** Empty if it runs in one task. The branches of a `union all` each have their own tasks. */
  readonly spreads: readonly Spread[];
  /** Rows with equal values of these are in the same task. */
  readonly hashedOn?: readonly HashKey[];
  readonly sieves: readonly Sieve[];
  /** It comes from an `order by`, which what follows may rely on. */
  readonly isOrdered: boolean;
  /** Every task that ran it would get the same rows, at little more than the cost of reading them. */
  readonly isRepeatable: boolean;
  readonly isVolatile: boolean;
  /** Why it needs all the rows of a group at once, if it does. */
  readonly holdsGroups?: string | undefined;
  /** The bytes of its inputs. Infinite until they are known. */
  readonly reads: number;
  /** Estimates: the bytes of its rows, and the share of its table's rows that filters have left. */
  readonly bytes: number;
  readonly kept: number;
}

/** Inputs that are shared out between tasks. Inputs that are in no spread are copied to every task. */
export interface Spread {
  readonly by: "partition" | "bucket";
  /** By bucket, each task takes the same buckets of them all. */
  readonly inputs: readonly Input[];
  /** A bucket of this input may be split between tasks, which each take the whole of the others' bucket. */
  readonly skewed?: Input;
  /** Past these bytes it is split even if the others are as large. */
  readonly most?: number;
  /** The order of its tasks means nothing, so the longest start first and none runs on alone at the end. */
  readonly isLargestFirst?: boolean;
}

export interface HashKey {
  /** Expressions that are equal in every row. */
  readonly spellings: readonly string[];
  /** The type that it is hashed as, since equal values of two types have different hashes. */
  readonly as: string;
}

export function isWhole({ spreads }: Fragment): boolean {
  return spreads.length === 0;
}

/** The same SQL on all of its inputs. */
export function asWhole(fragment: Fragment): Fragment {
  return { ...fragment, spreads: [], hashedOn: undefined };
}

export function selectFrom({ from, where }: Fragment, items: readonly string[]): string {
  return `SELECT ${selectList(items)} FROM ${from}${where.length > 0 ? ` WHERE ${where.join(" AND ")}` : ""}`;
}

/** Empty if there are no keys. */
export function orderBy(keys: readonly SortKey[]): string {
  return keys.length > 0 ? `ORDER BY ${keys.map(({ id, direction }) => `${id} ${direction}`).join(", ")}` : "";
}

/** As one side of a join. */
export function asTable(fragment: Fragment): string {
  return fragment.where.length > 0 ? `(${selectFrom(fragment, fragment.columns)})` : fragment.from;
}

/** Puts a query of the fragment on top of it. */
export function wrapped(fragment: Fragment, query: string, columns: readonly string[]): Fragment {
  const bytes = (fragment.bytes * Math.max(1, columns.length)) / Math.max(1, fragment.columns.length);
  return { ...fragment, from: `(${query})`, where: [], columns, bytes };
}

export function itemsOf(columns: readonly string[], definitions: readonly NamedExpr[]): string[] {
  const defined = new Set(definitions.map(({ id }) => id));
  return [...columns.filter((id) => !defined.has(id)), ...definitions.map(({ sql, id }) => `${sql} AS ${id}`)];
}

export function projected(fragment: Fragment, columns: readonly string[], definitions: readonly NamedExpr[]): Fragment {
  if (definitions.length === 0) return { ...fragment, columns };
  return wrapped(evaluating(fragment, definitions), selectFrom(fragment, itemsOf(columns, definitions)), columns);
}

/** The columns that together give a row's place, with their types. */
export const PLACE = { task_index: "INTEGER", row_in_task: "BIGINT" };
export const BY_PLACE = Object.keys(PLACE).map((id): SortKey => ({ id, direction: "ASC NULLS LAST" }));

export const PLACE_NUMBER = "(CAST(task_index AS BIGINT) << 40) + row_in_task";

/** Adds each row's place. It counts as volatile, since another attempt could put ties in another order. */
export function numbered(fragment: Fragment): Fragment {
  const items = [...fragment.columns, `(FROM ${THIS_TASK}) AS task_index`, "row_number() OVER () AS row_in_task"];
  const columns = [...fragment.columns, ...Object.keys(PLACE)];
  return { ...wrapped(fragment, selectFrom(fragment, items), columns), isRepeatable: false, isVolatile: true };
}

export function evaluating(fragment: Fragment, expressions: readonly Expr[]): Fragment {
  return expressions.some(({ volatile }) => volatile)
    ? { ...fragment, isRepeatable: false, isVolatile: true }
    : fragment;
}

export function narrowed(fragment: Fragment, share: number): Fragment {
  return { ...fragment, bytes: fragment.bytes * share, kept: fragment.kept * share };
}

/** What is true of any SQL that reads several fragments. It runs in one task, until the caller says otherwise. */
export function combined(parts: readonly Fragment[], from: string, columns: readonly string[]): Fragment {
  return {
    from,
    where: [],
    columns,
    inputs: [...new Map(parts.flatMap(({ inputs }) => inputs).map((input) => [input.name, input])).values()],
    spreads: [],
    sieves: [...new Set(parts.flatMap(({ sieves }) => sieves))],
    isOrdered: false,
    isRepeatable: parts.every(({ isRepeatable }) => isRepeatable),
    isVolatile: parts.some(({ isVolatile }) => isVolatile),
    holdsGroups: parts.find(({ holdsGroups }) => holdsGroups)?.holdsGroups,
    reads: sum(parts.map(({ reads }) => reads)),
    bytes: sum(parts.map(({ bytes }) => bytes)),
    kept: 1,
  };
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
