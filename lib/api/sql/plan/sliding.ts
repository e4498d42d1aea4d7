// A window over all rows that looks only at nearby ones. The rows are numbered in its order, and cut into even blocks.
// Each block also gets copies of its neighbours' nearest rows, which the window sees and the result leaves out.
import { known } from "../../../core/known.ts";
import type { Exchanges } from "./exchanges.ts";
import { type Fragment, isWhole, orderBy, projected, selectFrom, wrapped } from "./fragment.ts";
import type { Window } from "./relation.ts";
import { countOf, placeRunning, runningCount } from "./running.ts";

export const POSITION = "row_position";
export const BLOCK = "block_index";
const ALL_ROWS = "rows_in_all";

/** Running windows in the same order are computed with the numbers, so that all agree on the order of ties. */
export function placeSliding(
  exchanges: Exchanges,
  { definitions, order = [], columns }: Pick<Window, "definitions" | "order" | "columns">,
  input: Fragment,
): Fragment {
  const running = [
    ...definitions.filter(({ sliding }) => !sliding),
    runningCount(exchanges.column(POSITION, "BIGINT"), "count(*)", `${orderBy(order)} ROWS UNBOUNDED PRECEDING`),
    countOf(exchanges.column(ALL_ROWS, "BIGINT"), "count(*)"),
  ];
  const kept = [...input.columns, ...running.map(({ id }) => id)];
  const numbered = placeRunning(exchanges, { definitions: running, order, columns: kept }, input);

  const sliding = definitions.filter((each) => each.sliding).map((each) => ({ ...each, ...known(each.sliding) }));
  const reach = Math.max(...sliding.map((each) => each.reach));
  // No block is shorter than the reach, so a row has at most two copies.
  const size = `greatest(${reach}, ${ALL_ROWS} // ${exchanges.buckets} + 1)`;
  const blockAt = (away: number): string => `least(greatest(${POSITION} + ${away}, 1), ${ALL_ROWS}) // ${size}`;
  const blocks = `unnest(generate_series(${blockAt(-reach)}, ${blockAt(reach)}))`;
  const id = exchanges.column(BLOCK, "BIGINT");
  const copies = projected(numbered, [...kept, id], [{ id, sql: blocks, uses: [] }]);
  // Another attempt could number ties in another order, and so send a row to another block.
  const cut = { description: "ranged in even blocks, for a window", bucket: BLOCK };
  const rows = isWhole(copies) ? copies : exchanges.settled(exchanges.cut({ ...copies, isVolatile: true }, cut));

  const seen = projected(rows, [...columns, POSITION, ALL_ROWS, BLOCK], sliding);
  const own = `${selectFrom(seen, columns)} WHERE ${BLOCK} = ${POSITION} // ${size} ORDER BY ${POSITION}`;
  return { ...wrapped(seen, own, columns), isOrdered: numbered.isOrdered, isRepeatable: false };
}
