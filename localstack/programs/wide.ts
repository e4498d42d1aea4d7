import { randomBytes } from "node:crypto";
import { defineProgram } from "flintwork";

/** Makes results, reports and notices too large for a table item, and a file that is uploaded in parts. */
export default defineProgram(async (sc, { output = "" }) => {
  const noise = (bytes: number): string => randomBytes(bytes).toString("base64");
  const large = await sc
    .range(0, 4, 1, 4)
    .map(() => noise(300_000))
    .collect();
  const many = await sc
    .range(0, 200, 1, 200)
    .map(() => noise(9000))
    .collect();
  const lines = sc.range(0, 100, 1, 1).map(() => noise(90_000));
  await lines.saveAsTextFile(output);
  return [...large, ...many].join("");
});
