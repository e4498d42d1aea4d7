import { defineProgram } from "flintwork";
import { sqlContext, type Table } from "flintwork/sql";
import type { Row } from "./plan.ts";
import { type Api, play } from "./play.ts";

const schema = { day: "varchar", id: "varchar" };

/** Carries out its argument `plan` in SQL. */
export default defineProgram((sc, args) => {
  const db = sqlContext(sc);
  const api: Api<Table<Row>> = {
    read: (path, options) => db.json<Row>(path, { ...options, schema }),
    of: (rows, parts) => db.table<Row>(sc.parallelize(rows, parts), schema),
    union: (all) => all.reduce((a, b) => db.sql<Row>`from ${a} union all by name from ${b}`),
    without: (rows, { day, tag }) =>
      db.sql<Row>`from ${rows} where not (split_part(id, '-', 2) = ${day} and starts_with(id, ${tag ? `${tag}-` : ""}))`,
    // A query chooses its own number of tasks.
    coalesce: (rows) => db.sql<Row>`select day, id from ${rows}`,
  };
  return play(sc, api, JSON.parse(String(args.plan)));
});
