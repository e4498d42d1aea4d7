// Advice for when a task's DuckDB runs out of memory or disk. DuckDB's own advice is to change its settings, which a
// query cannot do.
import { messageOf, PermanentError } from "../../core/errors.ts";

/** An exchange that a task reads the whole of. */
export interface WholeInput {
  readonly description: string;
  readonly bytes: number;
}

const QUANTILE = /the aggregate (median|quantile)/;

/** By the reason that an exchange's description ends with. */
const ADVICE: readonly (readonly [reason: RegExp, advice: string])[] = [
  [QUANTILE, "Use approx_quantile, or compute the quantile in a query of its own, or add a group by."],
  [/the aggregate/, "Give it a group by, or aggregate in a subquery first."],
  [/window/, "Give the window a partition by, or aggregate in a subquery first."],
  [/keep their order/, "Move the order by from the subquery into the aggregate or the window that needs it."],
  [/an offset/, "Add a limit, or filter on row_number() over (order by …)."],
  [/first rows/, "Use a smaller limit, or filter on row_number() over (order by …)."],
  [/a sort/, "Sort first by a number, a time or text."],
  [/without keys/, "Give the join an equality between a column of each side."],
  [
    /for a subquery$/,
    "Relate the subquery to the outer row with an equality. For NOT IN of several columns, use NOT EXISTS.",
  ],
  [/a collation/, "Compare lower(…) or strip_accents(…) of the text instead."],
  [/recursive/, "Filter its tables first, or loop in TypeScript with one query for each round."],
];
const OTHERWISE = "Write that part another way, or filter and aggregate its input in a subquery first.";

/** Some rows must be this share of a task's memory, as they are stored, to be blamed when the task has others too. */
const BLAMED_SHARE = 1 / 16;

/** Replaces an out-of-memory or out-of-disk error with one that gives advice. `wholeInputs` is called only then. */
export function withAdvice(
  error: unknown,
  task: { readonly memory: number; readonly isAlone: boolean; readonly holdsGroups?: string | undefined },
  wholeInputs: () => readonly WholeInput[],
): unknown {
  const message = messageOf(error);
  if (!/^Out of Memory Error|ENOSPC|No space left on device/.test(message)) return error;
  const cause = message.split("\n")[0];
  const [largest] = wholeInputs()
    .filter(({ description }) => /^(gathered|copied)/.test(description))
    .sort((a, b) => b.bytes - a.bytes);
  if (!largest || !(task.isAlone || largest.bytes > task.memory * BLAMED_SHARE)) {
    if (task.holdsGroups) return new PermanentError(`${groupAdvice(task.holdsGroups)} (${cause})`);
    const advice = "Raise sql.shuffle.partitions or executor.memory.";
    return new Error(`A task's share of the query is too large. ${advice} (${cause})`);
  }
  // Permanent, because every attempt would be given the same rows.
  const advice = ADVICE.find(([reason]) => reason.test(largest.description))?.[1] ?? OTHERWISE;
  return new PermanentError(`Too many rows are ${largest.description}. ${advice} (${cause})`);
}

/** More tasks make no group smaller. */
function groupAdvice(why: string): string {
  const instead = QUANTILE.test(why)
    ? "Use approx_quantile, or give each large group a query of its own, with a where and no group by."
    : `Add a key to its ${why.includes("the window") ? "partition by" : "group by"}, or filter or aggregate in a subquery first.`;
  return `A task ran out of room ${why}, which needs all of a group's rows at once. ${instead} If no group is large, raise sql.shuffle.partitions.`;
}
