import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  const links = sc
    .textFile(`${args.input}/edges`, { minPartitions: 8 })
    .map((line) => {
      const [from, to] = line.split(" ");
      return [Number(from), Number(to)];
    })
    .groupByKey(8)
    .cache();
  let ranks = links.mapValues(() => 1);
  for (let iteration = 0; iteration < 10; iteration++) {
    ranks = links
      .join(ranks, 8)
      .flatMap(([, [targets, rank]]) => targets.map((to): [number, number] => [to, rank / targets.length]))
      .reduceByKey((a, b) => a + b, 8)
      .mapValues((sum) => 0.15 + 0.85 * sum);
  }
  return ranks.takeOrdered(10, (a, b) => b[1] - a[1]);
});
