// Runs the planner's stages in one DuckDB, with tables in place of files and of the scheduler. It takes a fraction of
// the time, so far more queries can be tried, and its sizes are made up to bring every adaptive rule into play.
import { bindQuery } from "../../../lib/api/sql/bind/bind-query.ts";
import { planNext } from "../../../lib/api/sql/plan/planner.ts";
import {
  inLoadingOrder,
  type QueryStage,
  type Share,
  type Submitted,
  THIS_TASK,
} from "../../../lib/api/sql/plan/stage.ts";
import { parseConf } from "../../../lib/core/conf/parse-conf.ts";
import type { DuckDb } from "../../../lib/data/sql/duckdb.ts";
import { streamRows } from "../../../lib/data/sql/js-values.ts";
import { selectList } from "../../../lib/data/sql/sql-text.ts";
import type { Description } from "../../../lib/data/sql/table-source.ts";
import { UTC } from "../../../lib/data/sql/time-zone.ts";

const BYTES_PER_ROW = 100;

/** Each table `t` is in the database as `t_parts`, with a column `part` for the partition that a row is in. */
export type Sources = ReadonlyMap<string, Description & { readonly partitions: number }>;

/** Binds a query once, and returns what runs it under some settings. */
export async function bindInMemory(db: DuckDb, sql: string, sources: Sources, pivotValues: string[][] = []) {
  const tables = new Map([...sources.keys()].map((name) => [name, name]));
  const zone = db.timeZone !== UTC && { timeZone: db.timeZone };
  const bound = await bindQuery(
    [{ name: "query", text: sql, tables, params: new Map(), pivotValues, ...zone }],
    sources,
  );
  if ("message" in bound) throw new Error(bound.message);
  const scans = Object.fromEntries(
    Object.entries(bound.scans).map(([name, { source }]) => {
      const { partitions, rows } = sources.get(source);
      return [name, { partitions, bytes: rows * BYTES_PER_ROW }];
    }),
  );

  function taskSql(planned: QueryStage, share: Share) {
    const { sql, tasks, sieves } = planned;
    const reads = inLoadingOrder(planned).map(({ name, stage }) => {
      // A real scan skips only whole folders and row groups. This drops every row that it may.
      const sieved = sieves.flatMap(({ scan, id, keys }) => (scan === name ? ` and ${id} in (${keys})` : []));
      const { partitions: [from, to] = [0, 999], buckets: [first, last] = [0, 999] } = share[name] ?? {};
      const where = `where part >= ${from} and part < ${to}`;
      const { source, request } = bound.scans[name] ?? {};
      return stage === undefined
        ? `${name} as (select ${selectList(request.columns.map((each) => `${each.name} as ${each.as}`))} from ${source}_parts ${where}${sieved.join("")})`
        : `${name} as (select * exclude (part, bucket) from written_${stage} ${where} and bucket >= ${first} and bucket < ${last})`;
    });
    return `with ${[`${THIS_TASK} as (select ${tasks.indexOf(share)})`, ...reads].join(", ")} ${sql}`;
  }

  async function write(stage: QueryStage) {
    const bucket = stage.exchange.buckets > 1 ? "" : ", 0 as bucket";
    const tasks = stage.tasks.map(
      (share, part) => `select *, ${part} as part${bucket}, true as one from (${taskSql(stage, share)})`,
    );
    await db.run(`create or replace temp table written_${stage.id} as ${tasks.join(" union all ")}`);
  }

  async function measure({ id, tasks, exchange }: QueryStage) {
    const [byTask, byBucket] = [tasks.map(() => 0), new Array(exchange.buckets).fill(0)];
    for (const [part, bucket] of await db.rows<number[]>(`select part, bucket::int from written_${id}`)) {
      byTask[part] += BYTES_PER_ROW;
      byBucket[bucket] += BYTES_PER_ROW;
    }
    return { byTask, byBucket };
  }

  /** The most rows that one of a stage's tasks reads. */
  async function heaviestTask({ inputs, tasks }: QueryStage) {
    const loads = tasks.map(() => 0);
    for (const { name, stage } of inputs) {
      const table = stage ? `written_${stage}` : `(select part, 0 as bucket from ${bound.scans[name].source}_parts)`;
      for (const [part, bucket, rows] of await db.rows<number[]>(
        `select part, bucket::int, count(*)::int from ${table} group by all`,
      )) {
        for (const [task, share] of tasks.entries()) {
          const { partitions: [from, to] = [0, 999], buckets: [first, last] = [0, 999] } = share[name] ?? {};
          if (part >= from && part < to && bucket >= first && bucket < last) loads[task] += rows;
        }
      }
    }
    return Math.max(...loads);
  }

  const runWith = async (settings: object, onLoad?: (rows: number) => void) => {
    const conf = parseConf(settings);
    const submitted: Submitted[] = [];
    for (;;) {
      const { stages, result, ...round } = planNext(bound.query, scans, conf, submitted, conf["sql.adaptive.enabled"]);
      for (const stage of stages) {
        await write(stage);
        submitted.push({ stage, sizes: round.measure.includes(stage.id) ? await measure(stage) : undefined });
      }
      if (!result) continue;
      for (const stage of onLoad ? [...submitted.map((each) => each.stage), result] : [])
        onLoad(await heaviestTask(stage));
      const rows: unknown[] = [];
      for (const share of result.tasks) {
        for await (const batch of streamRows(db, taskSql(result, share), "string")) rows.push(...batch);
      }
      return rows;
    }
  };
  if (bound.pivotOf === undefined) return runWith;
  return bindInMemory(db, sql, sources, [...pivotValues, (await runWith({})).map(({ value }) => value)]);
}
