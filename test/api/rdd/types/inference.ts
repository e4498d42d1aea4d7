import { type Checked, type Context, defineProgram, type Program, type RDD, type Stats } from "flintwork";
import { runProgram } from "flintwork/testing";
import { z } from "zod";

type Same<A, B> = (<X>() => X extends A ? 1 : 2) extends <X>() => X extends B ? 1 : 2 ? true : false;

/** `is<T>()(value)` compiles only if the value has exactly that type. */
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: Same<Actual, Expected> extends true ? [] : [never]
) => void;
declare const sc: Context;

// @ts-expect-error the check itself can fail
is<RDD<string>>()(sc.range(0, 1));

const words = sc.textFile("a").flatMap((line) => line.split(" "));
const pairs = words.map((word) => [word, 1]);
const flags = sc.parallelize([["a", true]]);
is<RDD<[string, number]>>()(pairs);
is<RDD<[string, boolean]>>()(flags);
const digits = sc.parallelize([1, 2]);
is<RDD<number>>()(digits);
is<RDD<number>>()(words.map(() => 1));
is<RDD<[string, number]>>()(pairs.mapValues(() => 1));
is<Promise<number[]>>()(
  digits.aggregate(
    [] as number[],
    (all, x) => [...all, x],
    (a, b) => [...a, ...b],
  ),
);
is<RDD<[string, number]>>()(pairs.reduceByKey((a, b) => a + b));
is<RDD<[string, number]>>()(pairs.foldByKey(0, (a, b) => a + b));
is<RDD<[[string, number], { n: number }]>>()(words.map((word) => [[word, 1], { n: 1 }]));
is<RDD<[string, number]>>()(words.flatMap((word) => [[word, 1]]));
is<RDD<[string, number]>>()(words.flatMap((line) => line.split(" ").map((word) => [word, 1])));
is<RDD<[string, number]>>()(words.mapAsync(async (word) => [word, 1]));
is<RDD<[string, number[]]>>()(pairs.groupByKey());
is<RDD<[number, string[]]>>()(words.groupBy((word) => word.length));
is<RDD<[string, [number, boolean]]>>()(pairs.join(flags));
is<RDD<[string, [number, boolean | undefined]]>>()(pairs.leftOuterJoin(flags));
is<RDD<[string, [number, boolean | undefined]]>>()(pairs.broadcastJoin(flags, "left"));
is<RDD<[string, [number | undefined, boolean]]>>()(pairs.rightOuterJoin(flags));
is<RDD<[string, [number[], boolean[]]]>>()(pairs.cogroup(flags));
is<RDD<[string, [number[], boolean[], number[]]]>>()(pairs.cogroup(flags, pairs));
is<RDD<[string, number]>>()(pairs.sortByKey().cache());
is<RDD<string | number>>()(words.union(pairs.values()));
is<RDD<string>>()(sc.parallelize(["a", null]).filter((word) => word !== null));
is<RDD<number>>()(words.mapPartitions(async (all) => [[...all].length]));
is<RDD<number>>()(
  words.mapPartitions(async function* (all) {
    for (const word of all) yield word.length;
  }),
);
is<RDD<[string, [number, number]]>>()(
  pairs.aggregateByKey(
    [0, 0],
    ([sum, count], value) => [sum + value, count + 1],
    (a, b) => [a[0] + b[0], a[1] + b[1]],
  ),
);
is<Promise<number>>()(
  words.aggregate(
    0,
    (sum, word) => sum + word.length,
    (a, b) => a + b,
  ),
);
is<RDD<string>>()(words.randomSplit([0.8, 0.2])[1]);
is<Promise<Map<string, number>>>()(pairs.collectAsMap());
is<Promise<number[]>>()(pairs.lookup("a"));
is<Promise<Stats>>()(pairs.values().stats());

const schema = z.object({ id: z.coerce.number() });
is<RDD<{ id: number }>>()(sc.csv("a", { schema }));
is<RDD<Checked<{ id: number }>>>()(sc.jsonl("a", { schema, onInvalid: "keep" }));
is<RDD<Record<"a" | "b", string>>>()(sc.csv("a", { columns: ["a", "b"] }));
is<RDD<unknown>>()(sc.jsonl("a").map((value) => value));

const program = defineProgram({ args: schema }, async (_, { id }) => id);
is<Program<number>>()(program);
is<Promise<number>>()(runProgram(program));

export function generic<T, K>(rdd: RDD<T>, key: (record: T) => K): RDD<[K, T[]]> {
  return rdd.map((record): [K, T] => [key(record), record]).groupByKey();
}

// @ts-expect-error words are not pairs
words.reduceByKey((a) => a);
// @ts-expect-error triples are not pairs
words.map((word) => [word, 1, 2]).groupByKey();
// @ts-expect-error words are not numbers
words.sum();
// @ts-expect-error the keys are of different types
pairs.join(sc.parallelize([[1, 1]]));
// @ts-expect-error the keys are strings
pairs.lookup(1);
// @ts-expect-error a reducer keeps the type
pairs.reduceByKey((a, b) => `${a}${b}`);

declare const db: import("flintwork/sql").SqlContext;
const PAIR = "struct(Id bigint, price decimal(9, 2), tags map(varchar, date[]))";
db.function("f", { args: ["VARCHAR", "int[]", PAIR], returns: "bigint" }, (text, list, { Id, price, tags }) => {
  is<string>()(text);
  is<(number | null)[]>()(list);
  is<bigint | null>()(Id);
  is<number | null>()(price);
  is<Record<string, (Date | null)[] | null> | null>()(tags);
  return text.length;
});
db.function("f", { args: ["timestamp"], returns: "struct(host text, port text)", passNulls: true }, (at) => {
  is<Date | null>()(at);
  return new URL("http://127.0.0.1");
});
// @ts-expect-error a number is no text
db.function("f", { args: ["varchar"], returns: "varchar" }, (text) => text.length);
// @ts-expect-error nor is a promise
db.function("f", { args: ["varchar"], returns: "varchar" }, async (text) => text);
// @ts-expect-error it has one argument
db.function("f", { args: ["varchar"], returns: "varchar" }, (one: string, two: string) => one + two);
