import { defineProgram } from "flintwork";

export default defineProgram(async (sc, { input = "", output = "" }) => {
  await sc
    .csv(input)
    .map(({ city, amount }) => [String(city), Number(amount)])
    .reduceByKey((a, b) => a + b, 2)
    .map(([city, total]) => ({ city, total }))
    .saveAsCsv(`${output}/${sc.runId}`);
});
