// With a seed or over several tasks, each row draws a number, and the sample is the rows that drew the lowest.
import { isFloat } from "../../../data/sql/sql-types.ts";
import type { Exchanges } from "./exchanges.ts";
import { type Fragment, isWhole, narrowed, projected, selectFrom, wrapped } from "./fragment.ts";
import type { Sample } from "./relation.ts";
import { counting, countOf, placeRunning, runningCount } from "./running.ts";
import { placeSort } from "./sorts.ts";
import { placeWindow } from "./windows.ts";

export function placeSample(exchanges: Exchanges, sample: Sample, placed: Fragment): Fragment {
  const { clause, size, unit, seed, columns } = sample;
  const input = { ...exchanges.settled(placed), isRepeatable: false, isVolatile: true };
  // DuckDB would sample before it filtered.
  if (isWhole(input) && !seed)
    return wrapped(input, `SELECT * FROM (${selectFrom(input, columns)}) ${clause}`, columns);

  const id = exchanges.column("row_draw", "DOUBLE");
  const drawn = seed
    ? drawnByValue(exchanges, sample, input, id)
    : projected(input, [...columns, id], [{ id, sql: "random()", uses: [] }]);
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
        countOf("draws", "count(*)"),
      ];
      const window = { definitions, order, columns: [...columns, "draws_so_far", "draws"] };
      return kept(placeRunning(exchanges, window, drawn), `draws_so_far <= round(draws * ${size} / 100)`);
    }
  }
}

/**
 * A row's place depends on the plan, and so on the rest of the query. Its values do not. Rows that are alike meet in
 * one task and are numbered, so that each has a draw of its own.
 */
function drawnByValue(exchanges: Exchanges, { seed, drawnBy, columns }: Sample, input: Fragment, id: string): Fragment {
  const floats = exchanges.typed(drawnBy).flatMap(({ sql, type }) => (isFloat(type) ? sql : []));
  // A sum's last digits depend on the plan too.
  const values = drawnBy.map((each) => (floats.includes(each) ? `TRY_CAST(${each} AS FLOAT)` : each));
  const hash = exchanges.column("row_hash", "UBIGINT");
  const hashing = { id: hash, sql: `hash(${values.join(", ")})`, uses: drawnBy };
  const hashed = projected(input, [...new Set([...columns, ...floats, hash])], [hashing]);
  const rows = exchanges.grouped(hashed, exchanges.typed([hash]), "for a sample");
  // Without the count, a sample of a sample with the same seed would find that every row draws low.
  const count = { id: exchanges.column("rows_drawn", "BIGINT"), uses: [] };
  const definitions = [{ ...count, sql: "count(*) OVER ()", total: { ...count, ...counting("count(*)") } }];
  const counted = placeWindow(exchanges, { definitions, keys: [], columns: [...hashed.columns, count.id] }, rows);
  const copy = `row_number() OVER (PARTITION BY ${hash} ORDER BY ${[hash, ...floats].join(", ")})`;
  const mixed = [count.id, hash, copy].reduce(
    (sql, part) => `hash(xor(${sql}, CAST(${part} AS UBIGINT)))`,
    `hash(${seed})`,
  );
  const drawn = projected(counted, [...columns, id], [{ id, sql: `${mixed} / pow(2, 64)`, uses: [], volatile: true }]);
  return { ...drawn, hashedOn: undefined, isOrdered: false };
}
