import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  const tasks = Number(args.size);
  return sc.parallelize([...Array(tasks).keys()], tasks).count();
});
