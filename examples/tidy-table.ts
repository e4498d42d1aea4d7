// Joins a table's small files, and drops its snapshots of over five days ago. Run it on a schedule, beside any other work.
//   flintwork run examples/tidy-table.ts --arg table=orders
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

export default defineProgram({ args: z.object({ table: z.string() }) }, async (sc, args) => {
  const table = sqlContext(sc).iceberg(args.table);
  const { files } = await table.compact();
  await table.expireSnapshots();
  return { files };
});
