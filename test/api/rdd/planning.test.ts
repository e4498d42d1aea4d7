import { expect, test, vi } from "vitest";
import { type Context, HashPartitioner, type RDD } from "../../../lib/api/index.ts";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { observe, run, upTo } from "./run.ts";

const add = (a: number, b: number) => a + b;
const sizes = (rdd: RDD<unknown>) => rdd.mapPartitions((records) => [[...records].length]).collect();

test("inputs with one partitioner are joined, reduced and united with no further shuffle", async () => {
  const { result, shuffles } = await observe((sc) => {
    const pairs = sc.range(0, 100).map((x) => [x % 10, x]);
    const sums = pairs.reduceByKey(add, 4);
    const odd = pairs.partitionBy(new HashPartitioner(4)).filter(([, x]) => x % 2);
    const both = sums.join(odd).mapValues(([, x]) => x);
    return both.union(sums).reduceByKey(add).cogroup(odd).subtractByKey(odd).count();
  });
  expect({ result, shuffles }).toEqual({ result: 5, shuffles: 2 });
});

test("map forgets the partitioner, because it may change the keys", async () => {
  const result = await run((sc) =>
    sc
      .range(0, 100)
      .keyBy((x) => x)
      .partitionBy(4)
      .map(() => ["all", 1])
      .reduceByKey(add, 4)
      .collect(),
  );
  expect(result).toEqual([["all", 100]]);
});

test("take reads one partition, then more as it needs them, and only the start of each", async () => {
  const quick = await observe((sc) => sc.range(0, 1e15, 1, 100).take(3));
  expect(quick.result).toEqual([0, 1, 2]);
  expect(quick.jobs.map((job) => job.partitions)).toEqual([[0]]);

  const sparse = await observe((sc) =>
    sc
      .range(0, 100, 1, 100)
      .filter((x) => x >= 7)
      .first(),
  );
  expect(sparse.result).toBe(7);
  expect(sparse.jobs.map((job) => job.partitions.length)).toEqual([1, 4, 20]);
});

test("lookup reads only the key's partition", async () => {
  const { result, jobs } = await observe((sc) => sc.range(0, 99).keyBy(String).sortByKey(false, 5).lookup("42"));
  expect(result).toEqual([42]);
  expect(jobs.at(-1)?.partitions).toHaveLength(1);
});

test("jobs are numbered in the order of the calls, however long their lineages", async () => {
  const { jobs } = await observe((sc) => {
    const numbers = sc.range(0, 4);
    return Promise.all([numbers.map(String).distinct().count(), numbers.collect()]);
  });
  expect(jobs.map((job) => job.name)).toEqual(["count", "collect"]);
});

test("a lineage of a thousand narrow steps and a hundred shuffles runs", async () => {
  const result = await run((sc) => {
    let pairs = sc.parallelize([["k", 0]], 1);
    for (let i = 0; i < 1000; i++) pairs = pairs.mapValues((n) => n + 1);
    for (let i = 0; i < 100; i++) pairs = pairs.repartition(1);
    return pairs.collect();
  });
  expect(result).toEqual([["k", 1000]]);
});

test("a lineage of thousands of shuffles is planned, and its first stage runs", async () => {
  const deep = run((sc) => {
    let rdd = sc.range(0, 1, 1, 1).mapAsync(() => Promise.reject(new Error("reached")));
    for (let i = 0; i < 3000; i++) rdd = rdd.repartition(1);
    return rdd.collect();
  });
  await expect(deep).rejects.toThrow("reached");
});

test("sorting and repartitioning give even partitions, from uneven ones", async () => {
  await run(async (sc) => {
    const uneven = sc.range(0, 30_000, 1, 1).union(sc.range(30_000, 40_000, 1, 9));
    for (const rdd of [uneven.sortBy((x) => -x, true, 8), uneven.repartition(8)]) {
      const counts = await sizes(rdd);
      expect(counts).toHaveLength(8);
      for (const count of counts) expect(Math.abs(count - 5000)).toBeLessThan(2000);
    }
  });
});

