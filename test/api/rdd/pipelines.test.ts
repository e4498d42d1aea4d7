import fc from "fast-check";
import { expect, test } from "vitest";
import { type Context, HashPartitioner, RangePartitioner, type RDD } from "../../../lib/api/index.ts";
import { observe, run, upTo } from "./run.ts";

type Key = number | string | [number, string];
type Row = [Key, number];

interface Input {
  sc: Context;
  other: RDD<Row>;
  n: number;
}

/** A method, and the same on arrays. Unless `ordered`, the order of its output is its own affair. */
interface Operation {
  rdd(rdd: RDD<Row>, input: Input): RDD<Row> | Promise<RDD<Row>>;
  plain(rows: Row[], other: Row[]): Row[];
  ordered?: boolean;
}

const id = (value: unknown) => JSON.stringify(value);
const add = (a: number, b: number) => a + b;
const total = (values: number[]) => values.reduce(add, 0);
const same = (rows: Row[]) => rows;
const bag = (rows: unknown[]) => rows.map(id).sort();
const valuesOf = (rows: Row[], key: Key) => rows.filter((row) => id(row[0]) === id(key)).map((row) => row[1]);
const unique = <T>(items: T[]) => [...new Map(items.map((item) => [id(item), item])).values()];
const keysIn = (rows: Row[]) => unique(rows.map((row) => row[0]));
const perKey = (fn: (values: number[]) => number) => (rows: Row[]) =>
  keysIn(rows).map((key): Row => [key, fn(valuesOf(rows, key))]);
const blend = ([a, b]: [number | undefined, number | undefined]) => (31 * (a ?? -7) + (b ?? -11)) % 1000;
const has = (rows: Row[], row: Row) => rows.some((other) => id(other) === id(row));

function joined(left: boolean, right: boolean) {
  return (rows: Row[], other: Row[]) =>
    keysIn([...rows, ...other]).flatMap((key) => {
      const [as, bs] = [valuesOf(rows, key), valuesOf(other, key)];
      const lefts = as.length === 0 && right ? [undefined] : as;
      const rights = bs.length === 0 && left ? [undefined] : bs;
      return lefts.flatMap((a) => rights.map((b): Row => [key, blend([a, b])]));
    });
}

const kept = (rdd: Operation["rdd"]): Operation => ({ rdd, plain: same, ordered: true });
const moved = (rdd: Operation["rdd"]): Operation => ({ rdd, plain: same });
const doubled = (rows: Row[]) => rows.map(([key, value]): Row => [key, 2 * value]);
const repeat = (value: number) => upTo(Math.abs(value) % 3).map((i) => value + i);
const repeated = (rows: Row[]) => rows.flatMap(([key, value]) => repeat(value).map((each): Row => [key, each]));

