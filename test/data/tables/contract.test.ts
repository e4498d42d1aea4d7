// What every table does, whichever API saves it and whichever reads it.
import { readdirSync } from "node:fs";
import { serialize } from "node:v8";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { defineProgram } from "../../../lib/api/index.ts";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { DiskBlobs } from "../../../lib/backends/disk-blobs.ts";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { runInThread } from "../../../lib/tools/run-in-thread.ts";
import { observe } from "../../api/rdd/run.ts";
import { duck, folderOf, runSql } from "../../api/sql/folder.ts";

const FORMATS = { parquet: "saveAsParquet", csv: "saveAsCsv", jsonl: "saveAsJsonl" };
const SCHEMA = { id: "double", note: "varchar", day: "varchar" };

const APIS = {
  RDD: {
    of: (sc, rows) => sc.parallelize(rows, 2),
    read: (sc, format, path, options) => sc[format](path, options),
  },
  SQL: {
    of: (sc, rows, schema = SCHEMA) => sqlContext(sc).table(sc.parallelize(rows, 2), schema),
    read: (sc, format, path, options) => sqlContext(sc)[format.replace("jsonl", "json")](path, options),
  },
};

const row = (id: number, day = "mon") => ({ id, note: `a "${id}",\n;é`, day });
const plain = (rows) => rows.map((each) => ({ ...each, id: Number(each.id) })).sort((a, b) => a.id - b.id);
const pairs = Object.keys(APIS).flatMap((api) => Object.keys(FORMATS).map((format) => [api, format]));

describe.each(pairs)("%s saves %s", (api, format) => {
  const save = (sc, rows, path, options = {}) => APIS[api].of(sc, rows)[FORMATS[format]](path, options);
  async function readByBoth(sc, path, options = {}) {
    const all = [];
    for (const { read } of Object.values(APIS)) all.push(plain(await read(sc, format, path, options).collect()));
    return all;
  }
  const twice = (rows) => [rows, rows];

  test("creates, refuses to create again, appends and overwrites", async () => {
    const out = (await folderOf())("out");
    const [created, again, appended, replaced] = await runSql(async (_, sc) => [
      await save(sc, [row(1), row(2)], out),
      await save(sc, [row(9)], out).catch(String),
      await save(sc, [row(3)], out, { append: true, compression: "gzip" }).then(() => readByBoth(sc, out)),
      await save(sc, [row(4)], out, { overwrite: "all" }).then(() => readByBoth(sc, out)),
    ]);
    expect([created.rows, again]).toEqual([2, expect.stringContaining("already exists")]);
    expect([appended, replaced]).toEqual([twice([row(1), row(2), row(3)]), twice([row(4)])]);
  });

  test("replaces only the partitions that it writes, which a reader can choose among", async () => {
    const out = (await folderOf())("out");
    const [saved, all, some, columns] = await runSql(async (_, sc) => {
      await save(sc, [row(1), row(2, "a/b"), row(3)], out, { partitionBy: "day", targetFileSize: "1m" });
      return [
        await save(sc, [row(4)], out, { partitionBy: "day", overwrite: true }),
        await readByBoth(sc, out),
        await readByBoth(sc, out, { partitionFilter: { day: "a/b" } }),
        format === "jsonl" || (await readByBoth(sc, out, { columns: ["id"] })),
      ];
    });
    expect([saved.partitions, all, some]).toEqual([
      ["day=mon"],
      twice([row(2, "a/b"), row(4)]),
      twice([row(2, "a/b")]),
    ]);
    expect(columns).toEqual(format === "jsonl" || twice([{ id: 2 }, { id: 4 }]));
  });
});

