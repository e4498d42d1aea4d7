import { defineProgram } from "flintwork";

export default defineProgram(async (sc, { input = "words.txt" }) => {
  const counts = await sc
    .textFile(input)
    .flatMap((line) => line.split(" "))
    .map((word) => [word, 1])
    .reduceByKey((a, b) => a + b)
    .takeOrdered(2, (a, b) => b[1] - a[1]);
  // @ts-expect-error A count is a number, which types that had decayed to `any` would not know.
  counts[0]?.[1].length;
  return counts;
});
