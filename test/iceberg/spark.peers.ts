// Flintwork reads what Spark wrote, and Spark and PyIceberg read what Flintwork wrote. Only a filter shows a wrong bound.
import { relative } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { DuckDb } from "../../lib/data/sql/duckdb.ts";
import { quoteName, quoteText } from "../../lib/data/sql/sql-text.ts";
import { duck, runSql } from "../api/sql/folder.ts";
import { catalogContract } from "../data/tables/iceberg/catalog-contract.ts";
import { Lake } from "../data/tables/iceberg/lake.ts";
import { Model, type Operation, perform, sorted } from "../data/tables/iceberg/operations.ts";
import { Peers } from "./peers.ts";
import { SPARK_TABLES } from "./spark-tables.ts";

let peers: Peers;
let uri: string;
let saves = 0;

beforeAll(async () => {
  peers = new Peers();
  uri = await peers.call("serve_rest");
});
afterAll(() => peers.close());

/** The query of a file that a peer has saved. */
async function saved(call: "save" | "save_by_pyiceberg", what: string) {
  const path = `${peers.folder}/${++saves}.parquet`;
  await peers.call(call, what, path);
  return `from read_parquet('${path}', can_have_nan = true)`;
}

const columnsOf = (query: string) => DuckDb.use((db) => db.describe(query));
const asText = (columns) => columns.map(({ name }) => `${quoteName(name)}::varchar as ${quoteName(name)}`).join(", ");
const textOf = async (query: string, where = "true") =>
  duck(`select ${asText(await columnsOf(query))} from (${query} ${where && `where ${where}`}) t order by t.id`);

