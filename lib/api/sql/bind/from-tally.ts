// How an aggregate follows from a tally of its values. `plan/tallies.ts` makes the tally.
import { known } from "../../../core/known.ts";
import { canBeCarried } from "../../../data/sql/carriers.ts";
import { isPlain } from "../plan/hash-keys.ts";
import { type Expr, type FromTally, type Typed, tallyColumns } from "../plan/relation.ts";
import { mergedBy } from "../plan/running.ts";
import { sortedAs, sortKeyOf } from "../plan/sorts.ts";
import type { Binder } from "./binder.ts";
import { directionOf } from "./modifiers.ts";
import { quantileOf } from "./quantiles.ts";
import { columnRef, type Expression, type Order, rewrite, spelling } from "./syntax.ts";
import { twoStepsOf } from "./two-steps.ts";

export type Tallied = Pick<FromTally, "value" | "filter" | "order">;
export type Recipe = Pick<FromTally, "parts" | "sql" | "fractions">;

/** A call, with the value that it aggregates apart from its other arguments. */
interface Asked {
  readonly call: Expression;
  readonly name: string;
  readonly argument: Expression;
  readonly rest: readonly Expression[];
  readonly orders: readonly Order[];
  /** Its value is in its order, as in `percentile_cont(0.9) within group (order by x)`. */
  readonly isWithin: boolean;
}

const ARGUMENTS_WITHIN_GROUP = new Map(Object.entries({ mode: 0, quantile_cont: 1, quantile_disc: 1 }));
const QUANTILES = /^(median|quantile|quantile_cont|quantile_disc)$/;
const SKIP_NULLS = /^(count|sum|avg|mean)$/;
/** A sum or a mean casts these to a coarser type, and only then drops duplicates. */
const ROUNDED_FIRST = /_NS$|^UHUGEINT$/;

/** For the calls of one aggregate, which share the tallies that they can. */
export class Tallies {
  readonly #bySpelling = new Map<string, Tallied>();

  constructor(private readonly binder: Binder) {}

  async of(call: Expression, type: string): Promise<FromTally | undefined> {
    const asked = askedBy(call);
    if (!asked || asked.rest.some((each) => this.binder.uses(each).length > 0)) return undefined;
    const found = await this.#recipeFor(asked, type);
    return found && { ...found, sql: `CAST(${found.sql} AS ${type})` };
  }

