import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import type { Context } from "../../../lib/api/index.ts";
import { ReadList, storeList } from "../../../lib/data/bookmarks/read-list.ts";
import { failing, gate, Home, homeWith } from "./home.ts";

const ingest = (sc: Context, path = "in", table = "out") =>
  sc.textFile(path, { bookmark: "logs", minPartitions: 2 }).saveAsTextFile(table, { append: true });

test("each file is read once, however it sorts", async () => {
  const home = homeWith("m");
  const read = (bookmark = "logs") => home.run((sc) => sc.textFile("in", { bookmark }).collect());
  expect([await read(), await read()]).toEqual([["m"], []]);
  home.write("in/a", "a\n");
  expect([await read(), await read("other")]).toEqual([["a"], ["a", "m"]]);
});

test("maxFiles takes a backlog a batch at a time", async () => {
  const home = homeWith("a", "b", "c");
  const read = () => home.run((sc) => sc.textFile("in", { bookmark: { name: "logs", maxFiles: 2 } }).collect());
  expect([await read(), await read(), await read()]).toEqual([["a", "b"], ["c"], []]);
});

test("what a run appended before it failed is unseen by readers, and replaced by the next run", async () => {
  const home = homeWith("a", "b");
  await expect(home.run(failing(ingest))).rejects.toThrow("too late");
  expect(home.lines("out")).toEqual(["a", "b"]);
  expect(await home.run((sc) => sc.textFile("out").count())).toBe(0);
  home.write("in/c", "c\n");
  expect(await home.run(ingest)).toMatchObject({ rows: 3 });
  expect(home.lines("out")).toEqual(["a", "b", "c"]);
  expect(await home.run((sc) => sc.textFile("out").count())).toBe(3);
});

test("the next run may have another input and another output, as runs that events start do", async () => {
  const home = homeWith("a", "b");
  await expect(home.run(failing((sc) => ingest(sc, "in/a", "out/hour=1")))).rejects.toThrow("too late");
  await home.run((sc) => ingest(sc, "in/b", "out/hour=2"));
  expect([home.lines("out"), home.lines("out/hour=2")]).toEqual([
    ["a", "b"],
    ["a", "b"],
  ]);
});

test("a killed run whose batch has been taken over appends nothing when it is resumed", async () => {
  const home = homeWith("a");
  const dying = async (sc: Context) => {
    const lines = sc.textFile("in", { bookmark: "logs" });
    await lines.count();
    await sc.once("die", () => (home.lines(".").length === 0 ? home.kill("first") : undefined));
    return lines.saveAsTextFile("out", { append: true });
  };
  expect(await home.run(dying, "first")).toBe("killed");
  await home.run(ingest, "second");
  await expect(home.run(dying, "first")).rejects.toThrow("taken over, most recently by run second");
  const marks = home.hidden("out").filter((name) => !name.startsWith("_temporary-first-"));
  expect([home.lines("out"), marks]).toEqual([["a"], ["_SUCCESS"]]);
});

test("an append that was killed half way is not repeated", async () => {
  const home = homeWith("a", "b");
  await home.runUntilMove(2, ingest, "first");
  await home.run(ingest);
  expect([home.lines("out"), home.hidden("out")]).toEqual([["a", "b"], ["_SUCCESS"]]);
});

test("a bad file can be removed, unless its rows would go with the batch's appends", async () => {
  const home = homeWith("a", "bad");
  await expect(home.run(failing((sc) => sc.textFile("in", { bookmark: "logs" }).count()))).rejects.toThrow("too late");
  rmSync(home.path("in/bad"));
  await expect(home.run(failing(ingest))).rejects.toThrow("too late");
  rmSync(home.path("in/a"));
  await expect(home.run(ingest)).rejects.toThrow(/in\/a is gone.*Move the file back/);
  expect(home.lines("out")).toEqual(["a"]);
  home.write("in/a", "");
  await home.run(ingest);
  expect(home.lines("out")).toEqual([]);
});

test("runs that share a bookmark take turns, and it cannot be reset meanwhile", async () => {
  const home = homeWith("a");
  const [saved, held] = [gate(), gate()];
  const first = home.run((sc) => ingest(sc).then(() => sc.once("hold", () => saved.open() ?? held.opened)), "first");
  await saved.opened;
  home.write("in/b", "b\n");
  const second = home.run(ingest);
  await expect(home.bookmarks.reset("logs")).rejects.toThrow("in use by run first");
  setTimeout(held.open, 200);
  expect(await Promise.all([first, second])).toMatchObject([undefined, { rows: 1 }]);
  expect(home.lines("out")).toEqual(["a", "b"]);
});

test("of two runs that wait for each other's bookmark, one fails and the other goes on", async () => {
  const home = homeWith("a");
  const gates = { x: gate(), y: gate() };
  const crossing = (mine: "x" | "y", theirs: "x" | "y") => async (sc: Context) => {
    await sc.textFile("in", { bookmark: mine }).collect();
    await sc.once("meet", () => gates[mine].open() ?? gates[theirs].opened);
    return (await sc.textFile("in", { bookmark: theirs }).collect()).length;
  };
  const outcomes = await Promise.allSettled([home.run(crossing("x", "y")), home.run(crossing("y", "x"))]);
  expect(outcomes).toMatchObject([{ value: 1 }, { reason: { message: expect.stringContaining("the same order") } }]);
}, 30_000);

