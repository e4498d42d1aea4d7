import { readdirSync, renameSync, rmSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import type { Context, SaveOptions } from "../../../lib/api/index.ts";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { DiskBlobs } from "../../../lib/backends/disk-blobs.ts";
import { failing, Home } from "./home.ts";

type Row = { id: string; day: string };

/** The same work in each API: read, keep some ids, save. */
const APIS = {
  rdd: (sc: Context, from: string, read: object, without: string, to: string, save: SaveOptions) =>
    sc
      .jsonl(from, read)
      .filter((row: Row) => row.id !== without)
      .saveAsJsonl(to, save),
  sql: (sc: Context, from: string, read: object, without: string, to: string, save: SaveOptions) => {
    const db = sqlContext(sc);
    return db.sql`from ${db.json(from, read)} where id <> ${without}`.saveAsJsonl(to, save);
  },
};

const byDay = { partitionBy: "day" };
const ids = (home: Home, table = "t") =>
  home
    .lines(table)
    .map((line) => JSON.parse(line).id)
    .join("");
const upload = (home: Home, id: string, day = "mon") =>
  home.write(`in/${id}.jsonl`, `${JSON.stringify({ id, day })}\n`);

function twoDays() {
  const home = new Home();
  home.write("t/day=mon/part-00000.jsonl", '{"id":"a"}\n');
  home.write("t/day=tue/part-00000.jsonl", '{"id":"b"}\n');
  return home;
}

describe.each(Object.entries(APIS))("%s", (_, copy) => {
  const ingest = (sc: Context) => copy(sc, "in", { bookmark: "b" }, "", "t", { append: true, ...byDay });
  const rebuild = (read: object) => (sc: Context) => copy(sc, "in", read, "", "t", { overwrite: true, ...byDay });
  const backfill = { bookmark: { name: "b", backfill: true } };

  test.each([
    ["a filter", "t", { partitionFilter: { day: "wed" } }],
    ["a glob", "t/day=w*", { basePath: "t" }],
  ])("a partition that %s found empty is not overwritten once an ingest has filled it", async (_, from, read) => {
    const home = twoDays();
    const options = { ...read, allowEmpty: true, ...(copy === APIS.sql && { schema: { id: "text", day: "text" } }) };
    const erase = (sc: Context) =>
      copy(sc, from, options, "x", "t", { overwrite: { partitions: { day: "wed" } }, ...byDay });
    const { list } = DiskBlobs.prototype;
    // A save looks for its rivals only once its tasks are done.
    const spy = vi.spyOn(DiskBlobs.prototype, "list").mockImplementation(function (prefix, after) {
      if (readdirSync(home.path("t")).some((name) => name.includes(".claim-")))
        home.write("t/day=wed/part-00000-0123456789abcdef.jsonl", '{"id":"c"}\n');
      return list.call(this, prefix, after);
    });
    await expect(home.run(erase).finally(() => spy.mockRestore())).rejects.toThrow("would lose those rows");
    await home.run(erase);
    expect(ids(home)).toBe("abc");
  });

  test("a partition that was read and gets no rows is emptied only by name", async () => {
    const home = twoDays();
    const erase = (overwrite: unknown) => home.run((sc) => copy(sc, "t", {}, "b", "t", { overwrite, ...byDay }));
    await expect(erase(true)).rejects.toThrow('overwrite: { partitions: { "day": ["tue", …] } }');
    await expect(erase({ partitions: { day: "tue" } })).rejects.toThrow("rows for day=mon/, which is not among");
    await expect(erase({ partitions: { dy: "tue" } })).rejects.toThrow("not in this save's partitionBy");
    expect(ids(home)).toBe("ab");
    await erase({ partitions: { day: ["mon", "tue"] } });
    expect(ids(home)).toBe("a");
  });

  test("an overwrite with no rows at all empties the partitions that it names, and no other", async () => {
    const home = twoDays();
    const overwrite = { partitions: { day: "tue" } };
    await home.run((sc) => copy(sc, "t", { partitionFilter: { day: "tue" } }, "b", "t", { overwrite, ...byDay }));
    expect(ids(home)).toBe("a");
  });

  test("partitions that were not read are dropped only by all", async () => {
    const home = twoDays();
    const mend = (save: SaveOptions) =>
      home.run((sc) => copy(sc, "t", { partitionFilter: { day: "tue" } }, "", "t", save));
    await expect(mend({ overwrite: true })).rejects.toThrow("would delete every partition");
    await mend({ overwrite: true, ...byDay });
    expect(ids(home)).toBe("ab");
    await mend({ overwrite: "all", ...byDay });
    expect(ids(home)).toBe("b");
    await home.run((sc) => copy(sc, "t", {}, "", "t", { overwrite: true }));
    expect(home.lines("t")).toEqual(['{"id":"b","day":"tue"}']);
  });

  test("a batch replaces nothing, even an empty one, unless the save says all", async () => {
    const home = twoDays();
    upload(home, "c");
    await expect(home.run(rebuild({ bookmark: "b" }))).rejects.toThrow("one batch of the bookmark b");
    await home.run((sc) => copy(sc, "in", { bookmark: "b" }, "", "latest", { overwrite: "all" }));
    await expect(home.run(rebuild({ bookmark: "b" }))).rejects.toThrow("one batch of the bookmark b");
    expect([ids(home), ids(home, "latest")]).toEqual(["ab", "c"]);
  });

  test("a table is rebuilt beside its ingest only by a backfill", async () => {
    const home = new Home();
    upload(home, "1");
    await expect(home.run(rebuild(backfill))).rejects.toThrow("has processed no files");
    await home.run(ingest);
    upload(home, "3");
    await expect(home.run(failing(ingest))).rejects.toThrow("too late");
    upload(home, "5");
    for (const each of [home, home.stranger()]) await expect(each.run(rebuild({}))).rejects.toThrow("backfill: true");
    const compact = (sc: Context) => copy(sc, "t", {}, "", "t", { overwrite: true, ...byDay });
    await expect(home.stranger().run(compact)).rejects.toThrow("still open");
    await expect(home.run((sc) => copy(sc, "in", backfill, "", "t", { append: true, ...byDay }))).rejects.toThrow(
      "appending a backfill would duplicate them",
    );
    expect(await home.run(rebuild(backfill))).toMatchObject({ rows: 1 });
    await home.run(ingest);
    expect([ids(home), home.openMarks("t")]).toEqual(["135", []]);
    await expect(home.run(rebuild({}))).rejects.toThrow("backfill: true");
    await home.stranger().run(compact);
    expect([await home.run(ingest), ids(home)]).toMatchObject([{ rows: 0 }, "135"]);
  });

  test("a backfill that would lack some of the table's rows is refused, unless it says allowMissing", async () => {
    const home = new Home();
    const lacking = { bookmark: { ...backfill.bookmark, allowMissing: true } };
    upload(home, "a");
    upload(home, "b", "tue");
    await home.run(ingest);
    renameSync(home.path("in/b.jsonl"), home.path("in/moved.jsonl"));
    await home.run(rebuild(backfill));
    rmSync(home.path("in/moved.jsonl"));
    await expect(home.run(rebuild(backfill))).rejects.toThrow(/in\/b.jsonl, which this backfill no longer finds/);
    await home.run((sc) => copy(sc, "in/a*", backfill, "", "t", { overwrite: true, ...byDay }));
    home.write("archive/c.jsonl", '{"id":"c","day":"wed"}\n');
    await home.run((sc) => copy(sc, "archive", { bookmark: "old" }, "", "t", { append: true, ...byDay }));
    await expect(home.run((sc) => copy(sc, "in/a*", backfill, "", "t", { overwrite: true, ...byDay }))).rejects.toThrow(
      "old also feeds",
    );
    await home.run(rebuild(lacking));
    expect(ids(home)).toBe("abc");
  });

  test("a corrected file is skipped by the ingest, and brought in by a backfill", async () => {
    const home = new Home();
    upload(home, "a");
    await home.run(ingest);
    home.write("in/a.jsonl", '{"id":"z","day":"mon"}\n');
    await expect(home.run(rebuild(backfill))).rejects.toThrow("may have changed");
    await home.run((sc) =>
      copy(sc, "in", { bookmark: { name: "b", changed: "skip" } }, "", "t", { append: true, ...byDay }),
    );
    await home.run(rebuild(backfill));
    expect(ids(home)).toBe("z");
  });
});

test("a query's filter on a partition column says which partitions it has read", async () => {
  const home = twoDays();
  await home.run((sc) => {
    const db = sqlContext(sc);
    return db.sql`select upper(id) as id, day from ${db.json("t")} where day >= 'tue'`.saveAsJsonl("t", {
      overwrite: true,
      ...byDay,
    });
  });
  expect(ids(home)).toBe("Ba");
});

test("partitions are named by value, and by any of their columns", async () => {
  const home = new Home();
  const rows = [1, 2].flatMap((month) => [new Date(0), null].map((at) => ({ id: `${month}`, month, at })));
  const save = (some: object[], overwrite: unknown) =>
    home.run((sc) => sc.parallelize(some).saveAsJsonl("t", { overwrite, partitionBy: ["month", "at"] }));
  await save(rows, true);
  await save([], { partitions: { month: 1, at: new Date(0) } });
  expect(ids(home)).toBe("122");
  await save([], { partitions: { at: null } });
  expect(ids(home)).toBe("2");
  await expect(save([], { partitions: {} })).rejects.toThrow("The option overwrite must be");
});

test("totals are not updated in place while a batch is open, however its rows get there", async () => {
  const home = new Home();
  upload(home, "a");
  home.write("t/part-00000.jsonl", '{"id":"0"}\n');
  const totals = async (sc: Context) => {
    const count = (await sc.jsonl("in", { bookmark: "b" }).collect()).length;
    await sc
      .jsonl("t")
      .map(({ id }: Row) => ({ id: `${Number(id) + count}` }))
      .saveAsJsonl("t", { overwrite: true });
  };
  await expect(home.run(totals)).rejects.toThrow("while its batch of the bookmark b is open");
  const byFirst = async (sc: Context) => {
    const [before, count] = [await sc.jsonl("t").first(), (await sc.jsonl("in", { bookmark: "b" }).collect()).length];
    await sc.parallelize([{ id: `${Number(before.id) + count}` }]).saveAsJsonl("t", { overwrite: true });
  };
  await expect(home.run(byFirst)).rejects.toThrow("while its batch of the bookmark b is open");
  const viaBody = (save: SaveOptions) => async (sc: Context) =>
    sc.parallelize(await sc.jsonl("in", { bookmark: "b" }).collect()).saveAsJsonl("report", save);
  await expect(home.run(viaBody({ overwrite: true, ...byDay }))).rejects.toThrow("one batch");
  await home.run(viaBody({ overwrite: true }));
  expect([ids(home), ids(home, "report")]).toEqual(["0", "a"]);
});

test("an erasure is refused though another run has replaced the files of the partition that it would leave", async () => {
  const home = twoDays();
  const erase = async (sc: Context) => {
    const kept = sc
      .jsonl("t")
      .filter(({ id }: Row) => id !== "b")
      .cache();
    await kept.count();
    await sc.once("meanwhile", () =>
      renameSync(home.path("t/day=tue/part-00000.jsonl"), home.path("t/day=tue/part-00001.jsonl")),
    );
    return kept.saveAsJsonl("t", { overwrite: true, ...byDay });
  };
  await expect(home.run(erase)).rejects.toThrow("has no rows for it");
});

test("what a backfill saves inside its input is not read as new", async () => {
  const home = new Home();
  upload(home, "a");
  const ingest = (sc: Context) => sc.jsonl("in", { bookmark: "b" }).saveAsJsonl("t", { append: true });
  await home.run(ingest);
  await home.run((sc) =>
    sc
      .jsonl("in", { bookmark: { name: "b", backfill: true } })
      .map((row) => ({ ...row, v: 2 }))
      .saveAsJsonl("in/rebuilt", { overwrite: true }),
  );
  await home.run(ingest);
  expect([ids(home), ids(home, "in/rebuilt")]).toEqual(["a", "a"]);
});

test("a rewrite does not bring back a partition that another run has emptied since it was read", async () => {
  const home = twoDays();
  const compact = async (sc: Context) => {
    const rows = sc.jsonl("t").cache();
    await rows.count();
    await sc.once("meanwhile", () => rmSync(home.path("t/day=tue"), { recursive: true }));
    return rows.saveAsJsonl("t", { overwrite: true, ...byDay });
  };
  await expect(home.run(compact)).rejects.toThrow("could bring back rows that were erased");
  expect(ids(home)).toBe("a");
});
