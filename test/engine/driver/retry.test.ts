import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { DiskBlobs } from "../../../lib/backends/disk-blobs.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { Retries } from "./retries.ts";

const FOUR_DAYS = 4 * 86_400_000;
const upTo = (count) => [...Array(count).keys()];

let stack: Retries;
/** The world outside the program: what has been called, and what is down. */
let calls: unknown[];
let down: Set<unknown>;

beforeEach(() => {
  stack = new Retries(temporaryFolder());
  calls = [];
  down = new Set();
});

function call(what) {
  if (down.has(what)) throw new Error(`${what} is down`);
  calls.push(what);
  return what;
}

function counted(accumulator, record) {
  accumulator.add(1);
  return record;
}

function recover() {
  down.clear();
  calls = [];
}

const path = (name) => join(stack.folder, name);
const staging = () => readdirSync(stack.folder, { recursive: true }).filter((name) => name.includes("_temporary"));

function write(name, text) {
  mkdirSync(join(path(name), ".."), { recursive: true });
  writeFileSync(path(name), text);
}

function linesIn(folder) {
  const parts = readdirSync(path(folder)).filter((name) => name.startsWith("part-"));
  return parts
    .flatMap((name) =>
      readFileSync(path(`${folder}/${name}`), "utf8")
        .split("\n")
        .filter(Boolean),
    )
    .sort();
}

async function failing(body, ...causes) {
  down = new Set(causes);
  const run = await stack.run(body);
  expect(run.status).toBe("failed");
  recover();
  return run;
}

describe("a retry keeps", () => {
  test("19 of 20 tasks, and counts each one's accumulator updates once", async () => {
    const first = await failing(async (sc) => {
      const seen = sc.accumulator();
      const all = await sc
        .range(0, 20, 1, 20)
        .map((n) => counted(seen, call(n)))
        .collect();
      return [all, seen.value];
    }, 19);
    const retry = await stack.retry(first);
    expect(retry).toMatchObject({ id: "run1.retry1", value: [upTo(20), 20], kept: ["19/20 collect"] });
    expect(retry.view.retry).toMatchObject({ of: "run1", hasNewCode: false });
    expect(calls).toEqual([19]);
  });

  test("shuffles, jobs and sc.once results, and removes the scratch data once it succeeds", async () => {
    const first = await failing(async (sc) => {
      const token = await sc.once("token", () => call("token"));
      const mapped = sc.accumulator();
      const sums = sc
        .range(0, 4, 1, 4)
        .map((n) => counted(mapped, [call(n) % 2, n]))
        .reduceByKey((a, b) => a + b, 2);
      const count = await sums.count();
      return [token, count, await sums.map(([key, sum]) => call(`key ${key}`) && sum).sum(), mapped.value];
    }, "key 1");
    expect(await stack.scratch()).toHaveLength(4);
    expect((await stack.retry(first)).value).toEqual(["token", 2, 6, 4]);
    expect(calls).toContain("key 1");
    expect(calls.filter((each) => !String(each).startsWith("key"))).toEqual([]);
    expect(await stack.scratch()).toEqual([]);
  });

  test("the files that a save's finished tasks had staged", async () => {
    const first = await failing(
      (sc) =>
        sc
          .range(0, 4, 1, 4)
          .map((n) => `${call(n)}`)
          .saveAsTextFile("out"),
      3,
    );
    expect(existsSync(path("out"))).toBe(false);
    expect((await stack.retry(first)).value).toMatchObject({ rows: 4 });
    expect([calls, linesIn("out"), staging()]).toEqual([[3], ["0", "1", "2", "3"], []]);
  });

  test("a save that was done, even one that replaced its own input", async () => {
    write("table/part-00000.txt", "1\n2\n");
    const first = await failing(async (sc) => {
      await sc
        .textFile("table")
        .map((line) => `${Number(line) * 10}`)
        .saveAsTextFile("table", { overwrite: true });
      return sc.once("notify", () => call("mail"));
    }, "mail");
    expect((await stack.retry(first)).value).toBe("mail");
    expect(linesIn("table")).toEqual(["10", "20"]);
  });

  test("a save that finished beside the one that failed", async () => {
    const first = await failing(async (sc) => {
      const saves = ["a", "b"].map((name) => sc.parallelize([name], 1).map(call).saveAsTextFile(name));
      for (const save of await Promise.allSettled(saves)) if (save.status === "rejected") throw save.reason;
    }, "a");
    expect((await stack.retry(first)).status).toBe("succeeded");
    expect([calls, linesIn("a"), linesIn("b")]).toEqual([["a"], ["a"], ["b"]]);
  });

  test.each(["cancelled", "timed out"])("the finished tasks of a run that was %s", async (fate) => {
    down.add(3);
    const body = (sc) =>
      sc
        .range(0, 4, 1, 4)
        .mapAsync(async (n) => {
          if (down.has(n) && fate === "cancelled") await stack.cancel();
          if (down.has(n) && fate === "timed out") stack.skipped += 1500;
          if (down.has(n)) await sleep(20_000, undefined, { signal: sc.taskContext().signal });
          return call(n);
        })
        .collect();
    const first = await stack.run(body, { "run.timeout": fate === "cancelled" ? "1h" : "2s" });
    expect(first.error).toMatch(fate === "cancelled" ? "cancelled" : "run.timeout");
    recover();
    expect(await stack.retry(first, body, { "run.timeout": "1h" })).toMatchObject({
      value: upTo(4),
      kept: ["3/4 collect"],
    });
    expect(calls).toEqual([3]);
  });

  test("what every run before it did, even if one of them threw at once", async () => {
    const body = async (sc) => {
      const seen = sc.accumulator();
      await sc.once("token", () => call("token"));
      await sc
        .range(0, 4, 1, 4)
        .map((n) => counted(seen, `${call(n)}`))
        .saveAsTextFile("out");
      return seen.value;
    };
    const first = await failing(body, 1);
    down.add(3);
    const second = await stack.retry(first);
    expect([second.status, calls]).toEqual(["failed", [1, 2]]);
    const third = await stack.retry(second, () => call(3));
    recover();
    const fourth = await stack.retry(third, body);
    expect(fourth).toMatchObject({ id: "run1.retry3", value: 4 });
    expect([calls, linesIn("out"), staging()]).toEqual([[3], ["0", "1", "2", "3"], []]);
  });
});

