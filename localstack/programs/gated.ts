import { setTimeout as sleep } from "node:timers/promises";
import { defineProgram } from "flintwork";

/** Keeps running jobs until the file `gate` exists. */
export default defineProgram(async (sc, { gate = "" }) => {
  while ((await sc.textFile(gate, { allowEmpty: true }).count()) === 0) {
    await sc.parallelize([0], 1).foreach(() => sleep(2000));
  }
  return "the first version";
});
