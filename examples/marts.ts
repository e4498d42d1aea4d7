// Loads new sales into a raw table and a clean one, and rebuilds three marts. If a check fails, none of the five changes.
//   flintwork run examples/marts.ts --arg input=sales --arg lake=lake
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { z } from "zod";

const args = z.object({ input: z.string(), lake: z.string() });

export default defineProgram({ args }, async (sc, { input, lake }) => {
  const db = sqlContext(sc);
  const table = (name: string) => db.iceberg(`${lake}/${name}`);
  const schema = { id: "bigint", day: "date", shop: "varchar", product: "varchar", total: "decimal(12, 2)" };
  const sales = db.csv(input, { schema, bookmark: "sales" });
  const clean = table("clean");
  await table("raw").append(sales);
  await clean.merge(db.sql`select * replace (lower(trim(shop)) as shop) from ${sales}`, { key: "id" });

  const bad = await db.sql`from ${clean} where total < 0 or shop is null`.count();
  if (bad > 0) throw new Error(`${bad} sales have a negative total or no shop`);

  await Promise.all([
    table("by_day").overwrite(db.sql`select day, sum(total) as total from ${clean} group by all`),
    table("by_shop").overwrite(db.sql`select shop, sum(total) as total from ${clean} group by all`),
    table("by_product").overwrite(db.sql`select product, sum(total) as total from ${clean} group by all`),
  ]);
  return clean.count();
});
