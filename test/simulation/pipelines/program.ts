import { defineProgram, type RDD } from "flintwork";
import { erases, type Row } from "./plan.ts";
import { type Api, play } from "./play.ts";

/** Carries out its argument `plan` with RDDs. */
export default defineProgram((sc, args) => {
  const api: Api<RDD<Row>> = {
    read: (path, options) => sc.jsonl(path, options) as RDD<Row>,
    of: (rows, parts) => sc.parallelize(rows, parts),
    union: (all) => sc.union(all),
    without: (rows, erase) => rows.filter(({ id }) => !erases(erase, id)),
    coalesce: (rows, parts) => rows.coalesce(parts),
  };
  return play(sc, api, JSON.parse(String(args.plan)));
});
