import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

export default defineProgram(async (sc, { format, input, query, output }) => {
  const db = sqlContext(sc);
  const t = format === "csv" ? db.csv(`${input}`) : db.json(`${input}`);
  if (!output) return (await db.query(`${query}`, { tables: { t } }).collect()).map(Object.values);
  return (await t.saveAsParquet(`${output}`, { partitionBy: "day" })).rows;
});