describe("mended code", () => {
  test("keeps the old code's tasks, and says whose they are", async () => {
    const first = await failing(
      (sc) =>
        sc
          .range(0, 3, 1, 3)
          .map((n) => `old ${call(n)}`)
          .collect(),
      2,
    );
    const retry = await stack.retry(first, (sc) =>
      sc
        .range(0, 3, 1, 3)
        .map((n) => `new ${n}`)
        .collect(),
    );
    expect(retry.value).toEqual(["old 0", "old 1", "new 2"]);
    expect(retry.view.retry.hasNewCode).toBe(true);
  });

  const labelled = (label) => (sc) =>
    sc
      .range(0, 3, 1, 3)
      .map((n) => `${label} ${call(n)}`)
      .collect();

  test.each([
    ["keep", ["old 0", "old 1", "new 2"]],
    ["redo", ["new 0", "new 1", "new 2"]],
  ])("is refused until the user chooses, and the work is still there to %s", async (choice, expected) => {
    const refused = await stack.choose(undefined, await failing(labelled("old"), 2), labelled("new"));
    const again = await stack.choose(undefined, refused);
    expect([refused.error, again.error]).toEqual(Array(2).fill(expect.stringMatching(/--keep-work .* --redo/)));
    expect(calls).toEqual([]);
    expect((await stack.choose(choice, again)).value).toEqual(expected);
  });

  test("needs no choice if the old code finished nothing", async () => {
    const retry = await stack.choose(undefined, await failing(labelled("old"), 0, 1, 2), labelled("new"));
    expect([retry.value, retry.view.retry.hasNewCode]).toEqual([["new 0", "new 1", "new 2"], false]);
  });

  const saving = (text, mode) => async (sc) => {
    await sc
      .parallelize([0], 1)
      .map(() => text)
      .saveAsTextFile("table", mode);
    await stop(sc);
  };

  test("redoes an overwrite", async () => {
    const first = await failing(saving("old", { overwrite: true }), "stop");
    const retry = await stack.choose("redo", first, saving("new", { overwrite: true }));
    expect([retry.error, linesIn("table")]).toEqual([undefined, ["new"]]);
  });

  test("does not redo an append, and can still keep it", async () => {
    const first = await failing(saving("old", { append: true }), "stop");
    const refused = await stack.choose("redo", first, saving("new", { append: true }));
    expect(refused.error).toContain("--redo could repeat those rows");
    expect([(await stack.retry(refused)).error, linesIn("table")]).toEqual([undefined, ["old"]]);
  });

  const stop = (sc) => sc.once("stop", () => call("stop"));
  const union = (list) => (sc) => sc.textFile("b.csv").union(sc.parallelize(list)).collect();
  const query = (sql, params) => async (sc) => {
    const db = sqlContext(sc);
    const tables = { a: db.csv("a.csv"), b: db.csv("b.csv") };
    return (await db.query(sql, { tables, params }).collect()).map(({ n }) => Number(n));
  };
  const withList = (list) => async (sc) => {
    const db = sqlContext(sc);
    const listed = db.table(sc.parallelize(list.map((n) => ({ n }))), { n: "INTEGER" });
    return (await db.sql`select n + y as n from ${db.csv("a.csv")}, ${listed}`.collect()).map(({ n }) => Number(n));
  };
  test.each([
    ["query", query("select y * 2 as n from a"), query("select y * 3 as n from a"), [3]],
    ["query's value", query("select y * $k as n from a", { k: 2 }), query("select y * $k as n from a", { k: 3 }), [3]],
    ["list in a query", withList([1]), withList([5]), [6]],
    ["list beside a file", union(["old"]), union(["new"]), ["x,y", "2,3", "new"]],
    ["path", (sc) => sc.csv("a.csv").collect(), (sc) => sc.csv("b.csv").collect(), [{ x: "2", y: "3" }]],
    [
      "option",
      (sc) => sc.csv("a.csv").collect(),
      (sc) => sc.csv("a.csv", { delimiter: ";" }).collect(),
      [{ "x,y": "0,1" }],
    ],
    ["list", (sc) => sc.parallelize([1, 2]).collect(), (sc) => sc.parallelize([1, 3]).collect(), [1, 3]],
    ["range", (sc) => sc.range(0, 2).collect(), (sc) => sc.range(1, 3).collect(), [1, 2]],
    ["transformation", (sc) => sc.range(0, 2).collect(), (sc) => sc.range(0, 2).filter(Boolean).collect(), [1]],
    ["step's name", (sc) => sc.once("a", () => 1), (sc) => sc.once("b", () => 2), 2],
    [
      "destination",
      (sc) => sc.parallelize(["x"]).saveAsTextFile("here"),
      (sc) =>
        sc
          .parallelize(["x"])
          .saveAsTextFile("there")
          .then(() => sc.textFile("there").collect()),
      ["x"],
    ],
    [
      "accumulator",
      (sc) => sc.range(0, 2).foreach(() => {}),
      (sc, seen = sc.accumulator()) =>
        sc
          .range(0, 2)
          .foreach(() => seen.add(1))
          .then(() => seen.value),
      2,
    ],
  ])("with another %s keeps only what came before it", async (_, old, mended, expected) => {
    write("a.csv", "x,y\n0,1\n");
    write("b.csv", "x,y\n2,3\n");
    const around = (middle) => async (sc) => {
      await sc.once("token", () => call("token"));
      const result = await middle(sc);
      await stop(sc);
      return result;
    };
    const retry = await stack.retry(await failing(around(old), "stop"), around(mended));
    expect([retry.value, retry.kept, calls]).toEqual([expected, ["token"], ["stop"]]);
  });
});

