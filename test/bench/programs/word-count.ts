import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  const counts = sc
    .textFile(`${args.input}/text`, { minPartitions: 8 })
    .flatMap((line) => line.split(" "))
    .map((word) => [word, 1])
    .reduceByKey((a, b) => a + b, 8);
  const commonest = await counts.takeOrdered(100, (a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));
  return [await counts.count(), commonest];
});
