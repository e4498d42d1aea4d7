import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { INBOX, NUMBERS, ORDERS, type Plan, SECOND } from "./plan.ts";

export default defineProgram(async (sc, args) => {
  const plan: Plan = JSON.parse(String(args.plan));
  const db = sqlContext(sc);
  const orders = db.iceberg(ORDERS);
  // Every row says whether its run was doomed.
  const marked = (ids: unknown) => db.sql`select id::int as id, ${Boolean(plan.fails)} as doomed from ${ids}`;
  if (plan.type === "append") await orders.append(marked(db.sql`select ${plan.id} as id`));
  if (plan.type === "count") {
    const numbers = db.iceberg(NUMBERS);
    const exists = await numbers
      .schema()
      .catch((error) => (/There is no/.test(error.message) ? false : Promise.reject(error)));
    await numbers.append(marked(exists ? db.sql`select max(id) + 1 as id from ${numbers}` : db.sql`select 1 as id`));
  }
  if (plan.type === "ingest") {
    const read = (bookmark: string) => sc.jsonl(`${INBOX}/${bookmark}`, { bookmark, allowEmpty: true });
    const batch = marked(db.table(sc.union(plan.bookmarks.map(read)) as never, { id: "int" }));
    await orders.append(batch);
    if (plan.derives)
      await db.iceberg(SECOND).overwrite(marked(db.sql`select count(*) as id from ${orders} where id > 0`));
    else await db.iceberg(SECOND).append(batch);
  }
  if (plan.fails) throw new Error("a planned failure");
  if (plan.commits) await sc.commit();
});