const OPERATIONS: Record<string, Operation> = {
  map: {
    rdd: (rdd) => rdd.map(([, value]) => [value % 4, value]),
    plain: (rows) => rows.map(([, value]) => [value % 4, value]),
    ordered: true,
  },
  filter: {
    rdd: (rdd) => rdd.filter((row) => row[1] % 3),
    plain: (rows) => rows.filter((row) => row[1] % 3),
    ordered: true,
  },
  flatMap: { rdd: (rdd) => rdd.flatMap((row) => new Set(repeated([row]))), plain: repeated, ordered: true },
  flatMapValues: { rdd: (rdd) => rdd.flatMapValues(repeat), plain: repeated, ordered: true },
  mapValues: { rdd: (rdd) => rdd.mapValues((value) => 2 * value), plain: doubled, ordered: true },
  mapAsync: {
    rdd: (rdd, { n }) => rdd.mapAsync(async ([key, value]) => [key, 2 * value], { concurrency: n }),
    plain: doubled,
    ordered: true,
  },
  mapPartitions: { rdd: (rdd) => rdd.mapPartitions((rows) => doubled([...rows]), true), plain: doubled, ordered: true },
  mapPartitionsWithIndex: kept((rdd) =>
    rdd.mapPartitionsWithIndex(async function* (_, rows) {
      yield* rows;
    }),
  ),
  glom: kept((rdd) => rdd.glom().flatMap((rows) => rows.values())),
  keyBy: kept((rdd) => rdd.keyBy((row) => row[1]).values()),
  zip: kept((rdd) => rdd.keys().zip(rdd.values())),
  zipPartitions: kept((rdd) => rdd.zipPartitions(rdd, (_, rows) => rows)),
  zipWithIndex: kept((rdd, { n }) =>
    rdd
      .zipWithIndex()
      .repartition(n)
      .sortBy((pair) => pair[1])
      .keys(),
  ),
  zipWithUniqueId: moved((rdd) => rdd.zipWithUniqueId().distinct().keys()),
  coalesce: kept((rdd, { n }) => rdd.coalesce(n)),
  cache: kept((rdd) => rdd.cache()),
  persist: kept(async (rdd, { n }) => {
    await rdd.persist(n % 2 ? "DISK_ONLY" : "MEMORY_AND_DISK").count();
    return n > 3 ? rdd.unpersist() : rdd;
  }),
  checkpoint: kept((rdd) => rdd.checkpoint().then(() => rdd)),
  sample: kept((rdd) => rdd.sample(false, 1)),
  sampleByKey: {
    rdd: (rdd) => rdd.sampleByKey(false, new Map([[[1, "a"], 1]])),
    plain: (rows) => rows.filter((row) => id(row[0]) === id([1, "a"])),
    ordered: true,
  },
  randomSplit: moved((rdd, { sc, n }) => sc.union(rdd.randomSplit([1, 2, 0], n))),
  repartition: moved((rdd, { n }) => rdd.repartition(n)),
  partitionBy: moved((rdd, { n }) => rdd.partitionBy(new HashPartitioner(n))),
  partitionByBounds: moved((rdd) => rdd.partitionBy(new RangePartitioner<Key>([2, "a"]))),
  partitionByCustom: moved((rdd, { n }) =>
    rdd.partitionBy({ numPartitions: n, getPartition: (k) => id(k).length % n }),
  ),
  partitionByRange: moved((rdd, { n }) => rdd.partitionByRange(n)),
  repartitionAndSortWithinPartitions: moved((rdd, { n }) => rdd.repartitionAndSortWithinPartitions(n)),
  sortByKey: moved((rdd, { n }) => rdd.sortByKey(n > 2, n)),
  sortBy: {
    rdd: (rdd, { n }) => rdd.sortBy((row) => row[1], false, n),
    plain: (rows) => rows.toSorted((a, b) => b[1] - a[1]),
    ordered: true,
  },
  union: { rdd: (rdd, { other }) => rdd.union(other), plain: (rows, other) => [...rows, ...other] },
  selfUnion: { rdd: (rdd) => rdd.union(rdd), plain: (rows) => [...rows, ...rows] },
  distinct: { rdd: (rdd) => rdd.distinct(), plain: unique },
  intersection: {
    rdd: (rdd, { other }) => rdd.intersection(other),
    plain: (rows, other) => unique(rows.filter((row) => has(other, row))),
  },
  subtract: {
    rdd: (rdd, { other, n }) => rdd.subtract(other, n),
    plain: (rows, other) => rows.filter((row) => !has(other, row)),
  },
  subtractByKey: {
    rdd: (rdd, { other }) => rdd.subtractByKey(other),
    plain: (rows, other) => rows.filter((row) => valuesOf(other, row[0]).length === 0),
  },
  cartesian: {
    rdd: (rdd, { sc }) => rdd.cartesian(sc.range(0, 3, 1, 2)).map(([[key, value], i]) => [key, value + i]),
    plain: (rows) => rows.flatMap(([key, value]) => upTo(3).map((i): Row => [key, value + i])),
  },
  reduceByKey: { rdd: (rdd) => rdd.reduceByKey(add), plain: perKey(total) },
  foldByKey: { rdd: (rdd, { n }) => rdd.foldByKey(-1e9, Math.max, n), plain: perKey((all) => Math.max(...all)) },
  aggregateByKey: {
    rdd: (rdd, { n }) =>
      rdd
        .aggregateByKey(
          new Set<number>(),
          (set, value) => set.add(value),
          (a, b) => new Set([...a, ...b]),
          n,
        )
        .mapValues((set) => set.size),
    plain: perKey((values) => new Set(values).size),
  },
  combineByKey: {
    rdd: (rdd) =>
      rdd.combineByKey(
        (value) => value + 1,
        (sum, value) => sum + value + 1,
        add,
      ),
    plain: perKey((values) => total(values) + values.length),
  },
  groupByKey: { rdd: (rdd, { n }) => rdd.groupByKey(n).mapValues(total), plain: perKey(total) },
  groupBy: {
    rdd: (rdd) => rdd.groupBy((row) => row[0]).mapValues((rows) => rows.length),
    plain: perKey((values) => values.length),
  },
  cogroup: {
    rdd: (rdd, { other, n }) => rdd.cogroup(other, rdd, n).mapValues(([a, b, c]) => total(a) - total(b) + c.length),
    plain: (rows, other) =>
      keysIn([...rows, ...other]).map((key) => {
        const own = valuesOf(rows, key);
        return [key, total(own) - total(valuesOf(other, key)) + own.length];
      }),
  },
  join: { rdd: (rdd, { other }) => rdd.join(other).mapValues(blend), plain: joined(false, false) },
  leftOuterJoin: {
    rdd: (rdd, { other, n }) => rdd.leftOuterJoin(other, n).mapValues(blend),
    plain: joined(true, false),
  },
  rightOuterJoin: { rdd: (rdd, { other }) => rdd.rightOuterJoin(other).mapValues(blend), plain: joined(false, true) },
  fullOuterJoin: { rdd: (rdd, { other }) => rdd.fullOuterJoin(other).mapValues(blend), plain: joined(true, true) },
  broadcastJoin: { rdd: (rdd, { other }) => rdd.broadcastJoin(other).mapValues(blend), plain: joined(false, false) },
  broadcastLeftJoin: {
    rdd: (rdd, { other }) => rdd.broadcastJoin(other, "left").mapValues(blend),
    plain: joined(true, false),
  },
};

