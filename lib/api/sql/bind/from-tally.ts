// How an aggregate follows from a tally of its values. `plan/tallies.ts` makes the tally.
import { known } from "../../../core/known.ts";
import { canBeCarried } from "../../../data/sql/carriers.ts";
import { isPlain } from "../plan/hash-keys.ts";
import { type FromTally, type Typed, tallyColumns } from "../plan/relation.ts";
import { mergedBy } from "../plan/running.ts";
import type { Binder } from "./binder.ts";
import { directionOf } from "./modifiers.ts";
import { quantileOf } from "./quantiles.ts";
import { callOf, columnRef, constant, type Expression, type Order, rewrite, spelling } from "./syntax.ts";
import { twoStepsOf } from "./two-steps.ts";

export type Tallied = Pick<FromTally, "value" | "filter" | "order">;
export type Recipe = Pick<FromTally, "parts" | "sql" | "fractions">;

const QUANTILES = /^(median|quantile|quantile_cont|quantile_disc)$/;
const SKIP_NULLS = /^(count|sum|avg|mean)$/;
/** A sum or a mean casts these to a coarser type, and only then drops duplicates. */
const ROUNDED_FIRST = /_NS$|^UHUGEINT$/;

/** For the calls of one aggregate, which share the tallies that they can. */
export class Tallies {
  readonly #bySpelling = new Map<string, Tallied>();

  constructor(private readonly binder: Binder) {}

  async of(call: Expression, type: string): Promise<FromTally | undefined> {
    const name = call.function_name?.toLowerCase() ?? "";
    const orders = call.order_bys?.orders ?? [];
    const given = (call.arguments ?? []).map(({ expression }) => expression);
    // `percentile_cont(0.9) within group (order by x)` has its value in the order.
    const isWithin =
      orders.length === 1 &&
      (name === "mode" ? given.length === 0 : name.startsWith("quantile_") && given.length === 1);
    const [argument, ...rest] = isWithin ? [known(orders[0]).expression, ...given] : given;
    const isKnown = call.distinct || QUANTILES.test(name) || (/^(mode|histogram)$/.test(name) && rest.length === 0);
    if (
      !argument ||
      !isKnown ||
      call.export_state ||
      (orders.length > 0 && !isWithin && !call.distinct && name !== "mode")
    )
      return undefined;
    if (call.arguments?.some(({ name }) => name) || rest.some((each) => this.binder.uses(each).length > 0))
      return undefined;
    const isQuantile = QUANTILES.test(name) && !call.distinct;
    const isOrderedMode = name === "mode" && !call.distinct && orders.length > 0;
    const order = isOrderedMode ? await sortKeyOf(this.binder, orders) : undefined;
    if (isOrderedMode && !order) return undefined;
    const tallied = await this.#tallied(argument, call.filter ?? undefined, order, isQuantile);
    if (!tallied) return undefined;

    const isDescending = orders[0]?.type === "DESCENDING";
    let recipe: Recipe | undefined;
    if (call.distinct) recipe = isWithin ? undefined : await this.#distinct(call, argument, tallied);
    else if (name === "mode") recipe = this.#mode(tallied);
    else if (name === "histogram") recipe = this.#histogram(tallied);
    else recipe = await quantileOf(this.binder, { name, fractions: rest[0], isDescending, type }, tallied.value);
    return recipe && { ...tallied, ...recipe, sql: `CAST(${recipe.sql} AS ${type})` };
  }

  async #tallied(
    argument: Expression,
    condition: Expression | undefined,
    sortKey: Expression | undefined,
    isQuantile: boolean,
  ): Promise<Tallied | undefined> {
    const { binder } = this;
    const key = [spelling(argument), condition && spelling(condition), sortKey && spelling(sortKey), isQuantile].join();
    const found = this.#bySpelling.get(key);
    if (found) return found;
    const value = known((await binder.typed([argument]))[0]);
    if (!isPlain(value.type) || !canBeCarried(value.type)) return undefined;
    const [filter] = await binder.print(condition ? [condition] : []);
    const [order] = await binder.print(sortKey ? [sortKey] : []);
    const id = binder.newColumn("tallied", value.type);
    const sql = filter ? `CASE WHEN ${filter.sql} THEN ${value.sql} END` : value.sql;
    const tallied = { value: { ...value, id, sql }, filter, order };
    this.#bySpelling.set(key, tallied);
    return tallied;
  }

  /** The same aggregate, of values that are distinct already. */
  async #distinct(call: Expression, argument: Expression, { value }: Tallied): Promise<Recipe | undefined> {
    const { binder } = this;
    const name = call.function_name?.toLowerCase() ?? "";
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

/** Bytes that sort as the rows do. For some types, `order by` goes by more than their bytes. */
async function sortKeyOf(binder: Binder, orders: readonly Order[]): Promise<Expression | undefined> {
  const types = (await binder.typed(orders.map(({ expression }) => expression))).map(({ type }) => type);
  if (!types.every((type) => type === "INTERVAL" || (isPlain(type) && !/\bINTERVAL\b/.test(type)))) return undefined;
  const keys = orders.flatMap((order, at) => [
    types[at] === "INTERVAL" ? callOf("normalized_interval", order.expression) : order.expression,
    constant("STRING", directionOf(order)),
  ]);
  // Without a text among its parts, a short key would be a number.
  return callOf("create_sort_key", ...keys, constant("STRING", ""), constant("STRING", "ASC NULLS LAST"));
}

/** A list of some value from each row in which `present` is not null, in any order. */
function collected(id: string, { sql: item, type: itemType, uses }: Typed, present: string): Recipe["parts"][number] {
  const [sql, type] = [`list(${item}) FILTER (WHERE ${present} IS NOT NULL)`, `${itemType}[]`];
  return { id, sql, type, uses, twoSteps: { partial: sql, type, merge: ["flatten(list(", "))"] } };
}
