import { type Context, defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { MART, type Plan, SHOPS, TABLE } from "./model.ts";

/** The simulator's stand-in for a service that is down until a run is retried. */
declare const notify: () => void;

export default defineProgram(async (sc, args) => {
  const plan: Plan = JSON.parse(String(args.plan));
  if (plan.fails === "before") await sc.once("notify", () => notify());
  const result = await play(sc, plan);
  if (plan.fails === "after") await sc.once("notify", () => notify());
  return result;
});

async function play(sc: Context, plan: Plan): Promise<unknown> {
  const db = sqlContext(sc);
  const { partitionBy } = plan;
  const orders = db.parquet(TABLE);
  switch (plan.type) {
    case "load": {
      const file = plan.file.endsWith(".csv") ? db.csv(plan.file) : db.json(plan.file);
      const typed = db.sql`select id::int as id, day, shop::int as shop, amount::int as amount from ${file}`;
      return (await typed.saveAsParquet(TABLE, { append: true, partitionBy })).rows;
    }
    case "raise": {
      const raised = db.sql`select id, day, shop, (amount + ${plan.by})::int as amount from ${orders}`;
      return (await raised.saveAsParquet(TABLE, { overwrite: true, partitionBy })).rows;
    }
    case "summarise": {
      const totals = db.sql`
        select region, count(*)::int as orders, sum(amount)::int as amount
        from ${orders} join ${db.csv(SHOPS)} using (shop) where amount >= ${plan.atLeast} group by region`;
      return (await totals.saveAsJsonl(MART, { overwrite: true })).rows;
    }
    case "read":
      return db.sql`select id, day, shop, amount from ${orders} order by id`.collect();
  }
}
