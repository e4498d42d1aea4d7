import { defineProgram } from "flintwork";

export default defineProgram(async (sc) => sc.parallelize([1, 2, 3], 1).count());
