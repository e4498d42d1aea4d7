import { existsSync, readdirSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import type { Context } from "../../../lib/api/index.ts";
import { gate, Home } from "./home.ts";

const KEPT_FOR_RETRY = expect.stringMatching(/^_temporary-/);

const upTo = (length: number) => Array.from({ length }, (_, n) => n);
const version = (name: string) => upTo(8).map((n) => `${name} ${n}`);
const overwrite = (name: string) => (sc: Context) =>
  sc.parallelize(version(name), 8).saveAsTextFile("out", { overwrite: true });

const days = (name: string, ...which: number[]) =>
  which.flatMap((day) => upTo(2).map((n) => ({ day, line: `${name} ${day}.${n}` })));
const linesOf = (...rows: { line: string }[][]) => rows.flatMap((some) => some.map(({ line }) => line)).sort();
const byDay = (rows: object[], mode: "overwrite" | "append") => (sc: Context) =>
  sc.parallelize(rows, 2).saveAsTextFile("out", { [mode]: true, partitionBy: "day" });

function removeStaged(home: Home) {
  const staged = home.hidden("out").filter((name) => name.startsWith("_temporary-"));
  expect(staged).toHaveLength(1);
  rmSync(home.path(`out/${staged[0]}`), { recursive: true });
}

describe("a publish that is cut short", () => {
  test.each(["ENOSPC", "EACCES"])("by %s keeps its staged files, and the next save finishes it", async (code) => {
    const home = new Home();
    await home.run(byDay(days("old", 1, 2, 3, 4), "overwrite"));
    const renew = (sc: Context) =>
      sc.parallelize(days("new", 1, 2, 3), 3).saveAsTextFile("out", { overwrite: true, partitionBy: "day" });
    const mend = home.atMove(2, () => Promise.reject(Object.assign(new Error(code), { code })));
    await expect(home.run(renew, "full")).rejects.toThrow(new RegExp(`${code}.*staged files are kept.*retry full`));
    mend();
    expect(home.hidden("out")).not.toContain("_SUCCESS");
    await expect(home.run((sc) => sc.textFile("out").count())).rejects.toThrow("half written: run full");
    await expect(home.run((sc) => sc.textFile("out/day=2").count())).rejects.toThrow("half written: run full");
    expect(await home.run((sc) => sc.textFile("out/day=4").count())).toBe(2);

    await home.run(byDay(days("late", 5), "append"));
    expect(home.lines("out")).toEqual(linesOf(days("new", 1, 2, 3), days("old", 4), days("late", 5)));
    expect(home.hidden("out")).toEqual(["_SUCCESS"]);
  });

  test("is finished when its killed run is resumed", async () => {
    const home = new Home();
    await home.run(overwrite("old"));
    expect(await home.runUntilMove(5, overwrite("new"), "killed")).toBe("killed");
    expect(await home.run(overwrite("new"), "killed")).toMatchObject({ rows: 8, files: 8 });
    expect([home.lines("out"), home.hidden("out")]).toEqual([version("new"), ["_SUCCESS"]]);
  });

  test("and has lost its staged files fails, though old files of the same names and sizes are there", async () => {
    const home = new Home();
    await home.run(overwrite("old"));
    await home.runUntilMove(5, overwrite("new"), "killed");
    removeStaged(home);
    await expect(home.run(overwrite("new"), "killed")).rejects.toThrow(/staged files .* are gone, such as part-00004/);
    const [mark, ...others] = home.hidden("out");
    expect(others).toEqual([]);
    await expect(home.run(overwrite("next"))).rejects.toThrow(`delete ${home.path(`out/${mark}`)}`);
    rmSync(home.path(`out/${mark}`));
    await home.run(overwrite("next"));
    expect(home.lines("out")).toEqual(version("next"));
  });

  test("is not called a success because its mark was deleted too", async () => {
    const home = new Home();
    await home.run(overwrite("old"));
    await home.runUntilMove(5, overwrite("new"), "killed");
    for (const name of home.hidden("out")) rmSync(home.path(`out/${name}`), { recursive: true });
    await expect(home.run(overwrite("new"), "killed")).rejects.toThrow("does not hold what this save staged");
  });

  test("in an in-place deduplication stops the next run, which names the first", async () => {
    const home = new Home();
    await home.run((sc) => sc.parallelize([...version("row"), ...version("row")], 4).saveAsTextFile("out"));
    const deduplicate = (sc: Context) => sc.textFile("out").distinct(4).saveAsTextFile("out", { overwrite: true });
    await home.runUntilMove(3, deduplicate, "first");
    await expect(home.run(deduplicate)).rejects.toThrow(/half written: run first .* --id first/);
    await home.run(deduplicate, "first");
    expect(home.lines("out")).toEqual(version("row"));
  });

  test("counts as done when its run comes back after another has finished it", async () => {
    const home = new Home();
    await home.runUntilMove(2, byDay(days("a", 1, 2), "append"), "killed");
    await home.run(byDay(days("b", 1), "append"));
    expect(await home.run(byDay(days("a", 1, 2), "append"), "killed")).toMatchObject({ rows: 4 });
    expect(home.lines("out")).toEqual(linesOf(days("a", 1, 2), days("b", 1)));
  });
});

test("a staged file that is missing before the point of no return leaves the old output whole", async () => {
  const home = new Home();
  await home.run(overwrite("old"));
  const losing = (sc: Context) =>
    sc
      .parallelize(version("new"), 8)
      .map((line) => (line === "new 4" && removeStaged(home)) || line)
      .saveAsTextFile("out", { overwrite: true });
  await expect(home.run(losing)).rejects.toThrow(/staged file for part-00000.*nothing was written/);
  expect([home.lines("out"), home.hidden("out")]).toEqual([version("old"), ["_SUCCESS", KEPT_FOR_RETRY]]);
});

describe("append", () => {
  test("adds files of its own, and says what it wrote", async () => {
    const home = new Home();
    await home.run(byDay(days("a", 1, 2), "overwrite"));
    const saved = await home.run(byDay(days("b", 3, 2), "append"));
    expect(saved).toEqual({ rows: 4, files: 2, bytes: 24, partitions: ["day=2", "day=3"] });
    expect(readdirSync(home.path("out/day=2"))).toEqual([
      "part-00001",
      expect.stringMatching(/^part-00001-[\da-f]{16}$/),
    ]);
    expect(home.lines("out")).toEqual(linesOf(days("a", 1, 2), days("b", 2, 3)));
  });

  test("of nothing leaves no file, but begins a table", async () => {
    const home = new Home();
    const nothing = (sc: Context) => sc.emptyRDD().saveAsCsv("out", { append: true });
    await home.run(nothing);
    expect(await home.run(nothing)).toEqual({ rows: 0, files: 0, bytes: 0, partitions: [] });
    expect(readdirSync(home.path("out"))).toEqual(["_SUCCESS"]);
  });

  test.each([
    [{ append: true, overwrite: true }, "not both", []],
    [{ append: true }, "this save has no partitionBy", []],
    [{ append: true, partitionBy: "line" }, "not partitioned by line", []],
    [{ append: true, partitionBy: "day" }, "Cannot append csv files beside", [KEPT_FOR_RETRY]],
  ])("with %o is refused", async (options, message, left) => {
    const home = new Home();
    home.write("out/day=1/part-00000.jsonl", "{}\n");
    await expect(home.run((sc) => sc.parallelize(days("a", 1)).saveAsCsv("out", options))).rejects.toThrow(message);
    expect([home.lines("out"), home.hidden("out")]).toEqual([["{}"], left]);
  });
});

describe("rivals", () => {
  test("a save and a reader wait for a publish that is under way", async () => {
    const home = new Home();
    await home.run(byDay(days("old", 1, 2), "overwrite"));
    const [reached, held] = [gate(), gate()];
    home.atMove(2, () => reached.open() ?? held.opened);
    const first = home.run(byDay(days("a", 1, 2), "overwrite"));
    await reached.opened;
    const others = [
      home.run(byDay(days("b", 3), "overwrite")),
      home.run((sc) => sc.textFile("out/day=[12]").collect()),
    ];
    await expect.poll(() => home.hidden("out").filter((name) => name.startsWith("_temporary"))).toHaveLength(2);
    setTimeout(held.open, 200);
    expect((await Promise.all([first, ...others]))[2]).toEqual(linesOf(days("a", 1, 2)));
    expect(home.lines("out")).toEqual(linesOf(days("a", 1, 2), days("b", 3)));
  });

  test("of two saves to a new folder, one fails and leaves nothing", async () => {
    const home = new Home();
    const save = (name: string) => home.run((sc) => sc.parallelize(version(name), 2).saveAsTextFile("out"));
    const [a, b] = await Promise.allSettled([save("a"), save("b")]);
    expect([a, b].filter(({ status }) => status === "rejected")).toMatchObject([
      { reason: { message: /already exists/ } },
    ]);
    expect([home.lines("out"), home.hidden("out")]).toEqual([
      version(a.status === "fulfilled" ? "a" : "b"),
      ["_SUCCESS"],
    ]);
  });

  test("a compaction that found a table empty does not delete its first rows", async () => {
    const compact = async (sc: Context) => {
      const rows = sc.textFile("out", { allowEmpty: true });
      await rows.count();
      await sc.once("meanwhile", () => home.write("out/part-00000-0123456789abcdef", "late\n"));
      return rows.saveAsTextFile("out", { overwrite: true });
    };
    const home = new Home();
    await expect(home.run(compact)).rejects.toThrow("would lose those rows");
    expect(home.lines("out")).toEqual(["late"]);
  });

  test("a compaction does not delete what was appended after it read", async () => {
    const home = new Home();
    await home.run(overwrite("old"));
    const compact = async (sc: Context) => {
      const rows = sc.textFile("out").coalesce(1);
      await rows.count();
      await sc.once("meanwhile", () => home.write("out/part-00000-0123456789abcdef", "late\n"));
      return rows.saveAsTextFile("out", { overwrite: true });
    };
    await expect(home.run(compact)).rejects.toThrow("would lose those rows");
    await home.run((sc) => sc.textFile("out").coalesce(1).saveAsTextFile("out", { overwrite: true }));
    expect(home.lines("out")).toEqual(["late", ...version("old")]);
    expect(existsSync(home.path("out/part-00001"))).toBe(false);
  });
});

test("an append with no rows finishes a publish that was cut short", async () => {
  const home = new Home();
  const append = (lines: string[]) => (sc) => sc.parallelize(lines, 2).saveAsTextFile("out", { append: true });
  await home.runUntilMove(2, append(["a", "b"]), "first");
  await home.run(append([]));
  expect([home.lines("out"), home.hidden("out")]).toEqual([["a", "b"], ["_SUCCESS"]]);
});
