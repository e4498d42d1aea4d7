import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

export default defineProgram(async (sc, { inbox = "", database = "" }) => {
  const db = sqlContext(sc);
  const orders = db.iceberg(`glue://${database}/orders`, { partitionBy: "day(placed)" });
  await orders.append(db.csv(inbox, { bookmark: "orders" }));
  const bad = await db.sql`from ${orders} where total < 0`.count();
  if (bad > 0) throw new Error(`${bad} negative totals`);
});