const key = fc.oneof(
  fc.integer({ min: 0, max: 5 }),
  fc.constantFrom("", "a", "1", "é"),
  fc.tuple(fc.nat(1), fc.constantFrom("a", "b")),
);
const rowsOf = (maxLength: number) =>
  fc.array(fc.tuple(key, fc.integer({ min: -5, max: 20 })), { maxLength, size: "max" });
const partitions = fc.integer({ min: 1, max: 5 });
/** The small one spills at every batch. */
const memory = fc.constantFrom(2 ** 30, 1000);
const step = (names: string[]) => fc.record({ name: fc.constantFrom(...names), n: partitions });

/** A few keys may by chance be all of one kind on the left, and all of another on the right. */
function skipUnmatchable(error: Error): never {
  fc.pre(!error.message.includes("matches nothing"));
  throw error;
}

function agreesWithArrays(steps: fc.Arbitrary<{ name: string; n: number }[]>) {
  const input = fc.record({ rows: rowsOf(40), others: rowsOf(15), width: partitions, memory, steps });
  return fc.asyncProperty(input, async ({ rows, others, width, memory, steps }) => {
    const operations = steps.map(({ name, n }) => ({ ...OPERATIONS[name], n }) as Operation & { n: number });
    const got = await run(
      async (sc) => {
        const other = sc.parallelize(others, 2);
        let rdd = sc.parallelize(rows, width);
        for (const operation of operations) rdd = await operation.rdd(rdd, { sc, other, n: operation.n });
        return rdd.collect();
      },
      { memory },
    ).catch(skipUnmatchable);
    const expected = operations.reduce((now, operation) => operation.plain(now, others), rows);
    if (operations.every((operation) => operation.ordered)) expect(got.map(id)).toEqual(expected.map(id));
    else expect(bag(got)).toEqual(bag(expected));
  });
}

test.each(Object.keys(OPERATIONS))("%s gives what it does on an array", (name) =>
  fc.assert(agreesWithArrays(fc.tuple(step([name]))), { seed: 1, numRuns: 8 }),
);

test("random pipelines give what they do on arrays", () => {
  const steps = fc.array(step(Object.keys(OPERATIONS)), { minLength: 2, maxLength: 5 });
  return fc.assert(agreesWithArrays(steps), { seed: 2, numRuns: 150 });
});

