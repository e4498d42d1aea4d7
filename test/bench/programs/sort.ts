import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  await sc
    .textFile(`${args.input}/lines`, { minPartitions: 8 })
    .sortBy((line) => line.slice(0, 10), true, Number(args.reducers ?? 8))
    .saveAsTextFile(`${args.output}`);
});
