import { expect, test } from "vitest";
import { mistakesOf } from "./rehearse.ts";

const IDS = "const r = rdd.map((x) => ({ ...x, id: randomUUID() }));";

test.each([
  `${IDS} await r.map(({ id }) => ({ id })).saveAsJsonl("a"); await r.map((x) => ({ of: x.id })).saveAsJsonl("b");`,
  `${IDS} r.cache(); await r.saveAsJsonl("a"); await r.saveAsCsv("b");`,
  `${IDS} await r.saveAsJsonl("a"); await r.flatMap((x) => x.lines.map((line) => [x.id, line])).saveAsJsonl("b");`,
  `${IDS} await r.saveAsJsonl("a"); return r.collect();`,
  `${IDS} await sqlContext(sc).table(r).saveAsParquet("a"); await r.saveAsJsonl("b");`,
  `${IDS} return r.keyBy((x) => x.id).join(r.map((x) => [x.id, 1])).count();`,
  `${IDS} await r.saveAsJsonl("a"); await r.foreach((x) => post(x.id));`,
  `${IDS} await r.keyBy((x) => x.k).join(rdd).saveAsJsonl("a"); await r.saveAsCsv("b");`,
  `const r = rdd.map((x) => { x.id = v4(); return x; }); await Promise.all([r.saveAsJsonl("a"), r.saveAsCsv("b")]);`,
  `const r = rdd.map((x) => [Math.random(), x]); await r.filter(([p]) => p < 0.8).values().saveAsJsonl("a"); await r.filter(([p]) => p >= 0.8).values().saveAsJsonl("b");`,
])("%s is refused", (body) => {
  expect(mistakesOf(body)).toEqual([expect.stringContaining("main.ts:3: This random value is drawn once for")]);
});

test.each([
  `${IDS} await r.count(); console.log(await r.take(3)); await r.saveAsJsonl("a");`,
  `${IDS} const s = r.keyBy((x) => x.id).partitionBy(2); return s.join(s.mapValues(f)).count();`,
  `${IDS} return r.keyBy((x) => x.k).join(r.map((x) => [x.k, 1])).count();`,
  "const salted = rdd.map((x) => [[x.k, Math.random()], x]); await salted.join(rdd).count(); await salted.join(rdd).count();",
  `${IDS} await r.checkpoint(); await r.saveAsJsonl("a"); await r.saveAsCsv("b");`,
  `${IDS} for (const day of args.days) await r.filter((x) => x.day === day).saveAsJsonl(day);`,
  `${IDS} const s = r.repartition(2).map((x) => x).cache(); await s.saveAsJsonl("a"); await s.saveAsCsv("b");`,
  `${IDS} const s = r.repartition(2); await s.saveAsJsonl("a"); await s.saveAsCsv("b");`,
  `${IDS} await r.saveAsJsonl("a"); await r.map((x) => x.name).saveAsTextFile("b");`,
  `${IDS} await r.saveAsJsonl("a"); await r.map(({ id, ...rest }) => rest).saveAsCsv("b");`,
  `${IDS} if (args.csv) await r.saveAsCsv("a"); else await r.saveAsJsonl("a");`,
  `${IDS} try { await r.saveAsCsv("a"); } catch { await r.saveAsCsv("b"); }`,
  `${IDS} for (;;) try { return await r.saveAsCsv("a"); } catch {}`,
  `const tag = (x) => ({ ...x, id: randomUUID() }); await rdd.map(tag).saveAsJsonl("a"); await sc.csv("c").map(tag).saveAsJsonl("b");`,
  `const id = randomUUID(); const r = rdd.map((x) => [id, x]); await r.saveAsJsonl("a"); await r.saveAsCsv("b");`,
  `const r = rdd.map((x) => { const iv = randomBytes(12); return [iv, createCipheriv("c", key, iv).update(x)]; }); await r.saveAsJsonl("a"); await r.saveAsCsv("b");`,
  `const r = rdd.mapAsync(async (x) => { await sleep(Math.random()); return get(x, { trace: randomUUID() }); }); await r.saveAsJsonl("a"); await r.saveAsCsv("b");`,
  "const r = rdd.map(() => Math.random()); return [await r.mean(), await r.stdev()];",
])("%s is not", (body) => {
  expect(mistakesOf(body)).toEqual([]);
});