describe("an error that the program caught", () => {
  const body = async (sc) => {
    const rate = await sc.once("rate", () => call("rate") && 10).catch(() => 1);
    const total = await sc
      .range(1, 3, 1, 1)
      .map((n) => call(n) * rate)
      .sum();
    await sc.once("notify", () => call("mail"));
    return total;
  };

  test("is tried again, and nothing that was made from the fallback is kept", async () => {
    expect(await stack.retry(await failing(body, "rate", "mail"))).toMatchObject({ value: 30, kept: [] });
  });

  test("keeps what followed it, if it happens again", async () => {
    const first = await failing(body, "rate", "mail");
    down.add("rate");
    expect(await stack.retry(first)).toMatchObject({ value: 3, kept: ["sum"] });
  });

  test("does not hand one item's result to another in a pool of workers", async () => {
    const first = await failing(async (sc) => {
      const [queue, results] = [upTo(6), []];
      const work = async () => {
        for (let item = queue.shift(); item !== undefined; item = queue.shift()) {
          const taken = item;
          results[item] = await sc.once("fetch", () => call(taken)).catch(() => "failed");
        }
      };
      await Promise.all([work(), work()]);
      if (results.includes("failed")) throw new Error("Some failed");
      return results;
    }, 0);
    expect((await stack.retry(first)).value).toEqual(upTo(6));
  });
});

