import { readdirSync, readFileSync } from "node:fs";
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

/** Runs each query in the folder `queries` over the tables in the folder `input`, one after another. */
export default defineProgram(async (sc, { input = "", queries = "", format }) => {
  const { names, texts } = await sc.once("read queries", () => ({
    names: readdirSync(input),
    texts: readdirSync(queries)
      .sort()
      .map((name) => readFileSync(`${queries}/${name}`, "utf8")),
  }));
  const db = sqlContext(sc);
  const tables = Object.fromEntries(
    names.map((name) => [name, format === "iceberg" ? db.iceberg(`${input}/${name}`) : db.parquet(`${input}/${name}`)]),
  );
  const answers: unknown[][][] = [];
  for (const text of texts) answers.push((await db.query(text, { tables }).collect()).map(Object.values));
  return answers;
});