  async #recipeFor(asked: Asked, type: string): Promise<FromTally | undefined> {
    const { call, name, rest, orders, isWithin } = asked;
    if (call.distinct) return isWithin ? undefined : this.#withTally(asked, (tally) => this.#distinct(asked, tally));
    if (name === "mode" && rest.length === 0) {
      const order = orders.length > 0 ? await firstSeenBy(this.binder, orders) : undefined;
      return orders.length > 0 && !order ? undefined : this.#withTally(asked, (tally) => this.#mode(tally), { order });
    }
    if (orders.length > 0 && !isWithin) return undefined;
    if (name === "histogram" && rest.length === 0) return this.#withTally(asked, (tally) => this.#histogram(tally));
    if (!QUANTILES.test(name)) return undefined;
    const quantile = { name, fractions: rest[0], isDescending: orders[0]?.type === "DESCENDING", type };
    return this.#withTally(asked, ({ value }) => quantileOf(this.binder, quantile, value), { isQuantile: true });
  }

  async #withTally(
    { call, argument }: Asked,
    recipeOf: (tallied: Tallied) => Recipe | Promise<Recipe | undefined>,
    { order, isQuantile }: { readonly order?: Expr | undefined; readonly isQuantile?: boolean } = {},
  ): Promise<FromTally | undefined> {
    const condition = call.filter ?? undefined;
    const key = [spelling(argument), condition && spelling(condition), order?.sql, isQuantile].join();
    const tallied = this.#bySpelling.get(key) ?? (await this.#newTally(argument, condition, order));
    if (!tallied) return undefined;
    this.#bySpelling.set(key, tallied);
    const recipe = await recipeOf(tallied);
    return recipe && { ...tallied, ...recipe };
  }

  async #newTally(argument: Expression, condition?: Expression, order?: Expr): Promise<Tallied | undefined> {
    const { binder } = this;
    const value = known((await binder.typed([argument]))[0]);
    if (!isPlain(value.type) || !canBeCarried(value.type)) return undefined;
    const [filter] = await binder.print(condition ? [condition] : []);
    const id = binder.newColumn("tallied", value.type);
    const sql = filter ? `CASE WHEN ${filter.sql} THEN ${value.sql} END` : value.sql;
    return { value: { ...value, id, sql }, filter, order };
  }

  /** The same aggregate, of values that are distinct already. */
  async #distinct({ call, name, argument }: Asked, { value }: Tallied): Promise<Recipe | undefined> {
    const { binder } = this;
    const { times } = tallyColumns(value.id);
    const [first, ...rest] = known(call.arguments);
    const orders = (call.order_bys?.orders ?? []).map((order) => {
      const replace = (part: Expression): Expression | undefined =>
        spelling(part) === spelling(argument) ? columnRef(value.id) : undefined;
      return { ...order, expression: rewrite(order.expression, replace) };
    });
    if (orders.some(({ expression }) => binder.uses(expression).some((id) => id !== value.id))) return undefined;
    const staysDistinct = name !== "count" && (!SKIP_NULLS.test(name) || ROUNDED_FIRST.test(value.type));
    const plain: Expression = {
      ...call,
      distinct: staysDistinct,
      filter: null,
      arguments: [{ ...known(first), expression: columnRef(value.id) }, ...rest],
      order_bys: { type: "ORDER_MODIFIER", orders },
    };
    const printed = known((await binder.typed([plain], "count(*)"))[0]);
    const id = binder.newName("part");
    const twoSteps = staysDistinct ? undefined : await twoStepsOf(binder, plain, printed, value.type);
    if (twoSteps) return { parts: [{ ...printed, id, twoSteps }], sql: id };
    // The group's values come together in a list, and no other tally's do.
    const all = collected(id, { sql: value.id, type: value.type, uses: [value.id, times] }, times);
    return { parts: [all], sql: `(SELECT ${printed.sql} FROM unnest(${id}) AS listed(${value.id}))` };
  }

  /** Of values that are as frequent, DuckDB gives the one that it saw first. */
  #mode({ value, order }: Tallied): Recipe {
    const { times, seenAt } = tallyColumns(value.id);
    const id = this.binder.newName("part");
    const best = `min({rarity: -${times}, seen: ${seenAt}, value: ${value.id}}) FILTER (WHERE ${value.id} IS NOT NULL)`;
    const type = `STRUCT(rarity BIGINT, seen ${order ? "BLOB" : "BIGINT"}, "value" ${value.type})`;
    return {
      parts: [{ id, type, uses: [value.id, times, seenAt], ...mergedBy("min", best, type) }],
      sql: `${id}.value`,
    };
  }

  #histogram({ value }: Tallied): Recipe {
    const { times } = tallyColumns(value.id);
    const id = this.binder.newName("part");
    const entry = `{key: ${value.id}, value: ${times}}`;
    const type = `STRUCT("key" ${value.type}, "value" BIGINT)`;
    const entries = collected(id, { sql: entry, type, uses: [value.id, times] }, value.id);
    return { parts: [entries], sql: `CASE WHEN len(${id}) > 0 THEN map_from_entries(list_sort(${id})) END` };
  }
}

function askedBy(call: Expression): Asked | undefined {
  const name = call.function_name?.toLowerCase() ?? "";
  const orders = call.order_bys?.orders ?? [];
  const given = (call.arguments ?? []).map(({ expression }) => expression);
  const isWithin = orders.length === 1 && given.length === ARGUMENTS_WITHIN_GROUP.get(name);
  const [argument, ...rest] = isWithin ? [known(orders[0]).expression, ...given] : given;
  if (!argument || call.export_state || call.arguments?.some((each) => each.name)) return undefined;
  return { call, name, argument, rest, orders, isWithin };
}

async function firstSeenBy(binder: Binder, orders: readonly Order[]): Promise<Expr | undefined> {
  const typed = await binder.typed(orders.map(({ expression }) => expression));
  const values = typed.map(sortedAs);
  if (values.includes(undefined)) return undefined;
  const sql = sortKeyOf(orders.map((order, index) => [known(values[index]), directionOf(order)]));
  return { sql, uses: typed.flatMap(({ uses }) => uses) };
}

/** A list of some value from each row in which `present` is not null, in any order. */
function collected(id: string, { sql: item, type: itemType, uses }: Typed, present: string): Recipe["parts"][number] {
  const [sql, type] = [`list(${item}) FILTER (WHERE ${present} IS NOT NULL)`, `${itemType}[]`];
  return { id, sql, type, uses, twoSteps: { partial: sql, type, merge: ["flatten(list(", "))"] } };
}
