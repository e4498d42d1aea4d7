// flintwork run examples/word-count.ts --arg input=LICENSE
import { defineProgram } from "flintwork";

export default defineProgram(async (sc, { input = "LICENSE" }) => {
  const skip = new Set(["the", "of"]);
  const counts = sc
    .textFile(input)
    .flatMap((line) => line.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [])
    .filter((word) => !skip.has(word))
    .map((word) => [word, 1])
    .reduceByKey((a, b) => a + b);
  return counts.takeOrdered(10, (a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
});