describe("input", () => {
  const body = (sc) => sc.textFile("in", { minPartitions: 2 }).map(call).collect();
  beforeEach(() => {
    write("in/1.txt", "a\n");
    write("in/2.txt", "b\n");
  });

  test("that was missing is looked for again", async () => {
    const first = await failing((sc) => sc.textFile("late.txt").collect());
    write("late.txt", "c\n");
    expect((await stack.retry(first)).value).toEqual(["c"]);
  });

  test("that came after the listing is left out", async () => {
    const first = await failing(body, "b");
    write("in/0.txt", "c\n");
    expect((await stack.retry(first)).value).toEqual(["a", "b"]);
  });

  test("that has changed since the listing is not mixed with the old", async () => {
    const first = await failing(body, "b");
    write("in/2.txt", "changed\n");
    expect((await stack.retry(first)).error).toMatch(/2\.txt.*changed/);
  });
});

describe("publishing", () => {
  const stop = (sc) => sc.once("stop", () => call("stop"));
  const ingest = async (sc) => {
    await sc.textFile("in", { bookmark: "in" }).map(call).saveAsTextFile("table", { append: true });
    await stop(sc);
  };

  test("that was cut short is finished, even in place and after the scratch data has expired", async () => {
    for (const n of [0, 1]) write(`table/part-0000${n}`, `${n + 1}\n`);
    const body = (sc) =>
      sc
        .textFile("table", { minPartitions: 2 })
        .map((n) => `${call(n) * 10}`)
        .saveAsTextFile("table", { overwrite: true });
    const { move } = DiskBlobs.prototype;
    const broken = vi.spyOn(DiskBlobs.prototype, "move").mockImplementation(function (from, to) {
      return to.includes("part-00001") ? Promise.reject(new Error("The disk is full")) : move.call(this, from, to);
    });
    const first = await failing(body).finally(() => broken.mockRestore());
    expect(first.error).toContain('"flintwork retry run1" to finish');
    expect(linesIn("table")).toEqual(["10", "2"]);
    stack.skipped += FOUR_DAYS;
    await stack.run(() => 0);
    expect((await stack.retry(first)).status).toBe("succeeded");
    expect([calls, linesIn("table"), staging()]).toEqual([[], ["10", "20"], []]);
    expect(existsSync(path("table/_SUCCESS"))).toBe(true);
  });

  test("that was refused looks at the destination afresh", async () => {
    const body = (sc) =>
      sc
        .parallelize(["new"], 1)
        .map((line) => {
          write("out/part-00009.txt", "rival\n");
          return call(line);
        })
        .saveAsTextFile("out");
    const first = await failing(body);
    rmSync(path("out"), { recursive: true });
    expect((await stack.retry(first)).status).toBe("succeeded");
    expect([calls, linesIn("out")]).toEqual([[], ["new"]]);
  });

  test("of a bookmark's batch is not repeated, and the retry closes the batch", async () => {
    write("in/1.txt", "a\n");
    const first = await failing(ingest, "stop");
    write("in/2.txt", "b\n");
    expect((await stack.retry(first)).status).toBe("succeeded");
    expect([calls, linesIn("table")]).toEqual([["stop"], ["a"]]);
    await stack.run(ingest);
    expect([calls, linesIn("table")]).toEqual([
      ["stop", "b", "stop"],
      ["a", "b"],
    ]);
  });

  test("of a batch is not settled by mended code that reads other files", async () => {
    write("in/1.txt", "a\n");
    const retry = await stack.retry(await failing(ingest, "stop"), (sc) =>
      sc.textFile("none", { bookmark: "in", allowEmpty: true }).count(),
    );
    expect(retry.error).toContain("Start a new run");
    await stack.run(ingest);
    expect(linesIn("table")).toEqual(["a"]);
  });

  test("by a save that takes two jobs is recognised", async () => {
    const first = await failing(async (sc) => {
      await sc.parallelize(["a"], 1).saveAsTextFile("table", { append: true, targetFileSize: "1m" });
      await stop(sc);
    }, "stop");
    expect([(await stack.retry(first)).error, linesIn("table")]).toEqual([undefined, ["a"]]);
  });

  test.each(["b", "stop"])("of a batch that a later run has taken over is refused (%s failed)", async (cause) => {
    write("in/1.txt", "a\nb\n");
    const first = await failing(ingest, cause);
    await stack.run(ingest);
    expect((await stack.retry(first)).error).toContain("taken over, most recently by run run2");
    expect(linesIn("table")).toEqual(["a", "b"]);
  });

  test.each([
    ["an append", "other", { append: true }],
    ["an overwrite of its own input", "table", { overwrite: true }],
  ])("of %s is not repeated by code that asks for something else", async (_, to, mode) => {
    write("table/part-00000.txt", "1\n");
    const body = (first) => async (sc) => {
      await sc.once(first, () => 0);
      await sc
        .textFile("table")
        .map((n) => `${n}0`)
        .saveAsTextFile(to, mode);
      await stop(sc);
    };
    const retry = await stack.retry(await failing(body("old"), "stop"), body("new"));
    expect(retry.error).toMatch(/^Run run1 already saved to .* could repeat rows/);
    expect((await stack.retry(retry)).error).toMatch(/cannot be retried: .* could repeat rows/);
    expect(linesIn(to)).toEqual(["10"]);
  });

  test("of the one append that failed in a loop is made, and none of the others again", async () => {
    const first = await failing(async (sc) => {
      const errors = [];
      for (const day of ["1", "2", "3"])
        await sc
          .parallelize([day], 1)
          .map(call)
          .saveAsTextFile("table", { append: true })
          .catch((error) => errors.push(error));
      if (errors.length > 0) throw errors[0];
    }, "2");
    await stack.retry(first);
    expect(linesIn("table")).toEqual(["1", "2", "3"]);
  });
});

