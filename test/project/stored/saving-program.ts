// What the runs that were stopped between saves ran. Each keeps its own bundle, so only add to this.
import { defineProgram } from "flintwork";

export default defineProgram(async (sc, { scene }) => {
  const ticket = await sc.once("ticket", () => process.env.STORED_RUN_TICKET ?? "drawn again");
  const seen = sc.accumulator(0);
  const read = (path: string, options = {}) =>
    sc.textFile(`s3://data/${path}`, options).map((line) => {
      seen.add(1);
      return Number(line);
    });

  if (scene === "create") await read("text").saveAsTextFile("s3://data/made");
  if (scene === "append") {
    await read("text").saveAsTextFile("s3://data/log", { append: true });
    await sc.parallelize([100, 101], 2).saveAsTextFile("s3://data/log", { append: true });
  }
  if (scene === "twins") {
    await Promise.all([1, 2].map((n) => sc.parallelize([n], 1).saveAsTextFile("s3://data/log", { append: true })));
  }
  if (scene === "bookmark") await read("text", { bookmark: "text" }).saveAsTextFile("s3://data/log", { append: true });
  if (scene === "in-place") {
    await read("table")
      .map((n) => n + 1)
      .saveAsTextFile("s3://data/table", { overwrite: true });
  }
  await sc.once("last", () => {
    if (process.env.STORED_RUN_FAILS) throw new Error("The service is down");
  });
  return { ticket, seen: seen.value };
});
