import { known } from "../../../core/known.ts";
import type { AggregateCall } from "../plan/relation.ts";
import type { SelectBlock } from "./block.ts";
import { Tallies } from "./from-tally.ts";
import { calls, IGNORE_DUPLICATES } from "./functions.ts";
import { bareName, type Expression, notUnderstood, ONE } from "./syntax.ts";
import { twoStepsOf } from "./two-steps.ts";

/** Types aggregates of the block's rows, and works out how each could be spread over tasks. */
export async function bindCalls(
  { binder, relation }: SelectBlock,
  all: readonly Expression[],
  keys: readonly string[],
): Promise<AggregateCall[]> {
  const functions = all.filter((call) => call.class === "FUNCTION");
  for (const call of functions) {
    const uses = binder.uses(call);
    const own = call.arguments?.flatMap(({ expression }) => binder.uses(expression)) ?? [];
    const isOuter = (ids: string[]): boolean => ids.length > 0 && !ids.some((id) => relation.columns.includes(id));
    if (isOuter(uses) || isOuter(own)) notUnderstood("an aggregate of an enclosing query's columns");
  }
  const typed = await binder.typed(functions, "count(*)");
  const summed = functions.filter((call) => /^(sum|avg|mean)$/i.test(call.function_name ?? ""));
  const addends = await binder.typed(summed.map((call) => call.arguments?.[0]?.expression ?? ONE));
  const tallies = new Tallies(binder);
  const bound: AggregateCall[] = [];
  for (const call of all) {
    const printed = typed[functions.indexOf(call)];
    if (!printed) {
      const expr = known((await binder.print([call]))[0]);
      if (!call.children?.every((key) => keys.includes(bareName(key) ?? ""))) notUnderstood("GROUPING of no key");
      bound.push({ ...expr, id: binder.newColumn("grouping", "BIGINT"), isGrouping: true, ignoresDuplicates: true });
      continue;
    }
    const { type, ...expr } = printed;
    const dropsDuplicates = calls(call, IGNORE_DUPLICATES) && call.arguments?.length === 1;
    const addend = addends[summed.indexOf(call)]?.type;
    const twoSteps = call.distinct && !dropsDuplicates ? undefined : await twoStepsOf(binder, call, printed, addend);
    bound.push({
      ...expr,
      id: binder.newColumn(call.function_name ?? "", type),
      twoSteps,
      fromTally: twoSteps || expr.volatile ? undefined : await tallies.of(call, type),
      ignoresDuplicates: !call.order_bys?.orders?.length && !expr.volatile && (call.distinct || dropsDuplicates),
    });
  }
  return bound;
}
