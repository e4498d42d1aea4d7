// Copies what is new in a table to another, beside it. To start it whenever the table's loader has committed:
//   flintwork.addProgram("follow", { entry: "examples/follow-table.ts" }).onRunEnded(loader);
//   flintwork run examples/follow-table.ts --arg table=orders
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

export default defineProgram({ args: z.object({ table: z.string() }) }, (sc, { table }) => {
  const db = sqlContext(sc);
  return db.iceberg(`${table}_copy`).append(db.iceberg(table, { bookmark: "follow" }));
});
