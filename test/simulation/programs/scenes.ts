import type { Context, RDD } from "flintwork";
import { Random } from "../world/random.ts";

type Pair = [number, number];

/** A piece of a program. It is played twice: on Flintwork, and on plain arrays. What it returns must be the same. */
type Scene = (sc: Context, random: Random, folder: string) => Promise<unknown>;

/** The simulator's stand-in for a service that `sc.once` calls. It never gives the same number twice. */
declare const takeTicket: () => number;
/** Another, which answers after this long. */
declare const callSlowService: (ms: number) => Promise<void>;

function pairs(sc: Context, random: Random): RDD<Pair> {
  const items = Array.from({ length: random.int(1, 24) }, (): Pair => [random.int(0, 6), random.int(1, 99)]);
  return sc.parallelize(items, random.int(1, 5));
}

const add = (a: number, b: number): number => a + b;
const total = (rdd: RDD<Pair>): Promise<number> => rdd.map(([, value]) => value).fold(0, add);
const sorted = async (rdd: RDD<Pair>): Promise<Pair[]> =>
  (await rdd.collect()).sort((a, b) => a[0] - b[0] || a[1] - b[1]);

const STEPS: ((rdd: RDD<Pair>, n: number, other: () => RDD<Pair>) => RDD<Pair>)[] = [
  (rdd, n) => rdd.map(([key, value]): Pair => [(key + value) % (n + 2), value]),
  (rdd, n) => rdd.filter(([, value]) => value % (n + 1) !== 0),
  (rdd) =>
    rdd.flatMap(([key, value]): Pair[] => [
      [key, value],
      [key + 1, 1],
    ]),
  (rdd, n) => rdd.reduceByKey(add, n),
  (rdd, n) => rdd.groupByKey(n).mapValues((values) => values.reduce(add) + values.length),
  (rdd, n) => rdd.distinct(n),
  (rdd, n) => rdd.repartition(n),
  (rdd, n) => rdd.coalesce(n),
  (rdd, n) => rdd.sortByKey(true, n),
  (rdd) => rdd.cache(),
  (rdd, _, other) => rdd.union(other()),
  (rdd, n, other) => rdd.join(other(), n).mapValues(([a, b]) => a + 2 * b),
  (rdd, n) => rdd.leftOuterJoin(rdd.reduceByKey(add, n + 1), n).mapValues(([a, b = 0]) => b - a),
];

const nameOf = (error: unknown): string => (error as Error).name;

function transformed(sc: Context, random: Random, steps: number, from = pairs(sc, random)): RDD<Pair> {
  let rdd = from;
  for (let left = steps; left > 0; left--) rdd = random.pick(STEPS)(rdd, random.int(1, 4), () => pairs(sc, random));
  return rdd;
}

