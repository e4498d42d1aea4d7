import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { RangePartitioner } from "../../../lib/api/index.ts";
import { hashKey, keysEqual } from "../../../lib/data/shuffle/keys.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { observe, upTo } from "./run.ts";

const SHAPES = { alone: (id) => id, "in an array": (id) => ["a", id], "in an object": (id) => ({ id }) };

test.each(Object.keys(SHAPES))("a number and a bigint of equal value are one key, %s", async (shape) => {
  const ids = [...upTo(20), -7, 2 ** 40, 2 ** 60];
  const { result, warnings } = await observe(async (sc) => {
    const [small, big] = [ids, ids.map(BigInt)].map((all) => sc.parallelize(all.map((id) => [SHAPES[shape](id), 1])));
    const both = small.union(big);
    return Promise.all([
      small.join(big).count(),
      small.broadcastJoin(big).count(),
      small.subtractByKey(big).count(),
      both.reduceByKey((a, b) => a + b).count(),
      both.distinct().count(),
      both
        .keys()
        .countByValue()
        .then(({ size }) => size),
      both.collectAsMap().then(({ size }) => size),
      both.partitionBy(5).lookup(SHAPES[shape](3n)),
    ]);
  });
  expect(result).toEqual([23, 23, 0, 23, 23, 23, 23, [1, 1]]);
  expect(warnings).toEqual([]);
});

test("bigints that round to one number stay apart, and ranges place both kinds alike", () => {
  expect([keysEqual(2n ** 60n + 1n, 2 ** 60), keysEqual(1n, 1.5), keysEqual(0n, -0)]).toEqual([false, false, true]);
  expect(hashKey(2n ** 60n + 1n)).not.toBe(hashKey(2n ** 60n + 2n));
  expect([5, 5n, 6, 6n].map((key) => new RangePartitioner([5n]).getPartition(key))).toEqual([0, 0, 1, 1]);
});

test.each([
  ["join", ["1"], [1], "are strings on the left, and numbers on the right"],
  ["cogroup", [new Date(0), null], ["1970-01-01"], "are dates on the left, and strings on the right"],
  ["broadcastJoin", [["a", 1n]], [["a", "1"]], "hold numbers on the left, and strings on the right"],
  ["join", [1, 2], [3], undefined],
  ["join", ["1", 2, "3"], [2, 4], undefined],
  ["join", ["1"], [], undefined],
])("%s of the keys %o and %o is refused only if their kinds differ", async (method, lefts, rights, words) => {
  const { result } = await observe(async (sc) => {
    const [left, right] = [lefts, rights].map((keys) => sc.parallelize(keys, 7).keyBy((key) => key));
    const joined = left[method](right);
    return [await joined.count().catch(String), await joined.count().catch(String)];
  });
  expect(result).toEqual(Array(2).fill(words ? expect.stringContaining(words) : expect.any(Number)));
});

test("a save of a join that cannot match publishes nothing", async () => {
  const out = join(temporaryFolder(), "out");
  const saving = observe((sc) =>
    sc
      .parallelize([["1", 0]])
      .subtractByKey(sc.parallelize([[1, 0]]))
      .keys()
      .saveAsTextFile(out),
  );
  await expect(saving).rejects.toThrow(/subtractByKey at \S*key-kinds.test.ts:\d+ matches nothing/);
  expect(existsSync(out) ? readdirSync(out) : []).toEqual([]);
});

test("a join is refused even if take runs only a task that gets no key of one side", async () => {
  const taking = observe((sc) =>
    sc
      .range(0, 500)
      .map((n) => [`${n}`, n])
      .leftOuterJoin(sc.parallelize([[7, "seven"]]), 50)
      .take(1),
  );
  await expect(taking).rejects.toThrow("matches nothing");
});
