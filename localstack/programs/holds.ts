import { setTimeout as sleep } from "node:timers/promises";
import { defineProgram } from "flintwork";

/** Appends what is new in a folder. With `hold`, it then keeps its batch until it is cancelled. */
export default defineProgram(async (sc, { folder = "", hold }) => {
  const lines = sc.textFile(`${folder}/in`, { bookmark: "inbox" });
  const { rows } = await lines.saveAsTextFile(`${folder}/out`, { append: true });
  if (hold) await sc.parallelize([0], 1).foreach(() => sleep(600_000, undefined, { signal: sc.taskContext().signal }));
  return rows;
});
