// Keeps a table of orders current from the change files of AWS DMS or Debezium. Changes may come late, twice or out of order.
//   flintwork run examples/apply-changes.ts --arg format=debezium --arg input=changes --arg table=orders
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

const args = z.object({ format: z.enum(["dms", "debezium"]), input: z.string(), table: z.string() });

const ORDER = "struct(id bigint, status varchar, total decimal(12, 2))";

export default defineProgram({ args }, (sc, { format, input, table }) => {
  const db = sqlContext(sc);
  const orders = db.iceberg(table);
  if (format === "dms") {
    // The task adds the column change_seq from its header AR_H_CHANGE_SEQ, and the endpoint sets AddColumnName.
    const schema = {
      Op: "varchar",
      change_seq: "decimal(38, 0)",
      id: "bigint",
      status: "varchar",
      total: "decimal(12, 2)",
    };
    const changes = db.csv(input, { schema, bookmark: "orders" });
    return orders.merge(changes, {
      key: "id",
      sequenceBy: "change_seq",
      deleteWhen: db.expr`op = 'D'`,
      except: ["op"],
    });
  }
  // The connector has decimal.handling.mode=string. A delete has only the row as it was before, and the null after it nothing.
  const schema = { op: "varchar", before: ORDER, after: ORDER, source: "struct(lsn bigint)" };
  const events = db.json(input, { schema, bookmark: "orders" });
  const changes = db.sql`select op, source.lsn, unnest(coalesce(after, before)) from ${events} where op is not null`;
  return orders.merge(changes, { key: "id", sequenceBy: "lsn", deleteWhen: db.expr`op = 'd'`, except: ["op"] });
});
