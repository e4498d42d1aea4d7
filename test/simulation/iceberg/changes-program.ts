import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";
import { perform } from "../../data/tables/iceberg/operations.ts";
import { COPY, type Plan, TABLE } from "./changes-plan.ts";
import { INBOX } from "./plan.ts";

export default defineProgram(async (sc, args) => {
  const plan: Plan = JSON.parse(String(args.plan));
  const db = sqlContext(sc);
  const table = db.iceberg(TABLE, { partitionBy: "truncate(8, id)" });
  const exists = () =>
    table.schema().catch((error) => (/There is no/.test(error.message) ? false : Promise.reject(error)));
  for (const [index, { mark, operations }] of plan.type === "change" ? plan.transactions.entries() : []) {
    if (index > 0) await sc.commit();
    for (const operation of [{ type: "append", ids: [mark] } as const, ...operations])
      await perform(db, table, operation);
  }
  if (plan.type === "merge") {
    const changes = db.table(sc.jsonl(INBOX, { bookmark: "inbox", allowEmpty: true }) as never, {
      id: "int",
      lsn: "int",
      v: "int",
      gone: "boolean",
    });
    await table.merge(changes, { key: "id", sequenceBy: "lsn", deleteWhen: db.expr`gone`, except: ["gone"] });
  }
  if (plan.type === "follow" && (await exists()))
    await db.iceberg(COPY).append(db.iceberg(TABLE, { bookmark: "table" }));
  if (plan.type === "tidy" && (await exists())) {
    await table.compact();
    if (plan.expires) await table.expireSnapshots({ keepLast: 1 });
  }
  if (plan.fails) throw new Error("a planned failure");
  if (plan.commits) await sc.commit();
});