describe("after a newer run has published, a retry", () => {
  const rebuild = (days, label) => async (sc) => {
    await sc.once("before", () => call("before"));
    for (const day of days) {
      await sc
        .parallelize([{ day, label }], 1)
        .map((row) => call(day) && row)
        .saveAsJsonl("table", { overwrite: true, partitionBy: "day" });
    }
  };
  const labelOf = (day) => JSON.parse(linesIn(`table/day=${day}`)[0]).label;

  test.each(["before", "1", "2"])("does not put older rows back (%s failed)", async (cause) => {
    const night = await failing(rebuild(["1", "2"], "night"), cause);
    await stack.run(rebuild(["2"], "morning"));
    expect((await stack.retry(night)).error).toMatch(/day=2.* was written after run run1 began/);
    expect([labelOf("2"), readdirSync(path("table")).sort()]).toEqual(["morning", ["_SUCCESS", "day=1", "day=2"]]);
  });

  test("still replaces older files and its own, beside the newer run's partitions", async () => {
    await stack.run(rebuild(["2"], "yesterday"));
    const night = await failing(rebuild(["1", "2", "1", "2"], "night"), "2");
    await stack.run(rebuild(["3"], "morning"));
    expect((await stack.retry(night)).error).toBeUndefined();
    expect(["1", "2", "3"].map(labelOf)).toEqual(["night", "night", "morning"]);
  });
});

describe("scratch data", () => {
  const body = async (sc) => {
    const mapped = sc.accumulator();
    const sums = sc
      .range(0, 4, 1, 4)
      .map((n) => counted(mapped, [n % 2, n]))
      .reduceByKey((a, b) => a + b, 2);
    const count = await sums.count();
    const stored = sums
      .values()
      .repartition(1)
      .flatMap((sum) => [sum]);
    await stored.checkpoint();
    await stored
      .union(sc.parallelize([9], 1))
      .map((n) => `${call(n)}`)
      .saveAsTextFile("out");
    return [count, mapped.value];
  };

  test("is removed by the first run to end after its time, and the retry is still right", async () => {
    const first = await failing(body, 9);
    await stack.run(() => 0);
    expect([(await stack.scratch()).length, staging().length]).not.toContain(0);
    stack.skipped += FOUR_DAYS;
    await stack.run(() => 0);
    await expect.poll(async () => [await stack.scratch(), staging()]).toEqual([[], []]);
    const retry = await stack.retry(first);
    expect([retry.value, retry.kept[0], linesIn("out")]).toEqual([[2, 4], "count", ["2", "4", "9"]]);
  });

  test("that someone has deleted is made again", async () => {
    const first = await failing(body, 9);
    await stack.blobs.deleteFolder("scratch/");
    rmSync(path(staging()[0]), { recursive: true });
    expect([(await stack.retry(first)).value, linesIn("out")]).toEqual([
      [2, 4],
      ["2", "4", "9"],
    ]);
  });

  test("is removed at once with run.keepForRetry=0", async () => {
    down.add(9);
    await stack.run(body, { "run.keepForRetry": "0" });
    expect([await stack.scratch(), staging()]).toEqual([[], []]);
  });
});

test("a run that succeeded cannot be retried, nor can the retry that was refused", async () => {
  const refused = await stack.retry(await stack.run((sc) => sc.once("mail", () => call("mail"))));
  expect(refused.error).toBe("Run run1 cannot be retried: it has not failed or been cancelled.");
  expect([(await stack.retry(refused)).status, calls]).toEqual(["failed", ["mail"]]);
});
