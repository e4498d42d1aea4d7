import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

const args = z.object({ inbox: z.string(), table: z.string() });

export default defineProgram({ args }, (sc, { inbox, table }) => {
  const db = sqlContext(sc);
  return db.iceberg(table).append(db.json(inbox, { schema: { id: "int", day: "varchar" }, bookmark: "orders" }));
});