describe.each(Object.keys(APIS))("%s", (api) => {
  const { of, read } = APIS[api];
  const typesIn = (folder: string) =>
    duck(`select distinct type from parquet_schema('${folder}/**/*.parquet') where name = 'id'`);

  test.each([{ append: true }, { overwrite: true }])(
    "saves Parquet in the types of the files that stay: %o",
    async (mode) => {
      const path = await folderOf({ "t/day=sun/part-0.parquet": "select 1::int id, 'x' note, true as old" });
      const save = (sc, id) => of(sc, [row(id)]).saveAsParquet(path("t"), { ...mode, partitionBy: "day" });
      const refusal = await runSql((_, sc) => save(sc, 2).then(() => save(sc, 2.5).catch(String)));
      expect(refusal).toMatch(/"id" (is|cannot hold) 2.5/);
      expect(await typesIn(path("t"))).toEqual([["INT32"]]);
      expect(await duck(`select id, old from '${path("t")}/*/*.parquet' order by id`)).toEqual([
        [1, true],
        [2, null],
      ]);
    },
  );

  test("of two saves that begin a table in other types, one is refused", async () => {
    const out = (await folderOf())("out");
    const ends = await runSql((_, sc) => {
      const tables = [of(sc, [{ id: 1.5 }], { id: "double" }), of(sc, [{ id: 1n }], { id: "bigint" })];
      return Promise.all(tables.map((table) => table.saveAsParquet(out, { append: true }).then(() => "saved", String)));
    });
    expect(ends.sort()).toEqual([expect.stringContaining('now has the column "id" as'), "saved"]);
    expect(await typesIn(out)).toHaveLength(1);
  });

  test("a column that has held only nulls takes the type of its first values", async () => {
    const out = (await folderOf())("out");
    const rows = await runSql(async (db, sc) => {
      await of(sc, [{ id: null }], { id: "varchar" }).saveAsParquet(out, { append: true });
      await of(sc, [{ id: 9 }, { id: 10 }], { id: "double" }).saveAsParquet(out, { append: true });
      return db.sql`select max(id) as most from ${db.parquet(out)}`.collect();
    });
    expect(rows).toEqual([{ most: 10 }]);
  });

  test("CSV keeps the order of the columns that are there, and reads back without a header or a value", async () => {
    const path = await folderOf({ "t/part-0.csv": "day,id,note\nsun,0,x\n" });
    const odd = [{ id: null, note: null, day: null }, { id: null, note: " ", day: null }, row(1)];
    const counts = await runSql(async (db, sc) => {
      await of(sc, odd).saveAsCsv(path("t"), { append: true });
      await of(sc, odd).saveAsCsv(path("bare"), { header: false });
      const counts = [];
      for (const reader of [sc, db])
        for (const name of ["t", "bare"]) counts.push(await reader.csv(path(name)).count());
      return counts;
    });
    expect(counts).toEqual([4, 3, 4, 3]);
    const headers = `select distinct split_part(content, chr(10), 1) from read_text('${path("t")}/*.csv')`;
    expect(await duck(headers)).toEqual([["day,id,note"]]);
    expect(readdirSync(path("bare"))).toContain("part-00000.noheader.csv");
  });

  test("a task is given only its own splits", async () => {
    const names = Array.from({ length: 200 }, (_, at) => `t/file-${at}-of-many.jsonl`);
    const path = await folderOf(Object.fromEntries(names.map((name) => [name, '{"id":1}\n'])));
    const blobs = new MemoryBlobs();
    const get = blobs.get.bind(blobs);
    let fetched: Set<string> | undefined;
    const byTask: number[] = [];
    const note = (bytes) => {
      for (const name of Buffer.from(bytes ?? [])
        .toString("latin1")
        .match(/file-\d+-of/g) ?? [])
        fetched?.add(name);
      return bytes;
    };
    blobs.get = async (...args) => note(await get(...args));
    async function around(request, runTask) {
      fetched = new Set();
      note(serialize(request));
      const result = await runTask();
      byTask.push(fetched.size);
      fetched = undefined;
      return result;
    }
    const { result } = await observe((sc) => read(sc, "jsonl", path("t"), { minPartitions: 4 }).collect(), {
      blobs,
      around,
    });
    expect(result).toHaveLength(200);
    expect(byTask.reduce((sum, files) => sum + files)).toBe(200);
    expect(Math.max(...byTask)).toBeLessThan(100);
  });
});

test("a query whose bookmark has nothing new lists its input once, and still knows its columns", async () => {
  const path = await folderOf({ "in/a.csv": "n\n1\n" });
  const total = defineProgram((sc) => {
    const db = sqlContext(sc);
    return db.sql`select sum(n)::int as n from ${db.csv(path("in"), { bookmark: "in" })}`.collect();
  });
  const run = () => runInThread(total, { home: path("home") });
  expect(await run()).toEqual([{ n: 1 }]);
  const list = vi.spyOn(DiskBlobs.prototype, "list");
  onTestFinished(() => list.mockRestore());
  expect(await run()).toEqual([{ n: null }]);
  expect(list.mock.calls.filter(([prefix]) => prefix === path("in/"))).toHaveLength(1);
});
