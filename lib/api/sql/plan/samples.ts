// Over several tasks, each row draws a number, and the sample is the rows that drew the lowest.
import type { Exchanges } from "./exchanges.ts";
import {
  type Fragment,
  isWhole,
  narrowed,
  numbered,
  PLACE_NUMBER,
  projected,
  selectFrom,
  wrapped,
} from "./fragment.ts";
import type { Sample } from "./relation.ts";
import { countOf, placeRunning, runningCount } from "./running.ts";
import { placeSort } from "./sorts.ts";

export function placeSample(exchanges: Exchanges, sample: Sample, placed: Fragment): Fragment {
  const { clause, size, unit, seed, columns } = sample;
  const input = { ...exchanges.settled(placed), isRepeatable: false, isVolatile: true };
  // DuckDB would sample before it filtered.
  if (isWhole(input)) return wrapped(input, `SELECT * FROM (${selectFrom(input, columns)}) ${clause}`, columns);

  const id = exchanges.column("row_draw", "DOUBLE");
  const sql = seed ? `hash(xor(hash(${seed}), CAST(${PLACE_NUMBER} AS UBIGINT))) / pow(2, 64)` : "random()";
  const drawn = projected(seed ? numbered(input) : input, [...columns, id], [{ id, sql, uses: [] }]);
  const order = [{ id, direction: "ASC NULLS LAST" }] as const;
  const kept = (rows: Fragment, where: string): Fragment =>
    narrowed(wrapped(rows, selectFrom({ ...rows, where: [where] }, columns), columns), size / 100);
  switch (unit) {
    case "chance":
      return kept(drawn, `${id} * 100 < ${size}`);
    case "rows":
      return { ...placeSort(exchanges, { keys: order, limit: size, offset: 0, columns }, drawn), isOrdered: false };
    case "share": {
      const definitions = [
        runningCount("draws_so_far", "count(*)", `ORDER BY ${id} ROWS UNBOUNDED PRECEDING`),
        countOf("draws", "count(*)", ""),
      ];
      const window = { definitions, order, columns: [...columns, "draws_so_far", "draws"] };
      return kept(placeRunning(exchanges, window, drawn), `draws_so_far <= round(draws * ${size} / 100)`);
    }
  }
}
