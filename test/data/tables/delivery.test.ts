import { cpSync, readdirSync, renameSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { type Context, defineProgram } from "../../../lib/api/index.ts";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { runProgram } from "../../../lib/tools/testing.ts";
import { failing, gate, Home } from "./home.ts";

const rows = (sc: Context) => sc.jsonl("in", { bookmark: "b" });
const table = (sc: Context) => sqlContext(sc).json("in", { bookmark: "b" });
const query = (sc: Context, text: string) => sqlContext(sc).query(text, { tables: { t: table(sc) } });
const ingest = (sc: Context, to = "out") => rows(sc).saveAsJsonl(to, { append: true });
const caught = (action: Promise<unknown>) => action.catch(() => "caught");
const broken = (sc: Context) =>
  rows(sc).map(() => {
    throw new Error("down");
  });
const line = (n: number) => `{"n":${n}}`;

function inbox(count = 2) {
  const home = new Home();
  for (let n = 1; n <= count; n++) home.write(`in/${n}.jsonl`, `${line(n)}\n`);
  return home;
}

const unread = (home: Home) => home.dryRun(async (sc) => (await rows(sc).collect()).length);

test.each<[string, (sc: Context) => Promise<unknown>]>([
  ["take", (sc) => rows(sc).take(1)],
  ["first", (sc) => rows(sc).first()],
  ["isEmpty", (sc) => rows(sc).isEmpty()],
  [
    "lookup",
    (sc) =>
      rows(sc)
        .keyBy(() => 1)
        .lookup(1),
  ],
  ["take after a sort", (sc) => rows(sc).sortBy(String, true, 2).take(1)],
  ["getNumPartitions", (sc) => rows(sc).getNumPartitions()],
  ["a table's take", (sc) => table(sc).take(1)],
  ["schema", (sc) => table(sc).schema()],
  ["explain", (sc) => table(sc).explain()],
  ["a bare limit", (sc) => query(sc, "from t limit 1").collect()],
  ["a save of a bare limit", (sc) => query(sc, "from t limit 1").saveAsJsonl("out", { append: true })],
  [
    "a limit in a shared CTE",
    (sc) => query(sc, "with l as materialized (from t limit 1) from l union all from l").collect(),
  ],
  ["a query that never reads the table", (sc) => query(sc, "select 1").collect()],
  [
    "a save of what take gave",
    async (sc) => sc.parallelize(await rows(sc).take(1)).saveAsJsonl("out", { append: true }),
  ],
  ["a caught error", (sc) => caught(broken(sc).collect())],
  ["a caught save beside a collect", (sc) => caught(broken(sc).saveAsJsonl("out")).then(() => rows(sc).collect())],
  [
    "a caught save whose other input is missing",
    (sc) => caught(rows(sc).union(sc.jsonl("no")).saveAsJsonl("out")).then(() => rows(sc).collect()),
  ],
  [
    "a caught save of a wrong query",
    (sc) => caught(query(sc, "select no from t").saveAsJsonl("out")).then(() => rows(sc).collect()),
  ],
  ["a caught save beside one that worked", (sc) => ingest(sc).then(() => caught(broken(sc).saveAsJsonl("other")))],
])("a batch stays open after %s", async (_, body) => {
  const home = inbox();
  await home.run(body);
  await home.run(ingest);
  expect(home.lines("out")).toEqual([line(1), line(2)]);
});

test.each<[string, (sc: Context) => Promise<unknown>]>([
  ["collect", (sc) => rows(sc).collect()],
  ["foreach", (sc) => rows(sc).foreach(() => {})],
  [
    "a reduction",
    (sc) =>
      rows(sc)
        .map(() => 1)
        .sum(),
  ],
  [
    "a count after mapAsync",
    (sc) =>
      rows(sc)
        .mapAsync(async (row) => row)
        .map(String)
        .count(),
  ],
  [
    "a count and a commit",
    (sc) =>
      rows(sc)
        .count()
        .then(() => sc.commit()),
  ],
  [
    "the small side of a broadcastJoin",
    (sc) =>
      sc
        .parallelize([[1, 1] as const])
        .broadcastJoin(rows(sc).keyBy(() => 1))
        .collect(),
  ],
  ["a query's top rows", (sc) => query(sc, "from t order by n limit 1").collect()],
  ["a query that keeps no row", (sc) => query(sc, "from t where false").collect()],
  ["a cached table", (sc) => sqlContext(sc).sql`from ${table(sc).cache()}`.rdd().collect()],
  ["a query of an RDD", (sc) => sqlContext(sc).table(rows(sc), { n: "int" }).saveAsJsonl("out")],
  ["a failed save that is made again", (sc) => caught(broken(sc).saveAsJsonl("out")).then(() => ingest(sc))],
  ["a save, though one of other rows failed", (sc) => ingest(sc).then(() => caught(sc.jsonl("no").saveAsJsonl("x")))],
  ["a save that nobody awaits", async (sc) => void ingest(sc)],
])("a batch closes after %s", async (_, body) => {
  const home = inbox();
  await home.run(body);
  expect(await unread(home)).toBe(0);
});

test("a run that only counts fails, and names sc.commit()", async () => {
  const home = inbox();
  await expect(home.run((sc) => rows(sc).count())).rejects.toThrow("sc.commit()");
  await expect(home.run((sc) => table(sc).count())).rejects.toThrow("sc.commit()");
  expect(await unread(home)).toBe(2);
});

test("a result that cannot be stored leaves the batch open", async () => {
  const home = inbox();
  await expect(home.run(async (sc) => [await rows(sc).collect(), () => {}])).rejects.toThrow("function");
  expect(await unread(home)).toBe(2);
});

test("what a commit has closed stands when the run fails, and later readers get the next batch", async () => {
  const home = inbox(3);
  const twice = async (sc: Context) => {
    for (const _ of [1, 2]) {
      await sc.jsonl("in", { bookmark: { name: "b", maxFiles: 1 } }).saveAsJsonl("out", { append: true });
      await sc.commit();
    }
  };
  await expect(home.run(failing(twice))).rejects.toThrow("too late");
  expect([await home.run((sc) => sc.jsonl("out").count()), await unread(home)]).toEqual([2, 1]);
});

test("rows of a closed batch cannot be written, and a commit runs alone", async () => {
  const after = (write: (batch: ReturnType<typeof rows>) => Promise<unknown>) => async (sc: Context) => {
    const batch = rows(sc);
    await batch.count();
    await sc.commit();
    return write(batch);
  };
  await expect(inbox().run(after((batch) => batch.saveAsJsonl("out")))).rejects.toThrow("before the commit");
  await expect(inbox().run(after((batch) => batch.foreach(() => {})))).rejects.toThrow("before the commit");
  expect(await inbox().run(after((batch) => batch.collect()))).toHaveLength(2);
  await expect(inbox().run((sc) => Promise.all([ingest(sc), sc.commit()]))).rejects.toThrow("Await that action first");
  await expect(inbox().run((sc) => Promise.all([sc.commit(), ingest(sc)]))).rejects.toThrow("Await sc.commit() first");
});

test("a batch that stays open keeps open another whose rows share its append", async () => {
  const home = inbox(1);
  home.write("more/9.jsonl", `${line(9)}\n`);
  const both = (sc: Context) =>
    rows(sc)
      .union(sc.jsonl("more", { bookmark: "m" }))
      .saveAsJsonl("out", { append: true });
  await home.run((sc) => both(sc).then(() => caught(broken(sc).saveAsJsonl("other"))));
  await home.run(both);
  expect(home.lines("out")).toEqual([line(1), line(9)]);
});

test("an append of other rows stands, though the run leaves a batch open", async () => {
  const home = inbox(1);
  home.write("more/9.jsonl", `${line(9)}\n`);
  await home.run((sc) =>
    table(sc)
      .schema()
      .then(() => sc.jsonl("more", { bookmark: "m" }).saveAsJsonl("kept", { append: true })),
  );
  await home.run(ingest);
  expect(await home.run((sc) => sc.jsonl("kept").collect())).toEqual([{ n: 9 }]);
});

test("once a bookmark has fed a table, only a save to that table delivers", async () => {
  const home = inbox(1);
  await home.run((sc) => ingest(sc, "out/hour=1"));
  home.write("in/2.jsonl", `${line(2)}\n`);
  expect(await home.run((sc) => rows(sc).collect())).toHaveLength(1);
  await expect(home.run((sc) => ingest(sc, "trial"))).rejects.toThrow(/saved it to .*trial\/ and not to .*out\//);
  expect([home.lines("trial"), home.hidden("trial")]).toEqual([[], ["_SUCCESS"]]);
  await home.run((sc) => ingest(sc, "second").then(() => ingest(sc, "out/hour=2")));
  expect([home.lines("out"), home.lines("second")]).toEqual([[line(1), line(2)], [line(2)]]);
  expect((await home.bookmarks.show("b")).tables.toSorted()).toEqual([home.path("out/"), home.path("second/")]);
});

test("another home is refused until it takes the bookmark over, and the first is refused after that", async () => {
  const home = inbox(1);
  const other = home.stranger();
  await home.run(ingest);
  home.write("in/2.jsonl", `${line(2)}\n`);
  await expect(home.run(failing(ingest))).rejects.toThrow("too late");
  expect(await other.run((sc) => sc.jsonl("out").count())).toBe(1);
  await expect(other.run(ingest)).rejects.toThrow("flintwork bookmarks take-over b");
  expect(await other.bookmarks.takeOver("b", "out")).toBe(1);
  await expect(home.run(ingest)).rejects.toThrow("take-over");
  await other.run(ingest);
  expect([home.lines("out"), home.openMarks("out")]).toEqual([[line(1), line(2)], []]);
  await expect(other.bookmarks.takeOver("b", "in")).rejects.toThrow(
    "is not a plain folder that was fed by a bookmark b",
  );
});

test("a take-over goes by the table that was fed last", async () => {
  const home = inbox(1);
  const split = (sc: Context) =>
    ingest(sc).then(() =>
      rows(sc)
        .filter((row) => row.n === 1)
        .saveAsJsonl("ones", { append: true }),
    );
  await home.run(split);
  home.write("in/2.jsonl", `${line(2)}\n`);
  await home.run(split);
  const other = home.stranger();
  await other.bookmarks.takeOver("b", "ones");
  expect(await other.run(ingest)).toMatchObject({ rows: 0 });
});

test("a bookmark that was reset fills its table again only once that is empty", async () => {
  const home = inbox(1);
  await home.run(ingest);
  await home.bookmarks.reset("b");
  await expect(home.run(ingest)).rejects.toThrow("before a reset");
  await home.run((sc) => sc.emptyRDD().saveAsJsonl("out", { overwrite: true }));
  await home.run(ingest);
  home.write("in/2.jsonl", `${line(2)}\n`);
  await home.run(ingest);
  expect(home.lines("out")).toEqual([line(1), line(2)]);
});

test("named files replace only what an earlier holder of their batch appended", async () => {
  const home = inbox(1);
  const copy = (sc: Context) =>
    rows(sc)
      .map((row) => ["last.txt", `${row.n}`] as const)
      .saveAsFiles("out", { append: true });
  await expect(home.run(failing(copy))).rejects.toThrow("too late");
  await expect(home.run(failing((sc) => rows(sc).first()))).rejects.toThrow("too late");
  await home.run(copy);
  home.write("in/2.jsonl", `${line(2)}\n`);
  await expect(home.run(copy)).rejects.toThrow("last.txt already exists");
});

test("a dry run says what it would save, makes the same checks, and changes nothing", async () => {
  const home = inbox();
  expect(await home.dryRun(async (sc) => [sc.isDryRun, await ingest(sc)])).toMatchObject([true, { rows: 2 }]);
  expect([home.lines("out"), await home.bookmarks.list()]).toEqual([[], []]);
  await home.run(ingest);
  await expect(home.stranger().dryRun(ingest)).rejects.toThrow("take-over");
  await home.dryRun((sc) => sc.emptyRDD().saveAsJsonl("out", { overwrite: true }));
  expect(home.lines("out")).toHaveLength(2);
  const onward = (sc: Context) =>
    sc
      .range(0, 1)
      .saveAsJsonl("next")
      .then(() => sc.jsonl("next", { allowEmpty: true }).count());
  await expect(home.dryRun(onward)).rejects.toThrow("A dry run cannot go on");
});

test("a dry run starts again if an ingest moves its bookmark on meanwhile", async () => {
  const home = inbox();
  await home.run(ingest);
  home.write("in/3.jsonl", `${line(3)}\n`);
  const { getObject } = home.shared;
  const spy = vi.spyOn(home.shared, "getObject").mockImplementation(async (key) => {
    spy.mockRestore();
    await new Home(home.dir).run(ingest, "meanwhile");
    home.write("in/4.jsonl", `${line(4)}\n`);
    return getObject.call(home.shared, key);
  });
  expect(await home.dryRun((sc) => rows(sc).collect())).toEqual([{ n: 4 }]);
});

test("runProgram keeps bookmarks in a home", async () => {
  const home = inbox();
  const program = defineProgram((sc) =>
    sc.jsonl(home.path("in"), { bookmark: "b" }).saveAsJsonl(home.path("out"), { append: true }),
  );
  const run = async () => (await runProgram(program, { home: home.home })).rows;
  expect((await Promise.all([run(), run()])).toSorted()).toEqual([0, 2]);
  rmSync(home.path("in/1.jsonl"));
  expect([await run(), home.lines("out").length]).toEqual([0, 2]);
});

test("a batch that closes leaves no mark on an append that stays with another", async () => {
  const home = inbox(1);
  home.write("more/9.jsonl", `${line(9)}\n`);
  await home.run(async (sc) => {
    await sc.jsonl("more", { bookmark: "m" }).collect();
    await ingest(sc);
    await caught(broken(sc).saveAsJsonl("other"));
  });
  expect(home.openMarks("out")).toEqual([expect.stringMatching(/^_bookmark\.b\./)]);
  expect(await home.run((sc) => sc.jsonl("out").count())).toBe(0);
});

test.each<[string, (sc: Context, n: number, isDown: boolean) => Promise<unknown>]>([
  [
    "save",
    (sc, n, isDown) =>
      (isDown ? broken(sc) : rows(sc)).filter((row) => row.n === n).saveAsJsonl("out", { append: true }),
  ],
  ["foreach", (sc, n, isDown) => (isDown ? broken(sc) : rows(sc)).filter((row) => row.n === n).foreach(() => {})],
])("a %s that failed is not made up for by one of other rows", async (_, write) => {
  const home = inbox();
  await home.run((sc) => caught(write(sc, 1, true)).then(() => write(sc, 2, false)));
  expect(await unread(home)).toBe(2);
});

test("a save that failed is made up for by the same RDD's", async () => {
  const home = inbox();
  home.write("out", "a file is in the way");
  await home.run(async (sc) => {
    const some = rows(sc).filter((row) => row.n === 1);
    await caught(some.saveAsJsonl("out", { append: true }));
    await sc.once("mend", () => rmSync(home.path("out")));
    await some.saveAsJsonl("out", { append: true });
  });
  expect(await unread(home)).toBe(0);
});

test.each<[string, (sc: Context) => Promise<unknown>, number]>([
  ["isEmpty", (sc) => rows(sc).isEmpty(), 1],
  ["count", (sc) => rows(sc).map(String).count(), 1],
  [
    "a table's count",
    (sc) =>
      sqlContext(sc)
        .json("in", { bookmark: "b", schema: { n: "int" } })
        .count(),
    1,
  ],
  ["isEmpty after a filter", (sc) => rows(sc).filter(Boolean).isEmpty(), 0],
])("a batch with no rows closes when that has been shown: %s", async (_, body, batches) => {
  const home = new Home();
  home.write("in/empty.jsonl", "\n");
  await home.run(body);
  expect(await home.bookmarks.show("b")).toMatchObject({ batches });
});

test("the word LIMIT in a name or a text is no limit", async () => {
  const home = inbox();
  await home.run((sc) => query(sc, `select n as "LIMIT", 'OVER LIMIT' as s from t using sample 100%`).collect());
  expect(await unread(home)).toBe(0);
});

test("a failed run's files are read by the next, whatever its path, unless that was narrowed or the first only looked", async () => {
  const home = new Home();
  for (const name of ["d1/a", "d2/b", "d3/c", "d3/bad", "samples/s", "d4/d"]) home.write(name, `${name}\n`);
  const read = (path: string) => (sc: Context) => sc.textFile(path, { bookmark: "b" }).collect();
  await expect(home.run(failing(read("d1")))).rejects.toThrow("too late");
  await home.run((sc) => sc.textFile("samples", { bookmark: "b" }).first());
  expect(await home.run(read("d2"))).toEqual(["d1/a", "d2/b"]);
  await expect(home.run(failing(read("d3")))).rejects.toThrow("too late");
  expect([await home.run(read("d3/c*")), await home.run(read("d4"))]).toEqual([["d3/c"], ["d4/d"]]);
});

test("a file of an open batch may be moved inside the input", async () => {
  const home = inbox(1);
  await expect(home.run(failing(ingest))).rejects.toThrow("too late");
  renameSync(home.path("in/1.jsonl"), home.path("in/moved.jsonl"));
  await home.run(ingest);
  expect(home.lines("out")).toEqual([line(1)]);
});

test("a new output that is made of a batch is taken back as an append is", async () => {
  const home = inbox(1);
  await expect(home.run(failing((sc) => rows(sc).saveAsJsonl("out/hour=1")))).rejects.toThrow("too late");
  await home.run((sc) => rows(sc).saveAsJsonl("out/hour=2"));
  expect([home.lines("out"), home.openMarks("out")]).toEqual([[line(1)], []]);
});

test("a trial that changes one of two tables is refused, and a dry run only says so", async () => {
  const home = inbox(1);
  const both = (to: string) => (sc: Context) =>
    ingest(sc, to).then(() =>
      rows(sc)
        .filter(() => false)
        .saveAsJsonl("rejects", { append: true }),
    );
  await home.run(both("out"));
  home.write("in/2.jsonl", `${line(2)}\n`);
  await home.dryRun(both("trial"));
  expect(await home.dryRun((sc) => rows(sc).count())).toBe(1);
  await expect(home.run(both("trial"))).rejects.toThrow("and not to");
  await home.run(both("out"));
  expect([home.lines("out").length, home.lines("trial")]).toEqual([2, []]);
});

test("a part file that is read by name is waited for while its batch is open, and refused if that was left", async () => {
  const home = inbox(1);
  const part = () => `out/${readdirSync(home.path("out")).find((name) => name.startsWith("part-"))}`;
  const count = (path: string) => home.run((sc) => sc.jsonl(path).count());
  await expect(home.run(failing(ingest))).rejects.toThrow("too late");
  await expect(count(part())).rejects.toThrow("has not closed");
  const [saved, held] = [gate(), gate()];
  const upstream = home.run((sc) => ingest(sc).then(() => sc.once("hold", () => saved.open() ?? held.opened)));
  await saved.opened;
  setTimeout(held.open, 500);
  expect(await count(part())).toBe(1);
  await upstream;
});

test("taking over from a copy of a table leaves the original alone, and has the marks made since its last batch", async () => {
  const home = inbox(1);
  await home.run(ingest);
  home.write("in/bad.jsonl", "not JSON");
  await home.bookmarks.markRead("b", "in/bad.jsonl");
  cpSync(home.path("out"), home.path("copy"), { recursive: true });
  const other = home.stranger();
  await other.bookmarks.takeOver("b", "copy");
  home.write("in/2.jsonl", `${line(2)}\n`);
  await other.run((sc) => ingest(sc, "copy"));
  await home.run(ingest);
  expect([home.lines("out").length, home.lines("copy").length]).toEqual([2, 2]);
});

test("a table that was emptied by hand takes several appends from a bookmark that was reset", async () => {
  const home = inbox(1);
  const twice = (sc: Context) => ingest(sc, "out/k=a").then(() => ingest(sc, "out/k=b"));
  await home.run(twice);
  await home.bookmarks.reset("b");
  for (const folder of ["out/k=a", "out/k=b"]) rmSync(home.path(folder), { recursive: true });
  await home.run(twice);
  expect(home.lines("out")).toHaveLength(2);
});
