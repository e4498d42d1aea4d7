import { type Context, defineProgram, type RDD } from "flintwork";
import { type Plan, type Row, rowsOf } from "./plan.ts";

/** The simulator's stand-in for a service that is down until a run is retried. */
declare const notify: (runId: string) => void;

/** The one program of the pipeline scenarios. Its argument `plan` says what it does. */
export default defineProgram(async (sc, args) => {
  const plan: Plan = JSON.parse(String(args.plan));
  const result = await play(sc, plan);
  if (plan.failsAfter) await sc.once("notify", () => notify(sc.runId));
  return result;
});

async function play(sc: Context, plan: Plan): Promise<unknown> {
  const { table, partitionBy } = plan;
  const read = (): RDD<Row> => sc.jsonl(table, { allowEmpty: true }) as RDD<Row>;
  switch (plan.type) {
    case "ingest": {
      const { inboxes, maxFiles, second } = plan;
      const rows = sc.union(
        inboxes.map((path, index) =>
          sc.jsonl(path, { bookmark: { name: `inbox-${index}`, maxFiles }, allowEmpty: true }),
        ),
      );
      const tables = second ? [table, second] : [table];
      const [saved] = await Promise.all(tables.map((each) => rows.saveAsJsonl(each, { append: true, partitionBy })));
      return saved;
    }
    case "append":
    case "overwrite":
      return sc.parallelize(rowsOf(plan), plan.parts).saveAsJsonl(table, { [plan.type]: true, partitionBy });
    case "compact":
      return read().coalesce(plan.parts).saveAsJsonl(table, { overwrite: true, partitionBy });
    case "read":
      return read()
        .map(({ id }) => id)
        .collect();
  }
}
