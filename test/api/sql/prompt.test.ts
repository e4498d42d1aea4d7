import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Lake } from "../../data/tables/iceberg/lake.ts";
import { FORCED, folderOf, observeSql, runSql } from "./folder.ts";

const ask = (db, sql, more = {}) => db.answer({ sql, asJson: false, ...more });
const rowsOf = (db, sql) => ask(db, sql).then(({ rows }) => rows.join(" "), String);

test("a path's format comes from its files", async () => {
  const parquet = await folderOf({ "a.parquet": "select 1 id" });
  const path = await folderOf({
    "p/day=1/a.parquet": "select 1 id",
    "p/_SUCCESS": "",
    "athena/20260105_0001": readFileSync(parquet("a.parquet")),
    "firehose/events-1": '{"id": 3}\n',
    "it's.tsv": "id\tv\n4\tx\n",
    "mixed/a.csv": "id\n5\n",
    "mixed/A.csv": "id\n6\n",
    "mixed/b.jsonl": '{"id": 7}\n',
    "photo.jpg": new Uint8Array([255, 216, 0, 44]),
  });
  const cases = {
    "select p.id, day from '@p'": "1,1",
    "from '@athena' join '@p/' using (id) select id": "1",
    "with t as (from '@firehose') select id, (select max(id) from '@it''s.tsv') from t": "3,4",
    "select sum(id) from '@mixed/*.csv'": "11",
    "from '@mixed'": expect.stringMatching(/several kinds.*glob/),
    "from '@mixed/a.csv', '@mixed/A.csv'": expect.stringMatching(/cannot tell/),
    "from '@photo.jpg'": expect.stringMatching(/Cannot tell the format/),
    "from '@none'": expect.stringMatching(/There is no table at/),
    "from read_csv('@mixed/a.csv')": expect.stringMatching(/is refused/),
    "explain analyze from '@p'": expect.stringMatching(/is refused.*flintwork status/),
  };
  const answers = await runSql(async (db) => {
    const all = [];
    for (const sql of Object.keys(cases)) all.push(await rowsOf(db, sql.replaceAll("@", `${path("")}/`)));
    return all;
  });
  expect(answers).toEqual(Object.values(cases));
});

test("an Iceberg table is read without the rows that were replaced", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 id");
  await lake.sql((db) => db.iceberg("t").overwrite(db.sql`select 2 id`));
  expect(await lake.sql((db) => rowsOf(db, "with t as (from 't') from t"))).toBe("2");
});

test("an Iceberg table is known for one, though its manifests fill the first page of its log", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 id");
  await lake.sql((db) => db.iceberg("t").overwrite(db.sql`select 2 id`));
  const log = lake.path("t/metadata");
  const manifest = readdirSync(log).find((name) => /^[\da-f-]+-m.*\.avro$/.test(name));
  for (let copy = 0; copy < 1000; copy++) copyFileSync(`${log}/${manifest}`, `${log}/0${copy}${manifest}`);
  await expect(lake.sql((db) => db.parquet("t/data").collect())).rejects.toThrow("is an Iceberg table");
  expect(await lake.sql((db) => rowsOf(db, "from 't'"))).toBe("2");
});

test("values are exact, in the query's order, and a limit says that there are more", async () => {
  const rows = (from) =>
    `select date '2026-01-01' + range::int d, 12345678901234567890.10 + range "1" from range(${from}, 9, 2)`;
  const path = await folderOf({ "t/a.parquet": rows(0), "t/b.parquet": rows(1) });
  const sql = `select *, {d: [d], n: 1} s from '${path("t")}' order by d desc`;
  const [text, json] = await runSql(
    (db) => Promise.all([ask(db, sql, { limit: 2 }), ask(db, sql, { asJson: true })]),
    FORCED,
  );
  expect([text.hasMore, json.hasMore]).toEqual([true, false]);
  expect(text.rows).toEqual([
    ["2026-01-09", "12345678901234567898.10", "{'d': [2026-01-09], 'n': 1}"],
    ["2026-01-08", "12345678901234567897.10", "{'d': [2026-01-08], 'n': 1}"],
  ]);
  expect(json.rows.map(([, , s]) => s)).toEqual(
    [9, 8, 7, 6, 5, 4, 3, 2, 1].map((day) => ({ d: [`2026-01-0${day}`], n: 1 })),
  );
});

test("a float prints in JSON as it does in text", async () => {
  const { rows } = await runSql((db) => ask(db, "select 0.1::float, [{f: 2.7::float}], 0.1::double", { asJson: true }));
  expect(rows).toEqual([[0.1, [{ f: 2.7 }], 0.1]]);
});

test("describe runs no job", async () => {
  const path = await folderOf({ "t/a.parquet": "select 1.5 price" });
  const { result, jobs } = await observeSql(async (db) => [
    await rowsOf(db, `-- look\nDESCRIBE '${path("t")}'`),
    await rowsOf(db, `describe select count(*) n from '${path("t")}'`),
  ]);
  expect([result, jobs]).toEqual([["price,DECIMAL(2,1)", "n,BIGINT"], []]);
});
