// Erases a customer from a table: from its rows, its history and its files.
//   flintwork run examples/erase-customer.ts --arg table=orders --arg customer=ann@example.com
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

const args = z.object({ table: z.string(), customer: z.string() });

export default defineProgram({ args }, async (sc, { table, customer }) => {
  const db = sqlContext(sc);
  const orders = db.iceberg(table);
  const { deleted } = await orders.delete(db.expr`customer = ${customer}`);
  await orders.compact();
  await orders.expireSnapshots({ keepLast: 1 });
  return { deleted };
});
