import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

/** The table has a file for each of these, as if from as many appends. */
const FILES = 30;

export default defineProgram(async (sc, { work, table = "", changes = "", size }) => {
  const db = sqlContext(sc);
  const [orders, rows] = [db.iceberg(table), Number(size)];
  const ordersOf = (ids: unknown, lsn: number) => db.sql`
    select id, ${lsn}::bigint as lsn, (hash(id) % 100000)::bigint as customer, timestamp '2026-01-01' + to_seconds(id) as placed,
      (hash(id, ${lsn}) % 100000 / 100)::decimal(12, 2) as total, 'status ' || hash(id, ${lsn}) % 5 as status, md5(id::varchar) as note
    from ${ids}`;
  if (work === "make") {
    const ids = (file: number) =>
      db.sql`from range(${Math.floor((file * rows) / FILES)}, ${Math.floor(((file + 1) * rows) / FILES)}) t(id)`;
    await Promise.all(Array.from({ length: FILES }, (_, file) => orders.append(ordersOf(ids(file), 1))));
    // They are spread over the whole table. A tenth are of new keys, and a tenth are deletes.
    const changed = db.sql`select i * 33 as id from range(${Math.floor(rows / 30)}) t(i)`;
    await db.sql`select *, if(id % 10 = 0, 'D', 'U') as op from ${ordersOf(changed, 2)}`.saveAsParquet(changes, {
      overwrite: true,
    });
  }
  if (work === "merge")
    await orders.merge(db.parquet(changes), {
      key: "id",
      sequenceBy: "lsn",
      deleteWhen: db.expr`op = 'D'`,
      except: ["op"],
    });
  if (work === "delete") await orders.delete(db.expr`customer % 100 = 7`);
  if (work === "compact") await orders.compact();
  if (work !== "check") return null;
  return db.sql`select count(*)::varchar as n, sum(hash(id, lsn, customer, placed, total, status, note))::varchar as sum from ${orders}`.collect();
});
