import { isDeepStrictEqual } from "node:util";
import { describe, expect, test } from "vitest";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { Lake } from "../../data/tables/iceberg/lake.ts";
import { Retries } from "../../engine/driver/retries.ts";
import { FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const TEXT = { args: ["varchar"], returns: "varchar" } as const;
const WHOLE = { args: ["bigint"], returns: "bigint" } as const;
const failure = (promise) => promise.then(() => "no error", String);

test.each([
  ["in one task", {}],
  ["in stages", FORCED],
])("a function gives what the same SQL does, wherever it stands, %s", async (_, conf) => {
  const path = await folderOf({
    "t/p=1/a.parquet": "select range id, nullif(range % 7, 3) k from range(40)",
    "t/p=2/a.parquet": "select range id, range % 5 k from range(40, 90)",
  });
  const queries = [
    "select id, F(k) v from t where F(id) > 2 and v < 4",
    "select F(k) v, count(distinct F(id)) n, sum(F(id)) s from t group by F(k) having F(count(*)) >= 0",
    "select count(*) n from t a join t b on F(a.id) = b.k left join t c on F(c.id + 1) = F(a.k) and c.id < 9",
    "select id, rank() over (partition by F(k) order by F(id), id) r from t order by F(id), id limit F(4)",
    "select id from t where id in (select F(k) from t) or k = (select F(max(id)) from t u where u.k = t.k)",
    "select list_transform([id, k], lambda x: F(x)) l from t where p = F(7) and id < F(9) + 50",
    "select range r from range(F(8))",
    "with recursive r(n) as (select 1::bigint union select F(n + 2) from r) from r",
  ];
  const pairs = await runSql(async (db) => {
    db.function("Rest", WHOLE, (n) => n % 5n);
    const tables = { t: db.parquet(path("t"), { minPartitions: conf === FORCED ? 2 : 1 }) };
    const rows = (sql) => db.sql`from ${db.query(sql, { tables })} order by all`.collect();
    const pairs = [];
    for (const sql of queries) {
      const plain = sql.replace(/F\(((?:[^()]|\([^()]*\))*)\)/g, "(($1)::bigint % 5)");
      pairs.push([await rows(sql.replaceAll("F(", "rest(")), await rows(plain)]);
    }
    return pairs;
  }, conf);
  for (const [own, plain] of pairs) {
    expect(plain).not.toEqual([]);
    expect(own).toEqual(plain);
  }
});

test("values of each type go in and come back unchanged", async () => {
  const values = {
    boolean: "true",
    tinyint: "-128",
    uinteger: "4294967295",
    bigint: "-9223372036854775807",
    uhugeint: `'${2n ** 128n - 1n}'`,
    float: "0.1",
    double: "'-inf'",
    "decimal(12, 2)": "-1234567890.12",
    varchar: "chr(65279) || 'é😀' || chr(0) || repeat('long ', 2000)",
    blob: String.raw`'\x00\xFF'`,
    uuid: "'f47ac10b-58cc-4372-a567-0e02b2c3d479'",
    json: `'{"a":[1,9007199254740993]}'`,
    date: "'1969-12-31'",
    timestamp: "'1969-12-31 23:59:59.999999'",
    timestamptz: "'2026-03-29 02:30:00.000001+05'",
    "struct(a int[], b struct(c varchar)[])": "{a: [1, null], b: [null, {c: chr(65279) || 'x'}]}",
    "map(varchar, date[])": "map {'a': [date '2026-01-05'], '__proto__': null}",
  };
  const [row] = await runSql((db) => {
    const items = Object.entries(values).map(([type, sql], at) => {
      db.function(`same${at}`, { args: [type], returns: type }, (value) => value);
      const value = `(case when range % 3 > 0 then ${sql} end)::${type}`;
      return `bool_and(same${at}(${value}) is not distinct from ${value}) "${type}"`;
    });
    return db.query(`select ${items} from range(2100)`).collect();
  });
  expect(row).toEqual(Object.fromEntries(Object.keys(values).map((type) => [type, true])));
});

test("a function is given each type as the manual says, and may return it so", async () => {
  const cases = [
    ["json", `'{"k":[1]}'`, { k: [1] }],
    ["json", `'"text"'`, "text"],
    ["json[]", `['{"k":1}']`, [{ k: 1 }]],
    ["struct(a json)", `{a: '[true]'}`, { a: [true] }],
    ["map(varchar, json)", `map {'a': '[2]'}`, { a: [2] }],
    ["bigint", "5", 5n],
    ["decimal(9, 2)", "1.25", 1.25],
    ["uuid", "'f47ac10b-58cc-4372-a567-0e02b2c3d479'", "f47ac10b-58cc-4372-a567-0e02b2c3d479"],
    ["date", "'2026-01-05'", new Date("2026-01-05")],
    ["timestamptz", "'2026-01-05 01:00+01'", new Date("2026-01-05")],
    ["blob", "'A'", new Uint8Array([65])],
  ];
  const [row] = await runSql((db) => {
    const items = cases.map(([type, sql, value], at) => {
      db.function(`takes${at}`, { args: [type], returns: "boolean" }, (given) => isDeepStrictEqual(given, value));
      db.function(`gives${at}`, { args: ["int"], returns: type }, () => value);
      return `[takes${at}((${sql})::${type}), gives${at}(1) = (${sql})::${type}] "${at} ${type}"`;
    });
    return db.query(`select ${items}`).collect();
  });
  expect(row).toEqual(Object.fromEntries(cases.map(([type], at) => [`${at} ${type}`, [true, true]])));
});

test("JSON's null is an argument like any other", async () => {
  const rows = await runSql((db) => {
    db.function("shown", { args: ["json"], returns: "varchar" }, String);
    return db.sql`select list(shown(j)) as shown from unnest(['null'::json, null, '1']) t(j)`.collect();
  });
  expect(rows).toEqual([{ shown: ["null", null, "1"] }]);
});

test("a date's result must have no time of day", async () => {
  const late = runSql((db) => {
    db.function("day_of", { args: ["int"], returns: "date" }, () => new Date("2026-01-04T23:00Z"));
    return db.sql`select day_of(1)`.collect();
  });
  await expect(late).rejects.toThrow("DATE needs a Date at midnight in UTC");
});

test("text of every length reaches JavaScript whole", async () => {
  const rows = await runSql((db) =>
    db.sql`select chr(65279) || repeat('é', range) as s from range(0, 3000, 3)`.collect(),
  );
  expect(rows.map(({ s }) => s)).toEqual(Array.from({ length: 1000 }, (_, at) => `\uFEFF${"é".repeat(3 * at)}`));
});

test.each([
  ["ASCII", ["a", "bc", "", "\0", "0123", "\x7f", "abcdefghijk", "long ".repeat(300)]],
  ["other characters", ["a", "é", "😀", "\0", "\uffff", "\u{10ffff}", "abcdefghijk", "€€€"]],
])("DuckDB finds a function's text equal to its own, at any length, in %s", async (_, pieces) => {
  const textOf = (n: number) =>
    [...n.toString(8)]
      .flatMap((digit) => [...pieces[digit]])
      .slice(n % 2)
      .join("");
  const rows = await runSql((db) => {
    db.function("made", { args: ["int"], returns: "struct(s varchar, bytes blob)" }, (n) => {
      return n % 7 ? { s: textOf(n), bytes: Buffer.from(textOf(n)) } : null;
    });
    return db.sql`
      select count(*) filter (m.s = decode(m.bytes) and hash(m.s) = hash(decode(m.bytes)))::int n
      from (select made(range::int) m from range(7000))`.collect();
  });
  expect(rows).toEqual([{ n: 6000 }]);
});

test("a null gives null without a call, unless it is asked for", async () => {
  const rows = await runSql((db) => {
    const options = { args: ["varchar", "int"], returns: "varchar" } as const;
    db.function("strict", options, (text, times) => text.repeat(times) || undefined);
    db.function("lax", { ...options, passNulls: true }, (text, times) => `${text} ${times}`);
    return db.sql`select strict(s, n), s.lax(n) as l from (values ('a', 2), (null, 1), ('b', 0)) t(s, n)`.collect();
  });
  expect(rows.map(Object.values)).toEqual([
    ["aa", "a 2"],
    [null, "null 1"],
    [null, "b 0"],
  ]);
});

test("it can use accumulators and sc.lazy, and the check of its results is not counted", async () => {
  const result = await runSql(async (db, sc) => {
    const [calls, step] = [sc.accumulator(), sc.lazy(() => 2n)];
    db.function("next", WHOLE, (n) => {
      calls.add(1);
      return n + step();
    });
    return [await db.sql`select max(next(range)) m from range(5000)`.collect(), calls.value];
  });
  expect(result).toEqual([[{ m: 5001n }], 5000]);
});

test("a query keeps the function that it was made with, and no other program or db has it", async () => {
  const result = await runSql(async (db, sc) => {
    const [one, two] = ["1", "2"].map((tag) => {
      db.function("tag", TEXT, (text) => text + tag);
      return db.sql`select tag('x') t`;
    });
    const rows = await Promise.all([one.collect(), two.collect()]);
    const stranger = sqlContext(sc).sql`select tag('x')`;
    return [rows.flat(), await failure(db.sql`from ${one}, ${two}`.collect()), await failure(stranger.collect())];
  });
  expect(result).toEqual([
    [{ t: "x1" }, { t: "x2" }],
    expect.stringMatching(/two functions called tag, defined at .*functions.test.ts:\d+ and at/),
    expect.stringMatching(/Function with name tag does not exist/),
  ]);
});

test("a volatile function is called once for each row, though the rows are read twice", async () => {
  const path = await folderOf({ "t/1.parquet": "from range(30)", "t/2.parquet": "from range(30)" });
  const rows = await runSql((db) => {
    db.function("fresh", { args: [], returns: "uuid" }, () => crypto.randomUUID());
    db.function("noisy", { ...TEXT, volatile: true }, (text) => text + Math.random());
    const t = db.sql`select fresh() a, noisy('x') b from ${db.parquet(path("t"), { minPartitions: 2 })}`;
    return db.sql`select count(*)::int n from ${t} x join ${t} y using (a, b)`.collect();
  }, FORCED);
  expect(rows).toEqual([{ n: 60 }]);
});

describe("failures", () => {
  test.each([
    ["varchar", () => 5, /returned 5, and VARCHAR needs a string/],
    ["varchar", () => "😀".slice(0, 1), /VARCHAR needs a string of whole characters/],
    ["int", () => 1.5, /returned 1.5, and INTEGER needs a whole number from -2147483648/],
    ["bigint", () => 2 ** 53, /BIGINT needs a bigint/],
    ["decimal(9, 2)", () => 0.125, /returned 0.125, and DECIMAL\(9,2\) needs/],
    ["date", () => new Date("soon"), /returned Invalid Date/],
    ["struct(a int[])", () => ({ a: ["1"] }), /returned '1' for a\[\], and INTEGER/],
    ["json", async () => 1, /returned a promise.*mapAsync/],
    ["varchar", () => Promise.reject(new Error("late")), /returned a promise.*mapAsync/],
    ["double", () => Math.random(), /two different results.*volatile: true/],
  ])("a wrong result for %s fails once, even inside try", async (returns, fn, message) => {
    const { result, failures } = await observeSql(
      (db) => {
        db.function("f", { args: ["bigint"], returns }, fn);
        return failure(db.sql`select try(f(range)) from range(3)`.collect());
      },
      { conf: { "task.maxFailures": 3 } },
    );
    expect(result).toMatch(/The function f, defined at \S*functions.test.ts:\d+, returned/);
    expect(result).toMatch(message);
    expect(failures).toHaveLength(1);
  });

  test("a throw after many rows fails the query with its cause, is tried again, and is null inside try", async () => {
    const { result, failures } = await observeSql(
      async (db) => {
        db.function("f", WHOLE, (n) => {
          if (n === 99_000n) throw new RangeError("too far");
          return n;
        });
        const error = await db.sql`select f(range) from range(100000)`.collect().catch((error) => error);
        const rows = await db.sql`select count(try(f(range)))::int n from range(100000)`.collect();
        return [error.message, error.cause.cause.name, rows];
      },
      { conf: { "task.maxFailures": 2 } },
    );
    expect(result).toEqual([expect.stringMatching(/threw for \(99000n\): too far/), "RangeError", [{ n: 99_999 }]]);
    expect(failures).toHaveLength(2);
  });

  test.each([
    ["upper", TEXT, /has a name that SQL already uses/],
    ["coalesce", TEXT, /has a name that SQL already uses/],
    ["a b", TEXT, /must be letters, digits/],
    ["f", { ...TEXT, returns: "interval" }, /cannot have the type "interval"/],
    ["f", { ...TEXT, args: ["int); select (1"] }, /cannot have the type/],
    ["f", { ...TEXT, returns: "struct(__proto__ int)" }, /cannot have the type/],
    ["f", { returns: "int" }, /args must be a list of SQL types/],
    ["f", { ...TEXT, args: ["int", "int"] }, /No function matches/],
  ])("%s with %o is refused before any task", async (name, options, message) => {
    const { result, jobs } = await observeSql((db) =>
      failure(
        (async () => {
          db.function(name, options, String);
          await db.query(`select ${name}('x')`).collect();
        })(),
      ),
    );
    expect([result, jobs]).toEqual([expect.stringMatching(message), []]);
  });
});

test("Iceberg's writes, conditions and filters can call it", async () => {
  const lake = new Lake();
  const result = await lake.sql(async (db) => {
    db.function("half", WHOLE, (n) => n / 2n);
    db.function("coin", { args: [], returns: "boolean" }, () => Math.random() < 0.5);
    const t = db.iceberg("t", { partitionBy: "truncate(4, id)" });
    await t.append(db.sql`select half(range) id from range(0, 16, 2)`);
    const { deleted } = await t.overwrite(db.sql`select half(10) id`, { where: db.expr`half(id) = 2` });
    await t.update({ id: db.expr`half(id * 4)` }, db.expr`half(id) = 3 and id > 6`);
    await t.delete(db.expr`half(id + 1) = 0`);
    const refusal = await failure(t.overwrite(db.sql`select 1 id`, { where: db.expr`coin()` }));
    return [deleted, await db.sql`from ${t} where id = half(12)`.collect(), refusal];
  });
  expect(result).toEqual([2, [{ id: 6n }], expect.stringMatching(/volatile function/)]);
  expect(await lake.ids("t")).toEqual([1, 2, 3, 5, 6, 14]);
});

test.each([
  ["keeps the work of the same function", (n) => n + 1n, 0, 3n],
  ["runs a changed function again", (n) => n + 2n, 1, 4n],
])("a retry %s", async (_, second, calls, expected) => {
  const stack = new Retries(new Lake().dir);
  const world = { fn: (n) => n + 1n, isDown: true, tasks: 0 };
  const first = await stack.run(async (sc) => {
    const db = sqlContext(sc);
    db.function("f", WHOLE, world.fn);
    const rows = await db.sql`select f(2) v`
      .rdd()
      .map(({ v }) => ++world.tasks && v)
      .collect();
    await sc.parallelize([1], 1).foreach(() => world.isDown && JSON.parse("an outage"));
    return rows;
  });
  Object.assign(world, { fn: second, isDown: false, tasks: 0 });
  expect([(await stack.retry(first)).value, world.tasks]).toEqual([[expected], calls]);
});
