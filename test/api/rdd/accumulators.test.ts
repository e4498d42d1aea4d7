import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { run } from "./run.ts";

const ACTIONS = {
  sortBy: (rdd) => rdd.sortBy((n) => -n).collect(),
  "two sorts": (rdd) =>
    rdd
      .sortBy((n) => -n)
      .sortBy((n) => n)
      .count(),
  partitionByRange: (rdd) =>
    rdd
      .keyBy((n) => n)
      .partitionByRange(2)
      .count(),
  zipWithIndex: (rdd) => rdd.zipWithIndex().sortByKey().collect(),
  takeSample: (rdd) => rdd.takeSample(false, 2),
  targetFileSize: (rdd, out) => rdd.saveAsJsonl(out, { targetFileSize: "1m" }),
  "a Parquet save whose tasks disagree": (rdd, out) =>
    rdd.map((n) => ({ n: n < 6 ? n : n + 0.5, [`c${n}`]: 1 })).saveAsParquet(out),
};
const KEEPINGS = { plain: (rdd) => rdd, cached: (rdd) => rdd.cache(), shuffled: (rdd) => rdd.repartition(2) };

test.each(Object.keys(ACTIONS))("an accumulator counts each record once under %s", async (name) => {
  const folder = temporaryFolder();
  const counts = await run(async (sc) => {
    const all = [];
    for (const [how, keep] of Object.entries(KEEPINGS)) {
      const [before, after] = [sc.accumulator(0), sc.accumulator(0)];
      const counting = (total) => (n) => total.add(1) ?? n;
      await ACTIONS[name](keep(sc.range(0, 9).map(counting(before))).map(counting(after)), join(folder, how));
      all.push(before.value, after.value);
    }
    return all;
  });
  expect(counts).toEqual(Array(6).fill(9));
});

test("a cache that has no room counts its records once, however often it computes them", async () => {
  const count = await run(
    async (sc) => {
      const seen = sc.accumulator(0);
      const cached = sc
        .range(0, 9)
        .map((n) => seen.add(1) ?? n)
        .cache();
      await cached.sortBy((n) => n).count();
      await cached.count();
      return seen.value;
    },
    { conf: { "memory.storageFraction": 0 } },
  );
  expect(count).toBe(9);
});