test("a bookmark serves one input", async () => {
  const home = homeWith("a");
  const twice = (other: string) => (sc: Context) =>
    sc.union([sc.textFile("in", { bookmark: other }), sc.textFile(other, { bookmark: other })]).collect();
  expect(await home.run(twice("in"))).toEqual(["a", "a"]);
  await expect(home.run(twice("elsewhere"))).rejects.toThrow("a bookmark of its own");
  await expect(home.run((sc) => sc.textFile("in", { bookmark: "../up" }).count())).rejects.toThrow("option bookmark");
});

test("bookmarks are listed, shown and reset, and outlive their runs", async () => {
  const home = homeWith("a");
  const { bookmarks } = home;
  await home.run(ingest, "first");
  home.write("in/b", "b\n");
  await expect(home.run(failing(ingest), "second")).rejects.toThrow("too late");
  rmSync(`${home.home}/runs`, { recursive: true });
  const info = {
    name: "logs",
    batches: 1,
    files: 1,
    lastBatch: { runId: "first" },
    openBatch: { runId: "second", running: false },
  };
  expect(await bookmarks.list()).toMatchObject([info]);
  expect(await bookmarks.show("logs")).toMatchObject({ ...info, paths: [home.path("in/b")] });
  expect(await home.run(ingest)).toMatchObject({ rows: 1 });
  await bookmarks.reset("logs");
  expect(await home.run((sc) => ingest(sc, "in", "fresh"))).toMatchObject({ rows: 2 });
  await expect(bookmarks.show("log")).rejects.toThrow("There is no bookmark");
});

test("a remembered file takes eight bytes of the sieve, and is known by its key and its ETag", async () => {
  const { shared } = new Home();
  const file = (n: number, etag = "e") => ({ key: `s3://b/${n}`, etag, sample: "", whole: "" });
  let list = await ReadList.load(shared, "b", undefined);
  for (const odd of [0, 1]) {
    const files = Array.from({ length: 2000 }, (_, n) => file(2 * n + odd));
    await storeList(shared, "b", `t${odd}`, await list.with(shared, files));
    list = await ReadList.load(shared, "b", { token: `t${odd}` });
  }
  const all = Array.from({ length: 5000 }, (_, n) => n);
  expect(all.filter((n) => list.find(file(n)))).toEqual(all.slice(0, 4000));
  expect(all.filter((n) => list.find(file(n, "other")))).toEqual([]);
  expect((await list.bytes(shared)).hashes).toHaveLength(8 * 4000);
});

test("a run that reads what it appended, with a second bookmark, is taken over whole", async () => {
  const home = homeWith("a");
  const twoHops = async (sc: Context) => {
    await ingest(sc, "in", "raw");
    await sc.textFile("raw", { bookmark: "raw" }).saveAsTextFile("clean", { append: true });
  };
  await expect(home.run(failing(twoHops))).rejects.toThrow("too late");
  home.write("in/b", "b\n");
  await home.run(twoHops);
  expect([home.lines("raw"), home.lines("clean")]).toEqual([
    ["a", "b"],
    ["a", "b"],
  ]);
});

test("a run does not compact what it appended, since that could not be taken back", async () => {
  const home = homeWith("a");
  const compact = (sc: Context) => sc.textFile("out").saveAsTextFile("out", { overwrite: true });
  await expect(home.run((sc) => ingest(sc).then(() => compact(sc)))).rejects.toThrow("in a run of its own");
  await home.run(ingest);
  await home.run(compact);
  expect(home.lines("out")).toEqual(["a"]);
});

test("readers that share a bookmark choose the same partitions", async () => {
  const home = homeWith("region=eu/a", "region=us/b");
  const both = (regions: string[]) => (sc: Context) =>
    sc.union(regions.map((region) => sc.textFile("in", { bookmark: "logs", partitionFilter: { region } }))).collect();
  await expect(home.run(both(["eu", "us"]))).rejects.toThrow("a bookmark of its own");
  expect(await home.run(both(["eu", "eu"]))).toHaveLength(2);
});

test("readers of whole files take a bookmark too", async () => {
  const home = new Home();
  const read = (sc: Context) =>
    Promise.all([
      sc.json("in", { bookmark: "json" }).collect(),
      sc.binaryFiles("in", { bookmark: "bytes" }).count(),
      sc.listFiles("in", { bookmark: "names" }).count(),
    ]).then((all) => sc.commit().then(() => all));
  home.write("in/b.json", '[{"n":1}]');
  expect([await home.run(read), await home.run(read)]).toEqual([
    [[{ n: 1 }], 1, 1],
    [[], 0, 0],
  ]);
  home.write("in/a.json", '[{"n":2}]');
  expect(await home.run(read)).toEqual([[{ n: 2 }], 1, 1]);
});
