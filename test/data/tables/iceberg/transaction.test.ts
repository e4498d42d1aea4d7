import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { observeSql } from "../../../api/sql/folder.ts";
import { gate } from "../home.ts";
import { Lake } from "./lake.ts";

const NO_RETRY = { "run.keepForRetry": "0s" };
const one = (db, id) => db.sql`select ${id} as id`;

describe("a run is a transaction", () => {
  test("it sees its own changes in the order of their calls, and others see them when it returns", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    const [written, looked] = [gate(), gate()];
    const running = lake.sql(async (db, sc) => {
      const pause = sc.once("pause", () => looked.opened);
      const t = db.iceberg("t");
      const doubled = db.sql`select id + 10 as id from ${t}`;
      const counts = [
        t.count(),
        t.append(doubled),
        db.iceberg("./t/").count(),
        t.append(db.table(doubled.rdd(), { id: "int" })),
        t.count(),
      ];
      const [before, , between, , after] = await Promise.all(counts);
      written.open();
      await pause;
      return [before, between, after];
    });
    await written.opened;
    expect(await lake.ids("t")).toEqual([1]);
    looked.open();
    expect(await running).toEqual([1, 2, 4]);
    expect(await lake.ids("t")).toEqual([1, 11, 11, 21]);
    expect((await lake.metadata("t")).snapshots).toHaveLength(2);
  });

  test("one that fails leaves no table, no row and no file", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    const before = lake.files("t").sort();
    const failing = async (db) => {
      await db.iceberg("t").overwrite(one(db, 2));
      await db.iceberg("new").append(one(db, 2));
      throw new Error("a check has failed");
    };
    await expect(lake.sql(failing, "failing", NO_RETRY)).rejects.toThrow("a check has failed");
    expect([lake.files("t").sort(), lake.files("new")]).toEqual([before, []]);
    await expect(lake.ids("new")).rejects.toThrow(/There is no Iceberg table at/);
  });

  test("a write that was never awaited is committed, unless another fails", async () => {
    const lake = new Lake();
    await lake.sql(async (db) => void db.iceberg("t").append(one(db, 1)));
    const forgetful = async (db) => {
      void db.iceberg("t").append(one(db, 2));
      void db.iceberg("t").append(db.sql`select 'no' as id`);
    };
    await expect(lake.sql(forgetful)).rejects.toThrow(/id has the string no/);
    expect(await lake.ids("t")).toEqual([1]);
  });

  test("what sc.commit() has committed stays, with its files, when the run then fails", async () => {
    const lake = new Lake();
    const failing = async (db, sc) => {
      await db.iceberg("t").append(one(db, 1));
      await sc.commit();
      await db.iceberg("t").append(one(db, 2));
      throw new Error(`saw ${await db.iceberg("t").count()}`);
    };
    await expect(lake.sql(failing, "failing", NO_RETRY)).rejects.toThrow("saw 2");
    expect([await lake.ids("t"), lake.files("t", ".parquet").length]).toEqual([[1], 1]);
  });

  test("nothing may tell the world of rows that are not there", async () => {
    const lake = new Lake();
    await lake.append("other", "select 1 as id");
    await lake.sql(async (db, sc) => {
      const t = db.iceberg("t");
      await t.append(one(db, 1));
      expect(() => sc.once("notify", () => {})).toThrow(
        /sc.once\("notify"\) was called while this run has uncommitted changes to/,
      );
      await expect(t.saveAsJsonl("out")).rejects.toThrow(/has uncommitted changes from this run/);
      await expect(t.rdd().foreach(() => {})).rejects.toThrow(/has uncommitted changes from this run/);
      await db.iceberg("other").saveAsJsonl("unchanged");
      const rows = t.rdd().cache();
      await rows.count();
      await sc.commit();
      await sc.once("notify", () => {});
      await rows.saveAsJsonl("out");
    });
    expect(lake.lines("out")).toEqual(['{"id":1}']);
  });

  test("a dry run does the work, and leaves nothing", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    const before = lake.files("t").sort();
    const body = async (db) => [await db.iceberg("t").append(one(db, 2)), await db.iceberg("t").count()];
    expect(await lake.sql(body, "dry", { "run.dryRun": "true" })).toEqual([
      expect.objectContaining({ inserted: 1 }),
      2,
    ]);
    expect(lake.files("t").sort()).toEqual(before);
  });
});

