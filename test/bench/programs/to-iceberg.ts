import { readdirSync } from "node:fs";
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

/** Copies each folder of Parquet files in `input` to an Iceberg table in `output`. */
export default defineProgram(async (sc, { input = "", output = "" }) => {
  const db = sqlContext(sc);
  for (const name of await sc.once("list tables", () => readdirSync(input)))
    await db.iceberg(`${output}/${name}`).overwrite(db.parquet(`${input}/${name}`));
});
