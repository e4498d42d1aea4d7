import { expect, test } from "vitest";
import { mistakesOf } from "./rehearse.ts";

const TOTALS = "const totals = rdd.filter((x) => x > n).map((x) => [1, x]).reduceByKey((a, b) => a + b).values();";

test.each([
  [
    "while (n < 2) { list.push(rdd.filter((x) => x === n).count());\nn++; }",
    "main.ts:4: This changes n after the count at main.ts:3 has begun",
  ],
  ["for (var i = 0; i < 2; i++) list.push(rdd.filter((x) => x === i).count());", "changes i after"],
  ["for (var day of args.days) list.push(rdd.filter((x) => x === day).count());", "changes day after"],
  ["args.days.forEach((day) => { n = day; list.push(rdd.map(() => n).saveAsJsonl(day)); });", "changes n after"],
  [
    "const count = async () => await rdd.filter((x) => x > n).count(); const a = count(); n = 5; return [await a, await count()];",
    "changes n after",
  ],
  ["await Promise.all(args.days.map(async (day) => { n = day; await rdd.map(() => n).count(); }));", "changes n after"],
  [
    "const o = { day: 1 }; const a = rdd.filter((x) => x === o.day).count(); o.day = 2; return a;",
    "changes o.day after",
  ],
  ["const s = new Set(); const a = rdd.filter((x) => s.has(x)).count(); s.add(1); return a;", "changes s after"],
  [
    "for (const d = new Date(0); d < args.end; d.setDate(d.getDate() + 1)) list.push(rdd.filter((x) => x > d).count());",
    "changes d after",
  ],
  ["for (n = 0; n < 2; n++) list.push(sc.once('page', () => get(n)));", "after the sc.once"],
  [
    "for (n = 0; n < 2; n++) list.push(rdd.filter((x) => x === n)); return sc.union(list).count();",
    "both would use the last value",
  ],
  ["let r = rdd; while (n < 3) { r = r.map((x) => x + n); await r.count(); n++; }", "both would use the last value"],
  [`${TOTALS} await totals.first(); n = 2; return totals.first();`, "would reuse what reduceByKey computed"],
  [`${TOTALS} for (n of [0, 2]) list.push(await totals.first());`, "would reuse what"],
  ["const r = rdd.broadcastJoin(rdd.filter((x) => x > n)); await r.count(); n = 1; return r.count();", "would reuse"],
  ["const r = rdd.filter((x) => x > n).zipWithIndex(); await r.count(); n = 1; return r.collect();", "would reuse"],
  ["for (const zone of args.zones) { process.env.TZ = zone; await rdd.count(); }", "sets the time zone for some"],
  [
    "const c = sc.lazy(() => connect(n)); for (n of args.shards) await rdd.foreach((x) => c().put(x));",
    "would reuse what sc.lazy made",
  ],
])("%s is refused", (body, words) => {
  expect(mistakesOf(body)).toEqual([expect.stringContaining(words)]);
});

test.each([
  "for (let i = 0; i < 2; i++) list.push(rdd.filter((x) => x === i).count());",
  "while (n < 2) { const day = n; list.push(rdd.filter((x) => x === day).count()); n++; }",
  "while (n < 2) { list.push(await rdd.filter((x) => x === n).count()); n++; }",
  "const upTo = (max) => rdd.filter((x) => x < max).count(); while (n < 2) list.push(upTo(n++));",
  "const big = rdd.filter((x) => x > n); await big.count(); n = 2; return big.count();",
  "const big = rdd.filter((x) => x > n).sortBy((x) => x); n = await rdd.mean(); return [await big.count(), await big.first()];",
  "n += await rdd.filter((x) => x > n).count();",
  "[n] = await Promise.all([rdd.map(() => n).sum()]);",
  "const a = rdd.map(() => n).sum(); await sc.once('w', () => 1); n = 2; return a;",
  "const a = rdd.map(() => n).sum().then((sum) => { n = sum; }); return a;",
  "const step = async () => { n = await rdd.map(() => n).sum(); }; await step(); await step();",
  "for (;;) { if (n > 2) { list.push(rdd.map(() => n).sum()); break; } n++; }",
  "const a = args.x ? rdd.map(() => n).sum() : n++;",
  "const o = { day: 1, jobs: 0 }; const a = rdd.filter((x) => x === o.day).count(); o.jobs++; return a;",
  "const by = new Map(); for (const d of args.days) { by.set(d, f(d)); list.push(rdd.map(() => by.get(d)).count()); }",
  "const by = {}; for (let i = 0; i < 3; i++) { by[i] = f(i); list.push(rdd.map(() => by[i]).count()); }",
  "const a = rdd.map((x) => { console.log(n); return x; }).count(); n++; return a;",
  `${TOTALS} totals.cache(); await totals.first(); n = 2; return totals.first();`,
  `${TOTALS} await totals.checkpoint(); n = 2; return totals.first();`,
  "const big = rdd.groupByKey().filter((x) => x > n); await big.count(); n = 2; return big.count();",
  "let r = rdd; while (n < 3) { r = r.map((x) => x + n).cache(); await r.count(); n++; } return r.collect();",
  "let r = rdd; while (n < 3) { r = r.mapValues((x) => x + n).reduceByKey(add); n = await r.count(); } return r.collect();",
  "process.env.TZ = args.zone; await rdd.count();",
  "while (n < 3) { list.push(sc.parallelize([n]).count()); n++; }",
])("%s is not", (body) => {
  expect(mistakesOf(body)).toEqual([]);
});