/** For each column that can be compared, its least value and its greatest. */
async function extremesOf(query: string) {
  const ordered = (await columnsOf(query)).filter(({ type }) => !/[[(].*[a-z]|\]$|^MAP|BLOB|BOOL/.test(type));
  const [row] = await duck(
    `select ${ordered.map(({ name }) => `[min(${quoteName(name)}), max(${quoteName(name)})]::varchar[]`)} from (${query})`,
  );
  return ordered.flatMap((column, at) =>
    row[at][0] === null ? [] : [{ ...column, least: row[at][0], greatest: row[at][1] }],
  );
}

async function expectFlintworkReads(name: string, version?: string) {
  const spark = await saved("save", `select * from db.${name} ${version ? `version as of '${version}'` : ""}`);
  const filters = (await extremesOf(spark)).flatMap(({ name, least, greatest }) => [
    `t.${quoteName(name)} = ${quoteText(least)}`,
    `t.${quoteName(name)} = ${quoteText(greatest)}`,
    `t.${quoteName(name)} <= ${quoteText(least)}`,
  ]);
  const conf = name === "positions" ? { "files.maxPartitionBytes": "8k" } : {};
  const found = await runSql(async (db) => {
    const tables = { t: db.iceberg(peers.path(name), { version }) };
    const items = asText(await tables.t.schema());
    return Promise.all(
      ["true", ...filters].map((where) =>
        db.query(`select ${items} from t where ${where} order by t.id`, { tables }).collect(),
      ),
    );
  }, conf);
  for (const [index, where] of ["true", ...filters].entries())
    expect(found[index].map(Object.values), where).toEqual(await textOf(`from (${spark}) t`, where));
}

describe("Flintwork reads as Spark does", () => {
  test.each(Object.entries(SPARK_TABLES))("%s", async (name, { make, versions = [] }) => {
    await make(peers, name);
    for (const version of [undefined, ...versions]) await expectFlintworkReads(name, version);
  });

  test("a variant, and a table as of a time before a rollback", async () => {
    await peers.sql(
      "v",
      `create table $t (id int, v variant) using iceberg tblproperties ('format-version' = 3);
      insert into $t select 1, parse_json('{"a": [1, "x"]}'); insert into $t select 2, parse_json('7')`,
    );
    const [first, second] = await runSql((db) => db.iceberg(peers.path("v")).history());
    await peers.sql("v", `call system.rollback_to_snapshot('$t', ${first.version})`);
    const read = (options) =>
      runSql((db) => db.sql`select v::json as v from ${db.iceberg(peers.path("v"), options)} order by id`.collect());
    expect(await read({})).toEqual([{ v: { a: [1, "x"] } }]);
    expect(await read({ asOf: second.committedAt })).toEqual([{ v: { a: [1, "x"] } }, { v: 7 }]);
  });

  test("and refuses ORC by name", async () => {
    await peers.sql(
      "orc",
      "create table $t (id int) using iceberg tblproperties ('write.format.default' = 'orc'); insert into $t values (1)",
    );
    await expect(runSql((db) => db.iceberg(peers.path("orc")).count())).rejects.toThrow(/is ORC/);
  });
});

const ROWS = `select i as id, if(i = 3, null, i * 37)::int as n, i % 2 = 0 as yes, (i / 3)::float as f, if(i = 2, 'nan'::double, i * '-0.0'::double) as x,
  (i * 1.28)::decimal(9, 2) as price, (i * 1e19 + i)::decimal(38, 4) as wide,
  if(i = 1, null, repeat(['a', 'é', 'Ａ', '😀', chr(55295), chr(1114111)][i % 6 * sign(i) + 1], 10 + abs(i) * 2) || i) as text,
  repeat('\\xff'::blob, abs(i) * 5) || encode(i::varchar) as bytes, md5(i::varchar)::uuid as u, date '1970-01-01' + (i * 200)::int as day,
  timestamp '1970-01-01' + to_microseconds(i * 40000000001) as local, timestamptz '1970-01-01' + to_minutes(i * 30000) as placed,
  if(i = 0, null, {a: nullif(i, 4), list: [i, null], map: map {'k': {v: i}}}) as s from range(-5, 6) t(i)`;

/** Filters that Spark, PyIceberg and DuckDB all take. */
async function filtersFor(rows: string) {
  const extremes = (await extremesOf(rows)).filter(({ name }) => !["f", "x", "u"].includes(name));
  const literal = (type, text) =>
    /INT|DEC/.test(type)
      ? text
      : quoteText(/^TIME/.test(type) ? text.replace(" ", "T").replace(/\+00$/, "+00:00") : text);
  return extremes.flatMap(({ name, type, least, greatest }) => [
    `${name} = ${literal(type, greatest)}`,
    `${name} <= ${literal(type, least)}`,
  ]);
}

async function expectPeersRead(name: string, rows: string, more: string[] = []) {
  const filters = [...(await filtersFor(rows)), ...more];
  const wanted = await Promise.all(
    filters.map(async (where) => (await duck(`select id::int from (${rows}) where ${where} order by 1`)).flat()),
  );
  const named = (found) => Object.fromEntries(filters.map((where, at) => [where, found[at]]));
  expect(await textOf(await saved("save", `select * from db.${name}`))).toEqual(await textOf(`from (${rows})`));
  const bySpark = [];
  for (const where of filters)
    bySpark.push((await peers.sql(name, `select id from $t where ${where} order by id`)).flat());
  expect(named(bySpark)).toEqual(named(wanted));
  expect(await textOf(await saved("save_by_pyiceberg", `db.${name}`))).toEqual(await textOf(`from (${rows})`));
  expect(named(await peers.call("ids_by_pyiceberg", `db.${name}`, filters))).toEqual(named(wanted));
}

describe("Spark and PyIceberg read what Flintwork wrote", () => {
  test.each([
    ["bounds", ["bucket(4, id)"]],
    ["identities", ["n", "yes", "f", "price", "wide", "text", "bytes", "day", "local", "placed", "s.a"]],
    [
      "buckets",
      ["n", "price", "wide", "text", "bytes", "u", "day", "local", "placed"].map((name) => `bucket(1000, ${name})`),
    ],
    [
      "rounded",
      ["truncate(50, n)", "truncate(3, text)", "truncate(100, price)", "month(day)", "hour(local)", "year(placed)"],
    ],
    ["days", ["day(placed)", "day(local)", "year(day)"]],
  ])("%s", async (name, partitionBy) => {
    await runSql((db) => db.iceberg(peers.path(name), { partitionBy }).append(db.query(ROWS)));
    await expectPeersRead(name, ROWS, ["n is null", "text is not null", "s.a is null", "s.a = 5", "f > 1.5", "x = 0"]);
  });

  test("Spark puts rows in the same partitions", async () => {
    for (const name of ["buckets", "rounded", "days"]) {
      const partitions = () => peers.sql(name, "select string(partition), record_count from $t.partitions order by 1");
      const before = await partitions();
      await peers.sql(name, "insert into $t select * from $t");
      expect(await partitions()).toEqual(before.map(([partition, rows]) => [partition, 2 * rows]));
    }
  });

  test("they take turns with one table, through deletes, new columns, compaction and expiry", async () => {
    const [lake, path] = [new Lake(), peers.path("shared")];
    await peers.sql(
      "shared",
      `create table $t (id int not null, day int) using iceberg partitioned by (day)
      tblproperties ('write.delete.mode' = 'merge-on-read'); insert into $t select id, id % 2 from range(10)`,
    );
    const ingest = async (id) => {
      lake.write(`inbox/${id}.jsonl`, `{"id":${id},"day":${id % 3}}\n`);
      await lake.sql((db) =>
        db.iceberg(path).append(db.json("inbox", { bookmark: "inbox", schema: { id: "int", day: "int" } })),
      );
    };
    // Enough for manifests to be merged, among them one whose rows have since been deleted.
    await peers.sql("shared", "delete from $t where id in (2, 3)");
    for (let id = 10; id < 20; id++) await ingest(id);
    await peers.sql(
      "shared",
      "delete from $t where id = 4; alter table $t add partition field bucket(2, id); insert into $t values (20, 0)",
    );
    await lake.sql((db) =>
      db
        .iceberg(path)
        .overwrite(db.sql`select 21::bigint as id, 1 as day, 'new' as note`, { where: db.expr`day = 1 and id > 5` }),
    );
    const rows = (
      ...ids
    ) => `select id::bigint as id, (case when id < 10 then id % 2 when id = 20 then 0 when id = 21 then 1 else id % 3 end)::int as day,
      if(id = 21, 'new', null) as note from unnest([${ids}]) t(id)`;
    const ids = [0, 1, 5, 6, 8, 11, 12, 14, 15, 17, 18, 20, 21];
    await expectPeersRead("shared", rows(...ids));
    await peers.sql(
      "shared",
      `call system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'));
      call system.expire_snapshots('$t', timestamp '2999-01-01 00:00:00', 1)`,
    );
    await ingest(22);
    await expectPeersRead("shared", rows(...ids, 22));
    await expectFlintworkReads("shared");
    await peers.sql("shared", "delete from $t where id = 5");
    await lake.sql((db) => db.iceberg(path).overwrite(db.sql`from ${db.iceberg(path)} where id > 20`));
    await peers.sql("shared", "call system.expire_snapshots('$t', timestamp '2999-01-01 00:00:00', 1)");
    await expectPeersRead("shared", rows(21, 22));
    expect(lake.files(`../${path.split("/").slice(-3).join("/")}`, ".parquet")).toHaveLength(1);
  });
});

describe("after every kind of change", () => {
  async function expectAllRead(name: string, model: Model, what: string) {
    const [all, some] = [sorted(model.rows), model.rows.flatMap(([id]) => (id >= 6 ? id : [])).sort((a, b) => a - b)];
    expect(sorted(await peers.sql(name, "select id, lsn, v from $t")), what).toEqual(all);
    expect(sorted(await duck(await saved("save_by_pyiceberg", `db.${name}`))), what).toEqual(all);
    expect((await peers.sql(name, "select id from $t where id >= 6 order by 1")).flat(), what).toEqual(some);
    expect(await peers.call("ids_by_pyiceberg", `db.${name}`, ["id >= 6"]), what).toEqual([some]);
  }

  const EVERY_KIND: Operation[] = [
    { type: "append", ids: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] },
    { type: "delete", from: 3, to: 5 },
    { type: "update", from: 6, to: 7 },
    {
      type: "merge",
      isOrdered: true,
      changes: [
        [1, 2],
        [2, 2],
        [7, 1],
        [11, 3],
        [11, 2],
      ],
    },
    { type: "overwrite", from: 9, to: 9 },
    { type: "compact", from: 8 },
    { type: "delete", from: 8, to: 10 },
    { type: "compact", from: undefined },
    { type: "expire", keepLast: 1 },
  ];

  test("Spark and PyIceberg read the same rows, from one commit of each and from one of all", async () => {
    const [lake, model] = [new Lake(), new Model()];
    const open = (db, name) => db.iceberg(peers.path(name), { partitionBy: "truncate(4, id)" });
    for (const operation of EVERY_KIND) {
      await lake.sql((db) => perform(db, open(db, "each"), operation));
      model.apply(operation);
      await expectAllRead("each", model, operation.type);
    }
    await lake.sql(async (db) => {
      for (const operation of EVERY_KIND.slice(0, -1)) await perform(db, open(db, "all"), operation);
    });
    await expectAllRead("all", model, "all at once");
    await peers.sql("all", "call system.expire_snapshots('$t', timestamp '2999-01-01 00:00:00', 1)");
    await expectAllRead("all", model, "Spark's expiry");
  });

  test("rivals in Spark and in Flintwork leave the table as some serial order would", async () => {
    const [lake, path] = [new Lake(), peers.path("rivals")];
    await peers.sql(
      "rivals",
      `create table $t (id int, lsn int, v int) using iceberg tblproperties ('write.delete.mode' = 'merge-on-read',
        'write.update.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read', 'write.delete.granularity' = 'partition');
      insert into $t select id, null, 0 from range(1, 7); insert into $t select id, null, 0 from range(7, 13)`,
    );
    const model = new Model(Array.from({ length: 12 }, (_, at) => [at + 1, null, 0]));
    const rewrite = "call system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'))";
    const raise = "merge into $t t using (select 4 as id) s on t.id = s.id when matched then update set v = v + 10000";
    // Spark commits just before each of Flintwork's commits would land.
    const races: [string, Operation | undefined, Operation][] = [
      ["delete from $t where id = 2", { type: "delete", from: 2, to: 2 }, { type: "compact", from: undefined }],
      [rewrite, undefined, { type: "delete", from: 3, to: 3 }],
      [raise, { type: "update", from: 4, to: 4 }, { type: "update", from: 4, to: 5 }],
      [
        "insert into $t values (13, null, 0)",
        { type: "append", ids: [13] },
        {
          type: "merge",
          isOrdered: true,
          changes: [
            [13, 1],
            [7, 2],
          ],
        },
      ],
      [
        "alter table $t add partition field bucket(2, id); delete from $t where id = 8",
        { type: "delete", from: 8, to: 8 },
        { type: "update", from: 8, to: 9 },
      ],
      [rewrite, undefined, { type: "compact", from: undefined }],
    ];
    for (const [script, theirs, own] of races) {
      const mend = lake.atCommit(relative(lake.dir, `${path}/metadata`), async (commit) => {
        mend();
        await peers.sql("rivals", script);
        return commit();
      });
      await lake.sql((db) => perform(db, db.iceberg(path), own));
      for (const operation of theirs ? [theirs, own] : [own]) model.apply(operation);
      await expectAllRead("rivals", model, script);
    }
    await lake.sql((db) => db.iceberg(path).expireSnapshots({ keepLast: 1 }));
    await expectAllRead("rivals", model, "expiry");
  });

  test("a bookmark follows Spark's appends, past its compaction and its merged manifests", async () => {
    const lake = new Lake();
    const next = () => lake.ids(peers.path("followed"), { bookmark: "b" });
    await peers.sql(
      "followed",
      `create table $t (id int) using iceberg tblproperties ('commit.manifest.min-count-to-merge' = '2'); insert into $t values (1)`,
    );
    expect(await next()).toEqual([1]);
    await peers.sql(
      "followed",
      `insert into $t values (2); insert into $t values (3); call system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true')); insert into $t values (4)`,
    );
    expect(await next()).toEqual([2, 3, 4]);
    await peers.sql(
      "followed",
      `call system.rollback_to_snapshot('$t', ${(await runSql((db) => db.iceberg(peers.path("followed")).history()))[1].version}); insert into $t values (5)`,
    );
    await expect(next()).rejects.toThrow(/rolled back/);
  });

  test("compaction erases rows that were deleted by equality, and the delete files too", async () => {
    const [lake, name] = [new Lake(), "erased"];
    await SPARK_TABLES.equalities.make(peers, name);
    const before = await textOf(await saved("save", `select * from db.${name}`));
    await lake.sql(async (db) => [
      await db.iceberg(peers.path(name)).compact(),
      await db.iceberg(peers.path(name)).expireSnapshots({ keepLast: 1 }),
    ]);
    expect(await textOf(await saved("save", `select * from db.${name}`))).toEqual(before);
    expect(await peers.sql(name, "select count(*) from $t.all_delete_files")).toEqual([[0]]);
  });
});

catalogContract("Iceberg's REST code", (table) => [`db.rest_${table}`, { catalog: { uri } }]);
