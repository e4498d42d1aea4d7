import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { AGGREGATES, REFUSED, UNNESTING, VOLATILE } from "../../../lib/api/sql/bind/functions.ts";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { upTo } from "../rdd/run.ts";
import { duck, FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const numbers = (db, sc, count = 20) =>
  db.table(
    sc.range(0, count, 1, 3).map((n) => ({ n })),
    { n: "int" },
  );

describe("a query", () => {
  test("reads tables and other queries, and goes on in TypeScript", async () => {
    const result = await runSql(async (db, sc) => {
      const even = db.sql`from ${numbers(db, sc)} where n % 2 = ${0}`;
      const sorted = db.query("select n, n * $times as m from even order by n desc;", {
        tables: { even },
        params: { times: 3 },
      });
      return [
        await sorted.take(2),
        await sorted.count(),
        await sorted.schema(),
        await sorted
          .rdd()
          .map(({ m }) => m)
          .take(3),
        await db.query("select ? + ? as a, 1 as a", { params: [1, 2] }).collect(),
      ];
    });
    expect(result).toEqual([
      [
        { n: 18, m: 54 },
        { n: 16, m: 48 },
      ],
      10,
      [
        { name: "n", type: "INTEGER" },
        { name: "m", type: "INTEGER" },
      ],
      [54, 48, 42],
      [{ a: 3, a_1: 1 }],
    ]);
  });

  test.each(["", "distinct", "distinct on (m)"])(
    "gives a grand total to an outer row that nothing matches: select %s",
    async (distinct) => {
      const totals = (db, sc) =>
        db
          .query(
            `select o.n, m from t o, lateral (select ${distinct} i.n as m from t i where i.n = o.n + 1 group by rollup (i.n))
            order by all`,
            { tables: { t: numbers(db, sc, 2) } },
          )
          .collect();
      const expected = [
        { n: 0, m: 1 },
        { n: 0, m: null },
        { n: 1, m: null },
      ];
      expect(await runSql(totals)).toEqual(expected);
      expect(await runSql(totals, FORCED)).toEqual(expected);
    },
  );

  test("takes a value for a value, whatever it holds", async () => {
    const values = [
      "'; drop table t; --",
      'a\0"b\\',
      "$p1",
      -5,
      2 ** 40,
      0.1,
      Number.NaN,
      2n ** 70n,
      true,
      null,
      new Date(1e12),
    ];
    const nested = [[1, 2], { 'a"b': "c" }, new Uint8Array([0, 255])];
    const rows = await runSql(async (db) => {
      const all = await Promise.all([...values, ...nested].map((value) => db.sql`select ${value} as v`.collect()));
      const kept =
        await db.sql`from range(5) t(n) where n in ${[1, 3]} and '7' ~ '\d' order by ${1}, n desc limit ${1}`.collect();
      return [...all.map(([{ v }]) => v), kept];
    });
    expect(rows).toEqual([...values.with(4, 2n ** 40n), ...nested, [{ n: 3n }]]);
  });

  test("names a column after its parameter, and not after the value", async () => {
    const rows = await runSql((db) =>
      db
        .query("from (select $a + 1, $a) t, (pivot (select 1 as n) on n in (1) using max($a), min(n))", {
          params: { a: 5 },
        })
        .collect(),
    );
    expect(rows).toEqual([{ "($a + 1)": 6, $a: 5, "1_max($a)": 5, "1_min(n)": 1 }]);
  });

  test.each([{}, FORCED])("never casts a row that a subquery has dropped: %j", async (conf) => {
    const path = await folderOf({
      "codes/0.parquet": "select unnest(['12', 'n/a']) as code",
      "codes/1.parquet": "select unnest(['5', '?']) as code",
      "valid.parquet": "select unnest(['12', '5']) as code",
    });
    const queries = [
      "from (from codes where code in (from valid)) where code::int > 10",
      "from (from codes where exists (from valid where valid.code = codes.code)) where code = 12",
      "from (from codes join valid using (code)) where code::int in (from range(11, 13))",
      "from (from codes where code in (from valid)) where parsed(code) > 10",
      "with t as (from codes join valid using (code)) select code from t join range(11, 13) r(n) on code::int = n",
      "from (from codes group by code having max(code) < '6') where code::int > 10",
    ];
    const results = await runSql((db) => {
      db.function("parsed", { args: ["varchar"], returns: "bigint" }, BigInt);
      const tables = { codes: db.parquet(path("codes")), valid: db.parquet(path("valid.parquet")) };
      return Promise.all(queries.map((sql) => db.query(sql, { tables }).collect()));
    }, conf);
    expect(results).toEqual(queries.map(() => [{ code: "12" }]));
  });

  test("finds a pivot's values, wherever the pivot is read, up to a limit", async () => {
    const result = await runSql(async (db, sc) => {
      const wide = db.sql`pivot (select n % 2 as odd, n % ${3} as m, n from ${numbers(db, sc, 6)}) on m using max(n + ${1})`;
      return [
        await db.sql`from ${wide} order by odd`.collect(),
        (await wide.schema()).map(({ name }) => name),
        await db.sql`pivot range(1001) on range`.count().catch((error) => error.message),
      ];
    }, FORCED);
    expect(result).toEqual([
      [
        { odd: 0, 0: 1, 1: 5, 2: 3 },
        { odd: 1, 0: 4, 1: 2, 2: 6 },
      ],
      ["odd", "0", "1", "2"],
      expect.stringMatching(/over 1000 values.*List those/),
    ]);
  });

  test("gives the values that sc.parquet gives", async () => {
    const path = await folderOf({
      "t.parquet": `select 1 as i, 2::bigint as b, 1.25 as d, 0.5::float as f, 'é' as s, '\\x00a'::blob as bytes, null::int as none,
        date '1969-12-31' as day, timestamp '1969-12-31 23:59:59.9995' as instant, timestamptz '2024-01-01 00:00:00+02' as zoned,
        time '01:02:03' as "time", [1, null] as list, {a: 1.5, b: [date '2024-01-01']} as struct, map {'k': 1} as map,
        '{"a": [1]}'::json as json, '00000000-0000-0000-0000-000000000001'::uuid as id`,
    });
    const [bySql, byRdd, asText] = await runSql(async (db, sc) => [
      await db.parquet(path("t.parquet")).collect(),
      await sc.parquet(path("t.parquet")).collect(),
      await db.sql`select d * 1000000000000000.1::decimal(30, 1) as d from ${db.parquet(path("t.parquet"), { decimals: "string" })}`.collect(),
    ]);
    expect(bySql).toEqual(byRdd);
    expect(asText).toEqual([{ d: "1250000000000000.125" }]);
  });

  test("keeps every type whole across an exchange", async () => {
    const columns = await duck("select column_name from (describe from test_all_types())");
    const odd = /^(union|empty_struct|geometry|variant|medium_enum|large_enum)/;
    const names = columns.map(([name]) => name).filter((name) => !odd.test(name));
    const typed = await duck(
      `select column_name, column_type from (describe from test_all_types()) where column_name in ${JSON.stringify(names).replaceAll('"', "'")}`,
    );
    const texts = await duck(
      `select columns(${JSON.stringify(names).replaceAll('"', "'")})::varchar from test_all_types()`,
    );
    const { result, shuffles } = await observeSql(
      async (db, sc) => {
        const rows = texts.map((row, n) => ({ n, ...Object.fromEntries(names.map((name, at) => [name, row[at]])) }));
        const t = db.table(sc.parallelize(rows, 2), {
          n: "int",
          ...Object.fromEntries(names.map((name) => [name, "varchar"])),
        });
        const cast = `select n, ${typed.map(([name, type]) => `"${name}"::${type} as "${name}"`)} from t`;
        const text = `select ${names.map((name) => `"${name}"::varchar`)} from (${cast} order by n limit 9)`;
        return (await db.query(text, { tables: { t } }).collect()).map(Object.values);
      },
      { conf: FORCED },
    );
    expect({ result, shuffles }).toEqual({ result: texts, shuffles: 1 });
  });

  test("sees one now(), in UTC, and one set of random numbers wherever a CTE is read", async () => {
    const [row] = await runSql(
      (db, sc) =>
        db.sql`
          with drawn as (select n, random() as r, now() as a, current_timestamp as b, localtimestamp as c, ago(interval 1 day) as d from ${numbers(db, sc)})
          select count(*)::int as same, count(distinct [x.a, x.b, x.c, x.d])::int as instants, bool_and(x.a = now()) as is_now,
            '2024-01-01'::timestamptz as midnight
          from drawn x join drawn y using (n, r)`.collect(),
      FORCED,
    );
    expect(row).toEqual({ same: 20, instants: 1, is_now: true, midnight: new Date("2024-01-01T00:00Z") });
  });

  test("of a cached table computes that table once", async () => {
    const { result, metrics } = await observeSql(async (db, sc) => {
      const drawn = db.sql`select n, random() as r from ${numbers(db, sc)}`.cache();
      const total = () => db.sql`select max(r) as r, count(*) as n from ${drawn}`.collect();
      return [await total(), await total(), await drawn.count()];
    });
    expect(result).toEqual([result[1], [{ r: expect.any(Number), n: 20n }], 20]);
    expect(metrics.recordsRead).toBe(20);
  });

  test("of a cached table goes on when the action that was storing it is cancelled", async () => {
    const results = await runSql(async (db, sc) => {
      const cached = db.sql`from ${numbers(db, sc)}`.cache();
      const counts = ["a", "b"].map((group) => {
        sc.setJobGroup(group);
        return cached.count().catch((error) => error.message);
      });
      sc.cancelJobGroup("a");
      return Promise.all(counts);
    });
    expect(results).toEqual([expect.stringMatching(/cancelled/), 20]);
  });

  test("spills what does not fit its task", async () => {
    const { result, metrics } = await observeSql(
      (db) =>
        db.sql`select count(*) as n from (select distinct hash(i), hash(i + 1) from range(2000000) t(i))`.collect(),
      { memory: 64 * 2 ** 20 },
    );
    expect(result).toEqual([{ n: 2_000_000n }]);
    expect(metrics.bytesSpilled).toBeGreaterThan(0);
  });

  test("stops when it is cancelled", async () => {
    const message = await runSql(async (db, sc) => {
      const endless = db.sql`select sum(hash(i)) from range(1e13::bigint) t(i)`
        .collect()
        .catch((error) => error.message);
      for (let turn = 0; turn < 4; turn++) await sc.once("wait", () => new Promise((go) => setTimeout(go, 100)));
      sc.cancelAllJobs();
      return [await endless, await db.sql`select 1 as one`.collect()];
    });
    expect(message).toEqual([expect.stringMatching(/cancel/), [{ one: 1 }]]);
  });

  test("makes a lost exchange again, unless its rows would be others", async () => {
    const losing = () => {
      const blobs = new MemoryBlobs();
      const get = blobs.get.bind(blobs);
      let lost: string | undefined;
      blobs.get = async (key, read) => {
        if (key.endsWith("blocks")) lost ??= key;
        return key === lost ? undefined : get(key, read);
      };
      return { blobs, conf: FORCED };
    };
    const query = (value: string) => (db, sc) =>
      db.query(`select count(distinct ${value}) as n from t`, { tables: { t: numbers(db, sc) } }).collect();
    const { result, failures } = await observeSql(query("n % 7"), losing());
    expect([result, failures[0].type]).toEqual([[{ n: 7n }], "FetchFailed"]);
    const drawn = (db, sc) =>
      db.sql`select r from (select random() as r from ${numbers(db, sc)}) order by r limit 50`.collect();
    await expect(observeSql(drawn, losing())).rejects.toThrow(/not deterministic/);
  });
});

describe("a mistake fails before any task", () => {
  test.each([
    ["select m from t", /Referenced column "m" not found.*LINE 1: select m from t/s],
    ["select n\nfrom t wher n", /syntax error.*LINE 2/s],
    ["from tt", /Table with name tt does not exist! Did you mean "t"/],
    ["select $a", /No value was given for the parameter \$a/],
    ["select 1; select 2", /one SELECT/],
    ["pivot t on m", /Referenced column "m" not found/],
    ["pivot t on n; select 1", /one SELECT/],
    ["from histogram_values('package.json', n)", /package.json does not exist/],
    ["copy t to 'OUT'", /COPY is refused/],
    ["select 1; copy t to 'OUT'", /Only a SELECT/],
    ["set threads = 8", /SET is refused/],
    ["install httpfs", /INSTALL is refused/],
    ["attach 'OUT'", /ATTACH is refused/],
    ["with x as (insert into t values (1) returning *) from x", /INSERT is refused/],
    ["select (select count(*) from read_csv('package.json'))", /read_csv is refused/],
    ["from query('from read_text(''package.json'')')", /query is refused/],
    ["from 'package.json'", /package.json does not exist! Read files with db.parquet/],
    [`with "package.json" as (from "package.json") from "package.json"`, /does not exist/],
    ["select current_setting('threads')", /current_setting is refused/],
    ["select '1.2.3.4'::inet", /inet/i],
  ])("%s", async (sql, message) => {
    const path = await folderOf();
    const { result, jobs } = await observeSql(async (db, sc) => {
      const t = numbers(db, sc).cache();
      return db
        .query(sql.replace("OUT", path("out")), { tables: { t } })
        .collect()
        .catch((error) => error.message);
    });
    expect([result, jobs, existsSync(path("out"))]).toEqual([expect.stringMatching(message), [], false]);
  });

  test("at the line of the query that has it", async () => {
    const [stack, line] = await runSql(async (db) => {
      const [wrong, here] = [db.sql`select nothing from range(1)`, new Error().stack];
      const failing = db.sql`from ${wrong}`.collect();
      return [await failing.catch((error) => error.stack), /queries.test.ts:\d+/.exec(here)[0]];
    });
    expect(stack).toContain(line);
  });

  test("or at the call", async () => {
    await runSql(async (db, sc) => {
      expect(() => db.sql("select 1")).toThrow(/template tag/);
      expect(() => db.sql`select ${undefined}`).toThrow(/Use null/);
      expect(() => db.sql`from ${sc.parallelize(upTo(2))}`).toThrow(/db.table/);
      expect(() => db.query(`from ${db.sql`select 1`}`)).toThrow(/cannot be made into text/);
      expect(() => db.parquet("a", { colums: ["a"] })).toThrow(/Did you mean "columns"/);
      await expect(db.sql`select '${1}'`.collect()).rejects.toThrow(/needs no quotes/);
    });
  });
});

test("the planner's lists of functions cover DuckDB's catalog", async () => {
  const namesWhere = async (test: string) =>
    (await duck(`select distinct function_name from duckdb_functions() where ${test}`)).flat();
  const macrosOf = (names) =>
    `function_type = 'macro' and regexp_matches(macro_definition, '\\b(${[...names].join("|")})"?\\(')`;
  const ofQueries = "and macro_definition not like '%SELECT%'";
  const windows =
    /^(row_number|rank|dense_rank|rank_dense|percent_rank|cume_dist|ntile|lag|lead|first_value|last_value|nth_value|fill)$/;
  const aggregates = await namesWhere(`function_type = 'aggregate' or (${macrosOf(AGGREGATES)} ${ofQueries})`);
  expect(aggregates.filter((name) => !AGGREGATES.has(name) && !windows.test(name))).toEqual([]);
  expect((await namesWhere(macrosOf(UNNESTING))).filter((name) => !UNNESTING.has(name))).toEqual([]);
  const volatile = await namesWhere("function_type = 'scalar' and stability = 'VOLATILE'");
  expect(volatile.filter((name) => !VOLATILE.has(name) && !REFUSED.has(name))).toEqual([]);
});
