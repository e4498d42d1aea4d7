import { known } from "../../../core/known.ts";
import { hasOwnOrder } from "./aggregates.ts";
import type { Exchanges } from "./exchanges.ts";
import { asTable, type Fragment, isWhole, numbered, projected } from "./fragment.ts";
import { together } from "./joins.ts";
import type { Window } from "./relation.ts";
import { OVER_ALL_ROWS, placeRunning } from "./running.ts";
import { placeSliding } from "./sliding.ts";
import { placeTallied } from "./tallies.ts";

type Calls = Omit<Window, "kind" | "input">;

export function placeWindow(exchanges: Exchanges, window: Calls, placed: Fragment): Fragment {
  const { definitions, keys, columns } = window;
  if (definitions.length === 0) return { ...placed, columns };
  if (!isWhole(exchanges.settled(placed))) {
    if (definitions.every(({ running }) => running)) return placeRunning(exchanges, window, placed);
    if (definitions.every(({ running, sliding }) => running || sliding)) return placeSliding(exchanges, window, placed);
    if (definitions.every(({ total }) => total)) return withTotals(exchanges, window, placed);
  }
  const unspread = definitions.find(({ running, sliding, total }) => !running && !sliding && !total);
  const why = unspread ? `for the window ${/\w+/.exec(unspread.sql)?.[0]} over all rows` : OVER_ALL_ROWS;
  const rows = definitions.some(({ readsPlace }) => readsPlace) ? numbered(placed) : placed;
  const input =
    rows.isOrdered && !definitions.every(hasOwnOrder)
      ? exchanges.gathered(rows, "to keep their order")
      : exchanges.grouped(rows, keys, why);
  const holdsGroups =
    keys.length > 0 ? `for the window ${/\w+/.exec(known(definitions[0]).sql)?.[0]}` : input.holdsGroups;
  return { ...projected(input, columns, definitions), isRepeatable: false, holdsGroups };
}

/** The rows are read twice: once for their totals, and once to be given them. */
function withTotals(exchanges: Exchanges, { definitions, columns }: Calls, input: Fragment): Fragment {
  const rows = exchanges.rereadable(input);
  if (isWhole(rows)) return { ...projected(rows, columns, definitions), isRepeatable: false };
  const calls = definitions.map(({ id, total }) => ({ ...known(total), id }));
  const aggregate = { keys: [], calls, columns: calls.map(({ id }) => id) };
  const totals = exchanges.copied(placeTallied(exchanges, aggregate, rows), "as totals");
  const { isOrdered, bytes, kept } = rows;
  const both = together([rows, totals], `(${asTable(rows)} CROSS JOIN ${asTable(totals)})`, columns);
  return { ...both, isOrdered, bytes, kept };
}
