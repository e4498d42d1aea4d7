// Keeps every address that a customer has had, with the period of each (a type 2 dimension). The current one has no end.
//   flintwork run examples/address-history.ts --arg input=moves --arg table=addresses
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

const args = z.object({ input: z.string(), table: z.string() });

export default defineProgram({ args }, async (sc, { input, table }) => {
  const db = sqlContext(sc);
  const addresses = db.iceberg(table);
  const schema = { customer: "bigint", address: "varchar", valid_from: "timestamp" };
  const moves = db.csv(input, { schema, bookmark: "addresses" });
  const key = ["customer", "valid_from"];
  await addresses.merge(db.sql`select customer, address, valid_from from ${moves}`, { key });

  // A move that came late may split an old period, so each of these customers' periods is ended anew.
  const periods = db.sql`
    select customer, valid_from, lead(valid_from) over (partition by customer order by valid_from) as valid_to
    from ${addresses} where customer in (select customer from ${moves})`;
  return addresses.merge(periods, { key });
});