describe("other writers", () => {
  test("any number may make a table and append to it at once", async () => {
    const lake = new Lake();
    const homes = [lake, lake, lake.stranger(), lake.stranger()];
    await Promise.all(
      [...homes, ...homes].map((home, id) => home.append("t", `select ${id} as id`, { partitionBy: "id" })),
    );
    expect(await lake.ids("t")).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
    expect(lake.files("t", ".avro").filter((name) => name.startsWith("snap-"))).toHaveLength(8);
  });

  test("a run that read what another has since changed runs again, and keeps its sc.once", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    for (const commits of [false, true]) {
      const body = async (db, sc, pause) => {
        const seen = sc.accumulator();
        const ids = db
          .iceberg("t")
          .rdd()
          .map(({ id }) => {
            seen.add(1);
            return id;
          });
        const next = (await ids.max()) + 1;
        const once = await pause();
        await db.iceberg("t").append(one(db, next));
        if (commits) await sc.commit();
        return { once, seen: seen.value, count: await sc.range(0, next).count() };
      };
      const next = commits ? 4 : 2;
      const result = await lake.interleaved(body, (rival) => rival.append("t", `select ${next} as id`));
      expect(result).toEqual({ once: 1, seen: next, count: next + 1 });
    }
    expect(await lake.ids("t")).toEqual([1, 2, 3, 4, 5]);
    expect(lake.files("t", ".parquet")).toHaveLength(5);
  });

  test("it runs again from its last commit, as it stood then, and repeats nothing that came before", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    for (const id of [1, 2, 3]) lake.write(`in/${id}.jsonl`, `{"id":${id}}\n`);
    let [attempts, calls] = [0, 0];
    let isRivals = false;
    // Each of the run's commits loses twice.
    const rival = async (commit) => {
      if (isRivals || ++attempts % 3 === 0) return commit();
      isRivals = true;
      await lake.stranger().sql((db) => db.iceberg("t").update({ id: db.expr`id + 100` }, db.expr`true`));
      isRivals = false;
      return commit();
    };
    lake.atCommit("t", rival);
    const result = await lake.sql(async (db, sc) => {
      const [seen, notes] = [sc.accumulator(), []];
      const cached = sc
        .range(0, 2)
        .map((each) => each + Math.random())
        .cache();
      const drawn = await cached.collect();
      await cached.saveAsTextFile("log");
      for (let round = 0; round < 3; round++) {
        const late = sc.once("late", () => ++calls);
        await sc.commit();
        notes.push(await late, await sc.once("counted", () => ++calls));
        await cached.map(() => seen.add(1)).count();
        const batch = db.json("in", { bookmark: { name: "b", maxFiles: 1 } });
        await db.iceberg("t").update({ id: db.expr`id + (from ${batch})` }, db.expr`true`);
        if (round < 2) await sc.commit();
      }
      return { seen: seen.value, notes, isSame: String(drawn) === String(await cached.collect()) };
    });
    expect(result).toEqual({ seen: 6, notes: [1, 2, 3, 4, 5, 6], isSame: true });
    expect([await lake.ids("t"), lake.lines("log").length]).toEqual([[607], 2]);
  });

  test("it fails instead if running again would repeat a save", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    const body = async (db, _, pause) => {
      await db.iceberg("t").saveAsJsonl("log", { append: true });
      await pause();
      await db.iceberg("t").overwrite(one(db, 3));
    };
    await expect(lake.interleaved(body, (rival) => rival.append("t", "select 2 as id"))).rejects.toThrow(
      /another writer has changed rows.*not run again/,
    );
    expect([await lake.ids("t"), lake.lines("log")]).toEqual([[1, 2], ['{"id":1}']]);
  });

  test("a change to rows that the run did not read is no conflict", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id, 1 as day", { partitionBy: "day" });
    const body = async (db, sc, pause) => {
      // This rules out running the body again.
      await sc.range(0, 1).foreach(() => {});
      await db.sql`from ${db.iceberg("t")} where day = 1`.count();
      await pause();
      await db.iceberg("t").overwrite(db.sql`select 3 as id, 1 as day`, { where: db.expr`day = 1` });
    };
    await lake.interleaved(body, (rival) => rival.append("t", "select 2 as id, 2 as day, 'new' as note"));
    expect(await lake.ids("t")).toEqual([2, 3]);
  });

  test("two that add different columns each get their own", async () => {
    const lake = new Lake();
    await lake.append("t", "select 1 as id");
    const body = async (db, _, pause) => {
      await db.iceberg("t").schema();
      await pause();
      await db.iceberg("t").append(db.sql`select 3 as id, 'mine' as a`);
    };
    await lake.interleaved(body, (rival) => rival.append("t", "select 2 as id, 'theirs' as b"));
    expect(await lake.sql((db) => db.sql`from ${db.iceberg("t")} where id > 1 order by id`.collect())).toEqual([
      { id: 2, b: "theirs", a: null },
      { id: 3, b: null, a: "mine" },
    ]);
  });

  test("a conflict in one table keeps the run out of all", async () => {
    const lake = new Lake();
    await lake.append("z", "select 1 as id");
    const body = async (db, sc, pause) => {
      await sc.range(0, 1).foreach(() => {});
      await db.iceberg("z").count();
      await pause();
      await Promise.all(["a", "z"].map((name) => db.iceberg(name).append(one(db, 3))));
      await sc.commit().catch(() => {});
    };
    await expect(lake.interleaved(body, (rival) => rival.append("z", "select 2 as id"))).rejects.toThrow(
      /not committed/,
    );
    expect(existsSync(lake.path("a/metadata/v1.metadata.json"))).toBe(false);
  });
});

describe("a commit whose reply is lost", () => {
  test.each([
    ["is an error", () => Promise.reject(new Error("socket hang up"))],
    ["says that it lost", async () => false],
  ])("and %s, lands once", async (_, reply) => {
    const lake = new Lake();
    lake.atCommit("t", async (commit) => (await commit()) && reply());
    for (const id of [1, 2]) await lake.append("t", `select ${id} as id`);
    expect(await lake.ids("t")).toEqual([1, 2]);
  });

  test("and whose driver dies, lands once when the run is resumed", async () => {
    const lake = new Lake();
    const body = (db) => db.iceberg("t").append(one(db, 1));
    const mend = lake.atCommit("t", (commit) => commit().then(() => new Promise(() => lake.kill("dying"))));
    expect(await lake.sql(body, "dying")).toBe("killed");
    mend();
    await lake.append("t", "select 2 as id", {});
    expect(await lake.sql(body, "dying")).toMatchObject({ inserted: 1 });
    expect(await lake.ids("t")).toEqual([1, 2]);
  });

  test("a catalog that refuses everyone fails the run", async () => {
    const lake = new Lake();
    lake.atCommit("t", async () => false);
    await expect(observeSql((db) => db.iceberg(lake.path("t")).append(one(db, 1)))).rejects.toThrow(
      /refuses the commit/,
    );
  });
});
