import { expect, test } from "vitest";
import { commonType } from "../../../lib/api/sql/plan/hash-keys.ts";
import { DuckDb } from "../../../lib/data/sql/duckdb.ts";

const NUMBERS = ["0", "-0.0", "1", "01", "1.5", "0.1", "2", "16777216", "16777217", "9007199254740993", "1e20", "1e37"];
const TIMES = ["", " 02:30:00", " 03:30:00", " 00:00:00.0004", " 00:00:00.0000004", " 00:00:00.0000006", " 00:00:00.6"];

/** Types that DuckDB compares with each other, and values that are equal in some of those and not in others. */
const FAMILIES = [
  ["BOOLEAN|INTEGER|UBIGINT|HUGEINT|UHUGEINT|FLOAT|DOUBLE|DECIMAL(9,2)|DECIMAL(38,0)|DECIMAL(38,30)|VARCHAR", NUMBERS],
  [
    "DATE|TIMESTAMP|TIMESTAMP_S|TIMESTAMP_MS|TIMESTAMP_NS|TIMESTAMP WITH TIME ZONE|VARCHAR",
    TIMES.map((time) => `2026-03-29${time}`),
  ],
  ["ENUM('a', 'b')|ENUM('b', 'a')|VARCHAR", ["a", "b"]],
  ["INTERVAL|VARCHAR", ["1 day", "24 hours", "1 month", "30 days"]],
  ["INTEGER[]|DOUBLE[]|BIGINT[2]", ["[1, NULL]", "[0, 1]", "[-0.0, 1]"]],
  ["STRUCT(n INTEGER, d DATE)|STRUCT(n DOUBLE, d TIMESTAMP)", ["{n: 1, d: NULL}", "{n: 0, d: 2026-01-01}"]],
] as const;

test.each(FAMILIES)("values that DuckDB finds equal are hashed alike: %s", async (names, values) => {
  const types = names.split("|");
  const db = await DuckDb.open();
  db.isReusable = false;
  // On that day, its clocks skip from 02:00 to 03:00.
  await db.run("SET TimeZone = 'Europe/Oslo'");
  const differing: unknown[] = [];
  let equal = 0;
  for (const [index, a] of types.entries()) {
    for (const b of types.slice(index)) {
      const common = commonType(a, b);
      expect(common, `${a} = ${b}`).toBeDefined();
      const side = (type) => `(select try_cast(unnest([${values.map((value) => `'${value}'`)}]) as ${type}) as v)`;
      const hashes = ["a", "b"].map((each) => `hash(try_cast(${each}.v as ${common}))`).join(" = ");
      const pairs = `select ${hashes}, a.v::varchar, b.v::varchar from ${side(a)} a, ${side(b)} b where try(a.v = b.v)`;
      const rows = await db
        .rows(pairs)
        .catch((error) => (/Binder Error/.test(error.message) ? [] : Promise.reject(error)));
      equal += rows.length;
      differing.push(...rows.filter(([isAlike]) => !isAlike).map((row) => [a, b, ...row]));
    }
  }
  db.close();
  expect(differing).toEqual([]);
  expect(equal).toBeGreaterThan(types.length);
});