test("a pipeline gives its rows in the same order whether or not it spills", () => {
  const steps = fc.array(step(Object.keys(OPERATIONS)), { minLength: 1, maxLength: 3 });
  let spilled = 0;
  const property = fc.asyncProperty(rowsOf(40), rowsOf(15), steps, async (rows, others, steps) => {
    const body = async (sc: Context) => {
      let rdd = sc.parallelize(rows);
      for (const { name, n } of steps) rdd = await OPERATIONS[name].rdd(rdd, { sc, other: sc.parallelize(others), n });
      return rdd.glom().collect();
    };
    const { result, metrics } = await observe(body, { memory: 1000 }).catch(skipUnmatchable);
    spilled += Math.sign(metrics.bytesSpilled);
    expect(result).toEqual(await run(body));
  });
  return fc.assert(property, { seed: 3, numRuns: 80 }).then(() => expect(spilled).toBeGreaterThan(40));
});

test("every action gives what it does on an array", () => {
  const numbers = fc.array(fc.integer({ min: -9, max: 9 }), { minLength: 1, maxLength: 60, size: "max" });
  const property = fc.asyncProperty(numbers, fc.integer({ min: 1, max: 12 }), fc.nat(9), (items, width, n) =>
    run(async (sc) => {
      const rdd = sc.parallelize(items, width);
      const rising = items.toSorted((a, b) => a - b);
      const concat = (a: string, b: string | number) => a + b;
      expect(await rdd.count()).toBe(items.length);
      expect(await rdd.getNumPartitions()).toBe(width);
      expect(await rdd.first()).toBe(items[0]);
      expect(await rdd.take(n)).toEqual(items.slice(0, n));
      expect(await rdd.filter((x) => x > n).isEmpty()).toBe(!items.some((x) => x > n));
      expect(await rdd.takeOrdered(n)).toEqual(rising.slice(0, n));
      expect(await rdd.top(n)).toEqual(rising.toReversed().slice(0, n));
      const byMagnitude = (a: number, b: number) => Math.abs(a) - Math.abs(b);
      expect(await rdd.takeOrdered(n, byMagnitude)).toEqual(items.toSorted(byMagnitude).slice(0, n));
      expect([await rdd.min(), await rdd.max()]).toEqual([rising[0], rising.at(-1)]);
      expect([await rdd.sum(), await rdd.fold(0, add)]).toEqual([total(items), total(items)]);
      expect(await rdd.map(String).reduce(concat)).toBe(items.join(""));
      expect(await rdd.map(String).treeReduce(concat, 3)).toBe(items.join(""));
      expect(await rdd.aggregate("", concat, concat)).toBe(items.join(""));
      expect(await rdd.treeAggregate("", concat, concat)).toBe(items.join(""));

      const mean = total(items) / items.length;
      const variance = total(items.map((x) => (x - mean) ** 2)) / items.length;
      expect(await rdd.stats()).toMatchObject({ count: items.length, mean, min: rising[0], max: rising.at(-1) });
      expect(await rdd.mean()).toBe(mean);
      expect(await rdd.variance()).toBeCloseTo(variance, 9);
      expect(await rdd.stdev()).toBeCloseTo(Math.sqrt(variance), 6);
      const within = (low: number, high: number) => items.filter((x) => x >= low && x <= high).length;
      expect(await rdd.histogram([-5, 0, 1, 5])).toEqual([within(-5, -1), within(0, 0), within(1, 5)]);

      const counts = new Map(items.map((x) => [x, within(x, x)]));
      const positions = rdd.zipWithIndex();
      expect(await rdd.countByValue()).toEqual(counts);
      expect(await positions.countByKey()).toEqual(counts);
      expect(await positions.collectAsMap()).toEqual(new Map(items.map((x, i) => [x, i])));
      expect(await positions.partitionBy(3).lookup(n)).toEqual(items.flatMap((x, i) => (x === n ? [i] : [])));

      const drawn = await positions.takeSample(false, n, 7);
      expect(new Set(drawn.map((pair) => pair[1])).size).toBe(Math.min(n, items.length));
      expect(drawn.map((pair) => pair[0])).toEqual(drawn.map((pair) => items[pair[1]]));
      expect(await rdd.takeSample(true, n)).toHaveLength(n);

      const seen = sc.accumulator(0);
      await rdd.foreach((x) => seen.add(x));
      await rdd.foreachPartition(async (all) => seen.add(total([...all])));
      expect(seen.value).toBe(2 * total(items));
    }),
  );
  return fc.assert(property, { seed: 4, numRuns: 25 });
});
