// Prices one month of a table anew. It may run beside an ingest: if that adds rows to the month meanwhile, this runs again.
//   flintwork run examples/rebuild-month.ts --arg table=orders --arg month=2026-01 --arg prices=prices.csv
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

const args = z.object({ table: z.string(), month: z.string().regex(/^\d{4}-\d\d$/), prices: z.string() });

export default defineProgram({ args }, (sc, { table, month, prices }) => {
  const db = sqlContext(sc);
  const [orders, first] = [db.iceberg(table), `${month}-01`];
  const list = db.csv(prices, { schema: { product: "varchar", price: "decimal(12, 2)" } });
  const rebuilt = db.sql`
    select o.* replace (coalesce(p.price, o.price) as price) from ${orders} o left join ${list} p using (product)
    where day >= ${first}::date and day < ${first}::date + interval 1 month`;
  return orders.overwrite(rebuilt, {
    where: db.expr`day >= ${first}::date and day < ${first}::date + interval 1 month`,
  });
});