test("a shuffle from 1,000 maps to 1,000 reducers takes under 70,000 reads, and keeps each key's order", async () => {
  const blobs = new MemoryBlobs();
  const get = blobs.get.bind(blobs);
  let reads = 0;
  blobs.get = (key, read) => {
    if (key.startsWith("scratch/")) reads++;
    return get(key, read);
  };
  const body = (sc: Context) =>
    sc
      .range(0, 150_000, 1, 1000)
      .keyBy((x) => x % 1499)
      .groupByKey(1000)
      .collectAsMap();
  const groups = await run(body, { blobs });
  expect(groups.size).toBe(1499);
  for (const [key, values] of groups) expect(values).toEqual(upTo(key < 100 ? 101 : 100).map((i) => key + 1499 * i));
  expect(reads).toBeLessThan(70_000);
});

test.each(["MEMORY_ONLY", "MEMORY_AND_DISK", "DISK_ONLY"] as const)("%s computes a partition once", async (level) => {
  const compute = vi.fn((x: number) => ({ x }));
  await run(async (sc) => {
    const rdd = sc.range(0, 10).map(compute).persist(level);
    await rdd.foreach((record) => record.x++);
    expect(await rdd.collect()).toEqual(upTo(10).map((x) => ({ x })));
    expect(compute).toHaveBeenCalledTimes(10);
    await rdd.unpersist().count();
    expect(compute).toHaveBeenCalledTimes(20);
  });
});

test.each([
  ["MEMORY_ONLY", 10_000],
  ["MEMORY_AND_DISK", 5000],
] as const)(
  "a partition too large for memory, with %s, is computed for %i records in two jobs",
  async (level, calls) => {
    let computed = 0;
    await run(
      async (sc) => {
        const rdd = sc.range(0, 5000, 1, 1).map((x) => [x, computed++]);
        rdd.persist(level);
        expect([await rdd.count(), await rdd.keys().sum()]).toEqual([5000, 12_497_500]);
      },
      { memory: 10_000 },
    );
    expect(computed).toBe(calls);
  },
);

test("a checkpoint cuts the lineage, for RDDs made before it too", async () => {
  const { result, jobs } = await observe(async (sc) => {
    const distinct = sc.range(0, 10).distinct();
    const doubled = distinct.map((x) => 2 * x);
    await distinct.checkpoint();
    return [distinct.isCheckpointed(), await doubled.sum()];
  });
  expect(result).toEqual([true, 90]);
  expect(jobs[1]?.rdds.map((rdd) => rdd.dependencies.length)).toEqual([0, 1]);
});

test("makeRDD and setName reach the job's graph", async () => {
  const { jobs } = await observe((sc) =>
    sc
      .makeRDD([
        ["a", ["host1"]],
        ["b", []],
      ])
      .setName("letters")
      .count(),
  );
  expect(jobs[0]?.rdds).toMatchObject([{ name: "letters", numPartitions: 2, preferredLocations: [["host1"], []] }]);
});

test("a seed fixes a sample, and samples are about the size asked for", async () => {
  await run(async (sc) => {
    const numbers = sc.range(0, 20_000);
    const sample = await numbers.sample(false, 0.1, 5).collect();
    expect(await numbers.sample(false, 0.1, 5).collect()).toEqual(sample);
    expect(await numbers.sample(false, 0.1, 6).collect()).not.toEqual(sample);
    expect(sample.length / 2000).toBeCloseTo(1, 0.7);
    expect((await numbers.sample(true, 2.5, 5).count()) / 50_000).toBeCloseTo(1, 1.3);
    expect((await sc.range(0, 20).sample(true, 2000, 5).count()) / 40_000).toBeCloseTo(1, 1.3);
    expect((await numbers.randomSplit([3, 1], 5)[1].count()) / 5000).toBeCloseTo(1, 1);
  });
});
