import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  let total = 0;
  for (let job = 0; job < Number(args.size); job++) {
    total += await sc.parallelize([job, 1], 2).reduce((a, b) => a + b);
  }
  return total;
});
