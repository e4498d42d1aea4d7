import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

export default defineProgram(async (sc, { inbox = "", table = "" }) => {
  const db = sqlContext(sc);
  const orders = db.iceberg(table, { partitionBy: "day(placed)" });
  await orders.append(db.csv(inbox, { bookmark: "orders" }));
  const bad = await db.sql`from ${orders} where total < 0`.count();
  if (bad > 0) throw new Error(`${bad} negative totals`);
});
