// Ranks the pages of a graph, iterating until the ranks stop moving. Each line of the input is a link: "from to".
//   flintwork run examples/page-rank.ts --arg input=links.txt
import { defineProgram } from "flintwork";
import { z } from "zod";

const DAMPING = 0.85;

const args = z.object({
  input: z.string(),
  tolerance: z.coerce.number().positive().default(0.001),
  maxIterations: z.coerce.number().int().positive().default(50),
  top: z.coerce.number().int().positive().default(10),
});

export default defineProgram({ args }, async (sc, { input, tolerance, maxIterations, top }) => {
  const links = sc
    .textFile(input)
    .filter((line) => line.trim() !== "" && !line.startsWith("#"))
    .flatMap((line): [string, string[]][] => {
      const [from, to, ...more] = line.trim().split(/\s+/);
      if (!from || !to || more.length > 0) throw new Error(`"${line}" is not a link between two pages`);
      // A page that links nowhere still has a rank.
      return [
        [from, [to]],
        [to, []],
      ];
    })
    .groupByKey()
    .mapValues((targets) => [...new Set(targets.flat())])
    .cache();

  const pages = await links.count();
  let ranks = links.mapValues(() => 1 / pages);
  let change = Infinity;
  let iterations = 0;
  while (change > tolerance && iterations < maxIterations) {
    const received = links
      .join(ranks)
      .flatMap(([page, [targets, rank]]): [string, number][] => [
        [page, 0],
        ...targets.map((target): [string, number] => [target, rank / targets.length]),
      ])
      .reduceByKey((a, b) => a + b);
    // Whatever rank does not follow a link is shared out evenly.
    const share = (1 - DAMPING * (await received.values().sum())) / pages;
    const next = received.mapValues((rank) => share + DAMPING * rank);
    change = await next
      .join(ranks)
      .map(([, [after, before]]) => Math.abs(after - before))
      .sum();
    ranks = next;
    iterations++;
  }

  return { iterations, converged: change <= tolerance, ranks: await ranks.takeOrdered(top, (a, b) => b[1] - a[1]) };
});
