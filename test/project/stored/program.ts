// What the runs beside this file ran. For a new format, run it from a copy in a temporary folder with `--id finished`,
// and with `--id interrupted` and STORED_RUN_HALT=1, which kills it in its last stage. Keep `.flintwork/runs`.
import { defineProgram } from "flintwork";

export default defineProgram(async (sc) => {
  const step = await sc.once("step", () => ({ big: 2n ** 70n, when: new Date(0), bytes: Uint8Array.of(1, 2) }));
  const seen = sc.accumulator(0);
  const numbers = sc.range(0, 60, 1, 3).cache();
  console.log("counted", await numbers.count());
  const groups = await numbers
    .map((n) => {
      seen.add(1);
      return [
        { rest: n % 2, name: `é${n % 2}` },
        { sum: n / 2, tags: new Set([n % 3]), none: null },
      ];
    })
    .reduceByKey((a, b) => ({ sum: a.sum + b.sum, tags: new Set([...a.tags, ...b.tags]), none: null }), 2)
    .map(([{ name }, { sum, tags }]) => {
      if (process.env.STORED_RUN_HALT) process.kill(process.pid, "SIGKILL");
      return [name, [sum, tags.size]];
    })
    .collectAsMap();
  return { step, groups, seen: seen.value };
});