export const SCENES = {
  async pipeline(sc, random) {
    const rdd = transformed(sc, random, random.int(1, 4));
    return random.chance(0.8) ? sorted(rdd) : [await rdd.count(), (await rdd.take(3)).length];
  },

  /** The order is part of the answer. Records with one key may come in any, so those are told apart or left out. */
  async sort(sc, random) {
    const rdd = transformed(sc, random, random.int(0, 1));
    const [ascending, parts] = [random.chance(0.5), random.int(1, 4)];
    if (random.chance(0.5)) {
      const keys = rdd.sortByKey(ascending, parts).map(([key]) => key);
      return random.chance(0.7) ? keys.collect() : keys.take(5);
    }
    const byValue = rdd.sortBy(([key, value]) => value * 100 + key, ascending, parts);
    return random.chance(0.7) ? byValue.collect() : byValue.zipWithIndex().collect();
  },

  /** Three jobs use one map stage, two of them at once. It counts each record once. */
  async sharedStage(sc, random) {
    const seen = sc.accumulator(0);
    const sums = pairs(sc, random)
      .map((pair) => {
        seen.add(pair[1]);
        return pair;
      })
      .reduceByKey(add, random.int(1, 4));
    const both = await Promise.all([sorted(sums), sums.count()]);
    return [both, seen.value, await total(sums), seen.value];
  },

  async accumulate(sc, random) {
    const seen = sc.accumulator(0);
    const factor = sc.broadcast(random.int(2, 9));
    await pairs(sc, random).foreach(([, value]) => seen.add(value * factor.value));
    return seen.value;
  },

  /** Each job has to see `weight` as it stood when the job was submitted. */
  async loop(sc, random) {
    const points = pairs(sc, random).cache();
    let weight = 1;
    const weigh = ([key, value]: Pair): Pair => [key, value * weight];
    for (let left = random.int(2, 4); left > 0; left--) {
      const weighed = points.map(weigh);
      weight = ((await total(random.chance(0.3) ? weighed.reduceByKey(add, 2) : weighed)) % 97) + left;
    }
    points.unpersist();
    return weight;
  },

  /** The second job may fail before anything waits for it. */
  async caughtFailure(sc, random) {
    const good = total(pairs(sc, random));
    const results: unknown[] = [];
    try {
      const bad = sc
        .parallelize([0, 1, 2], 3)
        .map((n) => {
          if (n === 1) throw new RangeError("a bad record");
          return n;
        })
        .count();
      results.push(await good);
      results.push(await bad);
    } catch (error) {
      if (results.length === 0) throw error;
      results.push(nameOf(error));
    }
    return results;
  },

  /** Every task fails once, after adding to an accumulator. */
  async flakyTasks(sc, random) {
    const seen = sc.accumulator(0);
    await pairs(sc, random).foreach(([, value]) => {
      seen.add(value);
      if (sc.taskContext().attemptNumber === 0) throw new Error("a passing failure");
    });
    return seen.value;
  },

  /** The driver and every executor have to agree on values that differ each time they are made. */
  async once(sc, random) {
    const tickets = await Promise.all([sc.once("first", takeTicket), sc.once("second", async () => takeTicket())]);
    const mine = [...tickets, Math.random(), Date.now()].join();
    const theirs = await pairs(sc, random)
      .map(() => mine)
      .collect();
    return theirs.map((value) => value === mine);
  },

  async save(sc, random, folder) {
    const rdd = pairs(sc, random);
    const lines = (random.chance(0.5) ? rdd.reduceByKey(add, 3) : rdd).map(([key, value]) => `${key}=${value}`);
    await lines.saveAsTextFile(`${folder}/out`);
    return random.chance(0.3) ? (await sc.textFile(`${folder}/out`).collect()).sort() : undefined;
  },

  async wordCount(sc, random) {
    const counts = sc
      .textFile("s3://data/words", { minPartitions: random.int(1, 4) })
      .flatMap((line) => line.split(" "))
      .map((word): [string, number] => [word, 1])
      .reduceByKey(add, random.int(1, 3));
    return (await counts.collect()).map(String).sort();
  },

  /** A cancelled job shares its map stage with one that goes on. It may also finish first. */
  async cancelGroup(sc, random, folder) {
    const sums = pairs(sc, random).reduceByKey(add, random.int(1, 3));
    sc.setJobGroup(folder);
    const doomed = total(sums).catch((error: Error) => {
      if (/cancel/i.test(error.message)) return undefined;
      throw error;
    });
    doomed.catch(() => {});
    sc.setJobGroup("kept");
    const kept = total(sums);
    if (random.chance(0.7)) await pairs(sc, random).count();
    sc.cancelJobGroup(folder);
    return [await kept, ((await doomed) ?? (await kept)) === (await kept)];
  },

  async pools(sc, random) {
    const jobs = ["batch", "urgent", "unlisted"].map((pool) => {
      sc.setLocalProperty("scheduler.pool", pool);
      return total(pairs(sc, random));
    });
    return Promise.all(jobs);
  },

  async preferredHosts(sc, random) {
    const places = ["worker-0", "executor-0", "nowhere"];
    const items = Array.from({ length: random.int(1, 5) }, (_, n): [number, string[]] => [n, [random.pick(places)]]);
    return sc.makeRDD(items).collect();
  },

  /** What was built on an RDD before its lineage was cut has to work after, and so has what is built later. */
  async awaitedCheckpoint(sc, random) {
    const base = transformed(sc, random, 1);
    const before = base.map(([key, value]): Pair => [key % 3, value]).reduceByKey(add, 2);
    const count = random.chance(0.5) && (await before.count());
    await base.checkpoint();
    return [count, await sorted(random.chance(0.5) ? before : transformed(sc, random, 1, base))];
  },

  /** Other jobs run beside one that nothing waits for. */
  async checkpoint(sc, random) {
    const sums = pairs(sc, random).reduceByKey(add, 2);
    sums.checkpoint();
    return [await sums.count(), await sorted(sums.mapValues((value) => value + 1))];
  },

  /** Results too large to ride in a report. */
  async largeResult(sc, random) {
    const texts = await sc
      .parallelize([1, 2], 2)
      .map((n) => String(n).repeat(70_000))
      .collect();
    return [texts.map((text) => text.length + Number(text[0])), await total(pairs(sc, random))];
  },

  /** Enough short tasks to be queued on executors, and taken back. */
  async manyTasks(sc, random) {
    const tasks = random.int(12, 40);
    return sc.range(0, 3 * tasks, 1, tasks).fold(0, add);
  },
} satisfies Record<string, Scene>;

/** Scenes that are as large as the `size` argument says. */
const SIZED_SCENES = {
  wide: (sc, size) => sc.range(0, size, 1, size).fold(0, add),

  alike: (sc, size) => sc.range(0, size, 1, size).count(),

  slowOnce: (sc, seconds) => sc.once("slow", () => callSlowService(seconds * 1000)),

  deep(sc, size) {
    let rdd = sc.range(0, 64, 1, 8).map((n): Pair => [n, 1]);
    for (let stage = 1; stage < size; stage++) {
      rdd = rdd.map(([key, value]): Pair => [(key * 5 + 1) % 64, value]).reduceByKey(add, 8);
    }
    return total(rdd);
  },

  /** With four keys a reducer in each map, next to no block is empty. */
  allToAll: (sc, size) =>
    total(
      sc
        .range(0, 4 * size * size, 1, size)
        .map((n): Pair => [n % (4 * size), 1])
        .reduceByKey(add, size),
    ),

  sparse: (sc, size) =>
    sorted(
      sc
        .range(0, 3 * size, 1, size)
        .map((n): Pair => [(n * n) % 997, n])
        .reduceByKey(add, size),
    ),
} satisfies Record<string, (sc: Context, size: number) => Promise<unknown>>;

export type SceneName = keyof typeof SCENES;
export type SizedSceneName = keyof typeof SIZED_SCENES;

export async function playScenes(sc: Context, args: Record<string, string>): Promise<unknown[]> {
  if (args.size) return [await SIZED_SCENES[args.scenes as SizedSceneName](sc, Number(args.size))];
  const random = new Random(Number(args.seed));
  const plays = (String(args.scenes).split(",") as SceneName[]).map((name, index) => {
    const own = random.fork();
    return () => SCENES[name](sc, own, `s3://data/${sc.runId}/${index}`);
  });
  if (args.together) return Promise.all(plays.map((play) => play()));
  const results: unknown[] = [];
  for (const play of plays) results.push(await play());
  return results;
}
