/**
 * The binder turns DuckDB's syntax tree into relations. It works out only which column each name means: DuckDB prints
 * and types every expression. A query that it does not fully understand becomes an opaque relation, which is slower but
 * always correct.
 */
import { PermanentError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { type Column, nullRow, uniqueNames } from "../../../data/sql/sql-text.ts";
import { descendants, type Expr, expressionsOf, type Named, type Relation, type Typed } from "../plan/relation.ts";
import { isVolatile } from "./functions.ts";
import { bindOpaque } from "./opaque.ts";
import { isColumn, type Scope } from "./scope.ts";
import { bindSelect } from "./select.ts";
import { bindSetOperation } from "./set-operation.ts";
import {
  bareName,
  type Cte,
  contains,
  type Expression,
  everythingIn,
  NotUnderstood,
  notUnderstood,
  partsOf,
  printExpressions,
  type QueryNode,
  STAR,
  selectNode,
  type TableRef,
  tableRef,
} from "./syntax.ts";

export interface Bound {
  readonly relation: Relation;
  readonly outputs: readonly Named[];
}

/**
 * Limits the work. An opaque query's inputs are bound a second time, so nesting them doubles the work at each level.
 */
const TRIES_PER_QUERY = 8;

export class Binder {
  readonly types: Record<string, string> = {};
  readonly shared: Record<string, Relation> = {};
  expandsStructs = false;
  readonly #given = new Map<string, Bound>();
  readonly #ctes = new Map<string, Cte>();
  readonly #reads = new Map<string | undefined, number>();
  readonly #sharedOutputs = new Map<string, readonly Named[]>();
  #ids = 0;
  #triesLeft = 0;

  constructor(
    readonly db: DuckDb,
    private readonly sources: ReadonlyMap<string, readonly Column[]>,
    root: QueryNode,
  ) {
    for (const { cte_map, table_name } of everythingIn(root)) {
      if (cte_map) this.#triesLeft += TRIES_PER_QUERY;
      for (const cte of cte_map?.map ?? []) this.#ctes.set(cte.key, cte);
      if (table_name) this.#reads.set(table_name, (this.#reads.get(table_name) ?? 0) + 1);
    }
  }

  async query(node: QueryNode, outer?: Scope): Promise<Bound> {
    if (--this.#triesLeft < 0) notUnderstood("a deep nest of such parts");
    try {
      if (node.type === "SELECT_NODE") return await bindSelect(this, node, outer);
      return await bindSetOperation(this, node, outer);
    } catch (error) {
      if (!(error instanceof NotUnderstood)) throw error;
      return bindOpaque(this, { ...node, cte_map: { map: [] } }, error.message);
    }
  }

  /** Lets a query of the binder's own making read rows that have been bound already. */
  give(rows: Bound): TableRef {
    const name = this.newName("input");
    this.#given.set(name, asTable(rows));
    return { ...tableRef(name), alias: name };
  }

  /** A source or a CTE, with new ids. */
  async table(name: string): Promise<Bound> {
    const given = this.#given.get(name);
    if (given) return given;
    const source = this.sources.get(name);
    if (source) {
      const outputs = source.map((column) => ({ name: column.name, id: this.newColumn(column.name, column.type) }));
      const names = Object.fromEntries(outputs.map((column) => [column.id, column.name]));
      const scan = { name: this.newName(name), source: name, names, columns: Object.keys(names), conditions: [] };
      return { relation: { kind: "scan", ...scan }, outputs };
    }
    if (!this.#sharedOutputs.has(name)) {
      const bound = await this.#bindCte(known(this.#ctes.get(name)));
      if (this.#reads.get(name) === 1 || isCheapToRepeat(bound.relation)) return bound;
      this.shared[name] = bound.relation;
      this.#sharedOutputs.set(name, bound.outputs);
    }
    const names: Record<string, string> = {};
    const outputs = known(this.#sharedOutputs.get(name)).map((column) => {
      const id = this.newColumn(column.name, this.typeOf(column.id));
      names[id] = column.id;
      return { name: column.name, id };
    });
    const shared = { name: this.newName(name), source: name, names, columns: Object.keys(names) };
    return { relation: { kind: "shared", ...shared }, outputs };
  }

  async #bindCte(cte: Cte): Promise<Bound> {
    const { query_node: node, aliases } = cte.value;
    if (node.type !== "RECURSIVE_CTE_NODE") return asTable(await this.query(node), aliases);
    return bindOpaque(this, selectNode([STAR], tableRef(cte.key), [cte]), "a recursive CTE");
  }

  newName(like: string): string {
    const word = /[a-z][a-z\d_]{0,30}/.exec(like.toLowerCase())?.[0] ?? "value";
    return `${word.replace(/_\d+$/, "")}_${++this.#ids}`;
  }

  newColumn(like: string, type: string): string {
    const id = this.newName(like);
    this.types[id] = type;
    return id;
  }

  typeOf(id: string): string {
    return known(this.types[id]);
  }

  /** The id, if the expression is a column and nothing more. */
  idOf(expression: Expression): string | undefined {
    const name = bareName(expression);
    return name !== undefined && Object.hasOwn(this.types, name) ? name : undefined;
  }

  uses(expression: Expression): string[] {
    const names = partsOf(expression, isColumn).map(({ column_names }) => known(column_names?.[0]));
    return [...new Set(names.filter((name) => Object.hasOwn(this.types, name)))];
  }

  async print(expressions: readonly Expression[]): Promise<Expr[]> {
    const printed = await printExpressions(
      this.db,
      expressions.filter((expression) => !this.idOf(expression)),
    );
    return expressions.map((expression) => ({
      sql: this.idOf(expression) ?? known(printed.shift()),
      uses: this.uses(expression),
      volatile: contains(expression, isVolatile),
    }));
  }

  /** With `beside` set to an aggregate, the expressions must be aggregates. Otherwise none may be. */
  async typed(expressions: readonly Expression[], beside = "one"): Promise<Typed[]> {
    const printed = await this.print(expressions);
    const computed = printed.filter(({ sql }) => !Object.hasOwn(this.types, sql));
    const list = computed.map(({ sql }, index) => `${sql} AS "#${index}"`);
    const [, ...columns] =
      list.length > 0 ? await this.describe(`SELECT ${beside}, ${list.join(", ")} FROM ${this.rowOf(computed)}`) : [];
    if (columns.some(({ name }, index) => name !== `#${index}`)) notUnderstood("unnest of a struct");
    return printed.map((each) => ({ ...each, type: this.types[each.sql] ?? known(columns.shift()).type }));
  }

  /** A table of one row, with the columns that some expressions read. */
  rowOf(expressions: readonly Pick<Expr, "uses">[]): string {
    const ids = [...new Set(expressions.flatMap(({ uses }) => uses))];
    return `(${nullRow([{ name: "one", type: "INTEGER" }, ...ids.map((id) => ({ name: id, type: this.typeOf(id) }))])})`;
  }

  describe(query: string): Promise<Column[]> {
    return this.db.describe(query).catch((error) => {
      if (error instanceof PermanentError) notUnderstood("a part that cannot be typed on its own");
      throw error;
    });
  }
}

/** A query as another reads it: its first columns may be renamed, and no two have the same name. */
export function asTable({ relation, outputs }: Bound, aliases: readonly string[] = []): Bound {
  const names = uniqueNames(outputs.map(({ name }, index) => aliases[index] ?? name));
  return { relation, outputs: outputs.map(({ id }, index) => ({ id, name: known(names[index]) })) };
}

/** Reading it twice lets each reader have its own filters and columns. */
function isCheapToRepeat(relation: Relation): boolean {
  return descendants(relation).every(
    (each) => /^(scan|filter|project)$/.test(each.kind) && !expressionsOf(each).some(({ volatile }) => volatile),
  );
}
