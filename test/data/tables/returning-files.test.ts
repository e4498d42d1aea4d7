import { appendFileSync, cpSync, mkdirSync, renameSync, rmSync, truncateSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import type { Context } from "../../../lib/api/index.ts";
import { type Home, homeWith } from "./home.ts";

const reading =
  (options = {}, path = "in") =>
  (sc: Context) =>
    sc.textFile(path, { bookmark: { name: "b", ...options } }).collect();
const read = reading();
const touch = (home: Home, name: string) => utimesSync(home.path(name), 1, 1);
const move = (home: Home, from: string, to: string) => {
  mkdirSync(home.path(to.replace(/[^/]*$/, "")), { recursive: true });
  renameSync(home.path(from), home.path(to));
};

async function havingRead(...names: string[]) {
  const home = homeWith(...names);
  await home.run(read);
  return home;
}

test.each<[string, (home: Home) => void]>([
  ["touched", (home) => touch(home, "in/a")],
  ["written again as it was", (home) => home.write("in/a", "a\n")],
  ["moved into a subfolder", (home) => move(home, "in/a", "in/done/a")],
  ["swapped with another", (home) => [home.write("in/a", "b\n"), home.write("in/b", "a\n")]],
  [
    "restored from a copy",
    (home) => {
      move(home, "in", "./old");
      cpSync(home.path("old"), home.path("in"), { recursive: true });
    },
  ],
])("a file that is %s is not read again", async (_, change) => {
  const home = await havingRead("a", "b");
  change(home);
  home.write("in/c", "c\n");
  expect([await home.run(read), await home.run(read)]).toEqual([["c"], []]);
});

test("equal content under a new key is a move only if the old key is gone, and only once", async () => {
  const home = await havingRead("a");
  home.write("in/twin", "a\n");
  expect(await home.run(read)).toEqual(["a"]);
  move(home, "in/a", "in/moved");
  home.write("in/third", "a\n");
  const one = reading({ maxFiles: 1 });
  expect([await home.run(one), await home.run(one)]).toEqual([["a"], []]);
});

test("a file can move twice, and a rotated log's name takes new content", async () => {
  const home = await havingRead("log");
  move(home, "in/log", "in/log.1");
  expect(await home.run(read)).toEqual([]);
  move(home, "in/log.1", "in/log.2");
  home.write("in/log", "next\n");
  expect(await home.run(read)).toEqual(["next"]);
});

test("other content is refused, unless changed says what to do", async () => {
  const home = await havingRead("a");
  appendFileSync(home.path("in/a"), "more\n");
  await expect(home.run(read)).rejects.toThrow(/in\/a has changed.*changed: "skip"/);
  expect([await home.run(reading({ changed: "skip" })), await home.run(read)]).toEqual([[], []]);
  home.write("in/a", "new\n");
  expect(await home.run(reading({ changed: "append" }))).toEqual(["new"]);
  touch(home, "in/a");
  expect(await home.run(reading({ changed: "append" }))).toEqual([]);
});

test("a change in the middle of a large file is seen, or the run says that it cannot tell", async () => {
  const home = homeWith();
  const sizes = (sc: Context) =>
    sc
      .listFiles("in", { bookmark: "b" })
      .map(({ size }) => size)
      .collect();
  const padded = (middle: string) => `${" ".repeat(50_000)}${middle}${" ".repeat(50_000)}`;
  home.write("in/large", padded("1"));
  home.write("in/huge", "");
  truncateSync(home.path("in/huge"), 100 << 20);
  await home.run(sizes);
  touch(home, "in/large");
  move(home, "in/huge", "in/done/huge");
  expect(await home.run(sizes)).toEqual([]);
  touch(home, "in/done/huge");
  await expect(home.run(sizes)).rejects.toThrow("cannot tell whether");
  await home.bookmarks.markRead("b", "in/done");
  home.write("in/large", padded("2"));
  await expect(home.run(sizes)).rejects.toThrow("has changed or been replaced");
});

test("files can be forgotten, and marked as read", async () => {
  const home = await havingRead("a1", "a2", "b");
  home.write("in/bad", "bad\n");
  expect([await home.bookmarks.forget("b", "in/a*"), await home.bookmarks.markRead("b", "in/bad")]).toEqual([2, 1]);
  expect(await home.run(read)).toEqual(["a1", "a2"]);
  expect(await home.bookmarks.show("b")).toMatchObject({ files: 4, openBatch: undefined });
  await expect(home.bookmarks.forget("b", "in/none")).rejects.toThrow("has read no file");
  await expect(home.bookmarks.markRead("b", "in/none")).rejects.toThrow("No input file");
});

test("a path that has never matched is refused, and one that has been emptied is not", async () => {
  const home = await havingRead("a");
  await expect(home.run(reading({}, "inn"))).rejects.toThrow(/inn, and the bookmark b has never read one there/);
  await expect(home.run((sc) => sc.textFile("inn", { bookmark: "new" }).collect())).rejects.toThrow("allowEmpty");
  expect(await home.run((sc) => sc.textFile("inn", { bookmark: "b", allowEmpty: true }).collect())).toEqual([]);
  home.write("other/c", "c\n");
  await home.run(reading({}, "other"));
  rmSync(home.path("in"), { recursive: true });
  expect([await home.run(read), await home.run(reading({}, "in/*"))]).toEqual([[], []]);
});

test("a bookmark is not given its own output", async () => {
  const home = homeWith("a");
  const save =
    (to: string, options = {}) =>
    (sc: Context) =>
      sc.textFile("in", { bookmark: "b" }).saveAsTextFile(to, options);
  await expect(home.run(save("in", { append: true }))).rejects.toThrow("its own output");
  await expect(home.run(save("in/once"))).rejects.toThrow("its own output");
  await home.run(save("in/clean/hour=1", { append: true }));
  home.write("in/b", "b\n");
  await home.run(save("in/clean/hour=2", { append: true }));
  expect(await home.run(save("in/clean/hour=3", { append: true }))).toMatchObject({ rows: 0 });
  expect(home.lines("in/clean")).toEqual(["a", "b"]);
  const audit = (sc: Context) => read(sc).then(() => sc.range(0, 1).saveAsTextFile("in/audit", { append: true }));
  await expect(home.run(audit)).rejects.toThrow("its own output");
});

test.each(["t", "t/day=1"])("a compaction of %s repeats no row for a bookmark that reads it", async (folder) => {
  const home = homeWith();
  const add = (id: string) =>
    home.run((sc) => sc.parallelize([{ id, day: 1 }]).saveAsJsonl("t", { append: true, partitionBy: "day" }));
  const ids = (sc: Context) =>
    sc
      .jsonl("t", { bookmark: { name: "b", changed: "append" } })
      .map(({ id }) => id)
      .collect();
  const partitionBy = folder === "t" ? "day" : undefined;
  const compact = () =>
    home.run((sc) => sc.jsonl(folder).coalesce(1).saveAsJsonl(folder, { overwrite: true, partitionBy }));
  await add("a");
  await add("b");
  await home.run(ids);
  await compact();
  await add("c");
  expect(await home.run(ids)).toEqual(["c"]);
  await add("d");
  await compact();
  await expect(home.run(ids)).rejects.toThrow("may have read only some of those rows");
  await compact();
  await expect(home.run(ids)).rejects.toThrow("may have read only some of those rows");
  expect(await home.stranger().run(ids)).toHaveLength(4);
});

test("a partition that is made from another that was read is new", async () => {
  const home = homeWith();
  home.write("t/day=1/part-00000.jsonl", '{"id":"a"}\n');
  const days = (sc: Context) =>
    sc
      .jsonl("t", { bookmark: "b" })
      .map(({ day }) => day)
      .collect();
  await home.run(days);
  for (const _ of ["written", "written again"]) {
    await home.run((sc) =>
      sc
        .jsonl("t", { partitionFilter: { day: "1" } })
        .map(() => ({ id: "b", day: 2 }))
        .saveAsJsonl("t", { overwrite: { partitions: { day: 2 } }, partitionBy: "day" }),
    );
  }
  expect(await home.run(days)).toEqual(["2"]);
});

test("a partition that is written for the first time is new, and one that is replaced has changed", async () => {
  const home = homeWith();
  const save = (day: number, id: string, mode: string) =>
    home.run((sc) => sc.parallelize([{ id, day }]).saveAsJsonl("t", { [mode]: true, partitionBy: "day" }));
  const ids = (sc: Context) =>
    sc
      .jsonl("t", { bookmark: "b" })
      .map(({ id }) => id)
      .collect();
  await save(1, "a", "append");
  await home.run(ids);
  await save(2, "b", "overwrite");
  await save(2, "c", "overwrite");
  expect(await home.run(ids)).toEqual(["c"]);
  await save(1, "d", "overwrite");
  await expect(home.run(ids)).rejects.toThrow("has changed or been replaced");
});

test("a table inside the input that had rows before the bookmark knew of it is not appended to itself", async () => {
  const home = homeWith("a");
  await home.run((sc) => sc.parallelize(["old"]).saveAsTextFile("in/table", { append: true }));
  const twice = async (sc: Context) => {
    const rows = sc.textFile("in", { bookmark: "b" });
    await rows.saveAsTextFile("copy", { append: true });
    await rows.saveAsTextFile("in/table", { append: true });
  };
  await expect(home.run(twice)).rejects.toThrow("would repeat those rows");
  await home.run(twice);
  expect([home.lines("in/table"), home.lines("copy")]).toEqual([["a", "old"], ["a"]]);
});
