import { randomBytes } from "node:crypto";
import { defineProgram } from "flintwork";

/** Makes every kind of record too large for a table item, and enough jobs for the journals to take snapshots. */
export default defineProgram(async (sc, { output = "" }) => {
  const noise = (bytes: number): string => randomBytes(bytes).toString("base64");
  const large = await sc
    .range(0, 4, 1, 4)
    .map(() => noise(300_000))
    .collect();
  const lines = sc.range(0, 100, 1, 1).map(() => noise(90_000));
  await lines.saveAsTextFile(output);

  let sum = 0;
  for (let job = 0; job < 12; job++) {
    sum += await sc
      .range(0, 100, 1, 4)
      .map((number) => [number % 7, number])
      .reduceByKey((a, b) => a + b, 2)
      .values()
      .sum();
  }
  return { sum, large: large.join("") };
});
