// `append` and `overwrite`.
import { FlintworkError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { fittedColumns } from "../../../data/sql/iceberg/fit-rows.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import { DATA } from "../../../data/tables/iceberg/manifest-schemas.ts";
import { schemaOf } from "../../../data/tables/iceberg/metadata.ts";
import { sumOf } from "../../../data/tables/iceberg/summary.ts";
import { manifestsOf } from "../../../data/tables/iceberg/table-view.ts";
import type { Builder } from "../../rdd/plan.ts";
import { type Definition, queryOf } from "../definition.ts";
import { prepareToRun } from "../execute.ts";
import type { Expression } from "../expression.ts";
import { expressionsOf, relationsOf } from "../plan/relation.ts";
import { forgetIfReplaced } from "./deleted-keys.ts";
import { count, matching, using } from "./queries.ts";
import { type Destination, parsedFor, TableWrite } from "./table-write.ts";
import type { WriteResult } from "./write-result.ts";

/**
 * The condition is used twice, to delete old rows and to check new ones. These functions would give each use a
 * different value.
 */
const UNSTEADY =
  /\b(now|today|ago|random|uuid\w*|gen_random_uuid|\w*current_\w+|transaction_timestamp)\s*\(|\b(current_date|(current_|local)time(stamp)?)\b/i;

const OUTSIDE = quoteText("A new row is outside the condition of overwrite, so a second run would add it again");

export async function writeRows(
  b: Builder,
  destination: Destination,
  rows: Definition,
  replacing: "nothing" | "all" | Expression,
): Promise<WriteResult> {
  const where = typeof replacing === "string" ? undefined : replacing;
  const [guessed, ...subqueries] = await Promise.all(
    [rows, ...(where?.tables.values() ?? [])].map((each) => prepareToRun(b, each)),
  );
  const expressions = subqueries.flatMap(({ query }) => relationsOf(query)).flatMap(expressionsOf);
  const isUnsteady = UNSTEADY.test(where?.text ?? "") || where?.functions?.some(({ volatile }) => volatile);
  if (isUnsteady || expressions.some(({ sql, volatile }) => volatile || UNSTEADY.test(sql))) {
    throw new FlintworkError(
      "The condition of overwrite cannot read the clock, draw a random value or call a volatile function. " +
        "Compute the value first and put it in the template. If a subquery makes the call, cache its table.",
    );
  }
  const { columns, parsedAs: joins } = await parsedFor(b, destination.table, rows, known(guessed));
  const write = await TableWrite.begin(b, destination, columns);
  const fitted = queryOf(rows, `SELECT ${fittedColumns(schemaOf(write.metadata), write.rows)} FROM t`);
  if (replacing === "nothing")
    return write.end({ kind: "append", mode: "append", counts: { inserted: await write.add(fitted, { joins }) } });

  const within =
    where && using(fitted, where, (sql) => `FROM t WHERE CASE WHEN ${sql} THEN true ELSE error(${OUTSIDE}) END`);
  const inserted = await write.add(within ?? fitted, { joins });
  const deleted = where
    ? await write.remove(matching(write.scan({ withPlaces: true }), where), { areScattered: where.tables.size > 0 })
    : await countAll(write);
  if (!where) await forgetIfReplaced(write, inserted);
  return write.end({ kind: "change", mode: "overwrite", replacesAll: !where, counts: { inserted, deleted } });
}

/** Uses the manifests' counts, unless rows have been deleted. */
async function countAll(write: TableWrite): Promise<number> {
  const listed = await write.b.action.state.runtime.inDriver("count rows", (steps) =>
    steps.step("read manifest list", [], async ({ files }) => {
      const manifests = await manifestsOf(files, write.view());
      const isExact = write.view().removed.size === 0 && manifests.every(({ content }) => content === DATA);
      const rows = sumOf(manifests, (each) => (each.added_rows_count ?? Number.NaN) + (each.existing_rows_count ?? 0));
      return isExact ? rows : Number.NaN;
    }),
  );
  return Number.isNaN(listed) ? count(write.b, write.scan()) : listed;
}
