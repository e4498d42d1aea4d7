import { known } from "../../../core/known.ts";
import type { Exchanges } from "./exchanges.ts";
import { combined, type Fragment, isWhole, selectFrom } from "./fragment.ts";
import { meet, together } from "./joins.ts";
import type { SetOperation } from "./relation.ts";

export function placeSetOperation(
  exchanges: Exchanges,
  operation: Pick<SetOperation, "operator" | "sources" | "columns">,
  inputs: readonly Fragment[],
): Fragment {
  const { operator, sources, columns } = operation;
  const sqlOf = (branches: readonly Fragment[]): string => {
    const selects = branches.map((branch, index) =>
      selectFrom(
        branch,
        Object.entries(sources).map(([id, from]) => `${from[index]} AS ${id}`),
      ),
    );
    return `(${selects.join(` ${operator} `)})`;
  };

  if (operator === "UNION ALL") {
    // Each task reads its share of one branch and nothing of the others. So a branch must give no rows when its input
    // is empty, and may share no input with another.
    const spread = (branch: Fragment, index: number): Fragment =>
      isWhole(branch) || inputs.slice(0, index).some((earlier) => shareAnInput(earlier, branch))
        ? exchanges.cut(branch, { description: "kept, as one branch of a union", isFinal: true })
        : branch;
    const branches = inputs.every(isWhole) ? inputs : inputs.map(spread);
    return {
      ...combined(branches, sqlOf(branches), columns),
      spreads: branches.flatMap(({ spreads }) => spreads),
      isOrdered: branches.some(({ isOrdered }) => isOrdered),
    };
  }

  const equalities = Object.values(sources).map((from) => {
    const [left, right] = exchanges.typed(from);
    return { left: known(left), right: known(right), matchesNulls: true };
  });
  // Duplicates are counted on both sides, so neither can be copied.
  const meeting = { equalities, mayCopy: [false, false], why: `for ${operator}` } as const;
  const sides = meet(exchanges, [known(inputs[0]), known(inputs[1])], meeting);
  return { ...together(sides, sqlOf(sides), columns), hashedOn: undefined, isRepeatable: false };
}

function shareAnInput(a: Fragment, b: Fragment): boolean {
  return a.inputs.some(({ name }) => b.inputs.some((other) => other.name === name));
}
