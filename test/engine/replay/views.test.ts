import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { sqlContext } from "../../../lib/api/sql/index.ts";
import { observe, run } from "../../api/rdd/run.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";

describe("an action's view", () => {
  test("is the same for all its jobs, though the body moves on between them", async () => {
    const out = join(temporaryFolder(), "out");
    const seen = await run(async (sc) => {
      let min = 7;
      const big = () => sc.range(0, 10).filter((x) => x >= min);
      const saved = big().saveAsTextFile(out);
      const actions = [
        big().collect(),
        big()
          .sortBy((x) => x)
          .collect(),
        big().zipWithIndex().keys().collect(),
        big().take(3),
        sc
          .range(0, 3, 1, 3)
          .map(() => 0)
          .reduce((a, b) => a + b + min),
      ];
      await sc.once("wait", () => null);
      min = 9;
      const later = big()
        .sortBy((x) => x)
        .collect();
      await saved;
      return [...(await Promise.all([...actions, later])), await sc.textFile(out).map(Number).collect()];
    });
    expect(seen).toEqual([[7, 8, 9], [7, 8, 9], [7, 8, 9], [7, 8, 9], 14, [9], [7, 8, 9]]);
  });

  test("is what a cache or a shuffle keeps, though a later action's job comes first", async () => {
    const seen = await run(async (sc) => {
      let k = 1;
      const scaled = () => sc.range(1, 3).map((x) => x * k);
      const [cached, shuffled, cachedLate] = [scaled().cache(), scaled().repartition(1), scaled()];
      const slow = sc
        .range(0, 0)
        .sortBy((x) => x)
        .sortBy((x) => x);
      const first = sc.union([slow, cached, shuffled, cachedLate]).collect();
      await sc.once("wait", () => null);
      k = 10;
      return Promise.all([first, cached.collect(), shuffled.collect(), cachedLate.cache().collect()]);
    });
    expect(seen).toEqual([
      [1, 2, 1, 2, 1, 2],
      [1, 2],
      [1, 2],
      [10, 20],
    ]);
  });

  test("holds for a query, though a later action needs the same RDD or cached table sooner", async () => {
    const file = join(temporaryFolder(), "numbers.txt");
    writeFileSync(file, "1\n2\n3\n");
    const { result, warnings } = await observe(async (sc) => {
      const db = sqlContext(sc);
      let k = 1;
      const scaled = (rdd) => rdd.map((x) => ({ x: x * k }));
      const tableOf = (rdd) => db.table(rdd, { x: "int" });
      const total = async (table) => (await db.sql`select sum(x)::int as total from ${table}`.collect())[0].total;
      const rdds = [scaled(sc.range(1, 4)), scaled(sc.textFile(file))];
      const cached = tableOf(scaled(sc.range(1, 4))).cache();
      const soonest = db.sql`select 1`.schema();
      const slowly = db.sql`from ${cached} union all select 0 from ${db.csv(file, { header: false })}`;
      const early = [...rdds.map(tableOf), slowly].map(total);
      await soonest;
      k = 10;
      const late = rdds.map((rdd) => rdd.map(({ x }) => x).sum());
      return Promise.all([...early, ...late, total(cached)]);
    });
    expect({ result, warnings }).toEqual({ result: [6, 6, 6, 60, 60, 6], warnings: [] });
  });

  test("that cannot be had is refused at the action's line", async () => {
    const running = run(async (sc) => {
      const db = sqlContext(sc);
      const inner = db.table(sc.parallelize([{ x: 1 }]), { x: "int" });
      const soonest = db.sql`select 1`.schema();
      const counted = db.sql`from ${inner}`.cache().count();
      await soonest;
      inner.cache();
      return counted;
    });
    await expect(running).rejects.toThrow(
      /views.test.ts:\d+: The program changed an RDD or a table.* while this count was reading it/,
    );
  });

  test("leaves no expectation in the body waiting", async () => {
    await run(async (sc) => {
      const sorted = expect(
        sc
          .range(0, 2)
          .sortBy((x) => -x)
          .collect(),
      ).resolves.toEqual([1, 0]);
      await sc.once("wait", () => null);
      await sorted;
      await expect(sc.range(0, 2).count()).resolves.toBe(2);
    });
  });
});

describe("a task that awaits", () => {
  test("a pending step gets its value, however the promise is wrapped", async () => {
    const sums = await run((sc) => {
      const rate = sc.once("rate", () => sleep(150, 2));
      const wrapped = (async () => {
        const base = await sc.once("base", () => 1);
        return sc.once("factor", () => sleep(50, base + 2));
      })();
      return Promise.all([
        sc
          .range(0, 10)
          .mapAsync(async (x) => x * (await rate))
          .sum(),
        sc
          .range(0, 10)
          .sortBy((x) => x)
          .mapAsync((x) => wrapped.then((factor) => x * factor))
          .sum(),
      ]);
    });
    expect(sums).toEqual([90, 135]);
  });

  test("a pending action fails at its line, even if it catches that", async () => {
    const running = run((sc) => {
      const total = sc.range(0, 10).sum();
      return sc
        .range(0, 10)
        .mapAsync(async (x) => x / (await total.catch(() => 1)))
        .sum();
    });
    await expect(running).rejects.toMatchObject({
      cause: {
        message: expect.stringContaining("A task awaits an action"),
        stack: expect.stringContaining("views.test.ts"),
      },
    });
  });

  test("a promise that settles by itself gets its value", async () => {
    const lengths = await run((sc) => {
      const digest = crypto.subtle.digest("SHA-256", new Uint8Array(1));
      return sc
        .range(0, 2)
        .mapAsync(async () => (await digest).byteLength)
        .collect();
    });
    expect(lengths).toEqual([32, 32]);
  });
});
