// `append` and `overwrite`.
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
import { Expression } from "../expression.ts";
import { forgetIfReplaced } from "./deleted-keys.ts";
import { mayDiffer, refuseUnsteady } from "./overwrite-condition.ts";
import { count, guessedJsonAsText, matching, stored, using } from "./queries.ts";
import { type Destination, parsedFor, TableWrite } from "./table-write.ts";
import type { WriteResult } from "./write-result.ts";

const OUTSIDE = quoteText("A new row is outside the condition of overwrite, so a second run would add it again");

export async function writeRows(
  b: Builder,
  destination: Destination,
  rows: Definition,
  replacing: "nothing" | "all" | Expression,
): Promise<WriteResult> {
  const given = typeof replacing === "string" ? undefined : replacing;
  const [guessed, ...subqueries] = await Promise.all(
    [rows, ...(given?.tables.values() ?? [])].map((each) => prepareToRun(b, each)),
  );
  const prepared = await parsedFor(b, destination.table, rows, known(guessed));
  const { columns, parsedAs: joins } = prepared;
  const write = await TableWrite.begin(b, destination, columns);
  const fit = (from: Definition): Definition =>
    queryOf(
      guessedJsonAsText(from, prepared),
      `SELECT ${fittedColumns(schemaOf(write.metadata), write.rows, prepared.whyText)} FROM t`,
    );
  if (!given) {
    const inserted = await write.add(fit(rows), { joins });
    if (replacing === "nothing") return write.end({ kind: "append", mode: "append", counts: { inserted } });
    const deleted = await countAll(write);
    await forgetIfReplaced(write, inserted);
    return write.end({ kind: "change", mode: "overwrite", replacesAll: true, counts: { inserted, deleted } });
  }

  // `joins` knows the rows' sources by their places in a query, so each query must begin with the rows.
  const parsed = (query: Definition): Definition =>
    joins
      ? {
          ...queryOf(query),
          tables: new Map([
            ["$rows", rows],
            ["t", query],
          ]),
        }
      : query;
  refuseUnsteady(await prepareToRun(b, parsed(matching(write.scan(), given)), { joins }));
  // A table that could give the check and the delete different rows is computed once for both.
  const copies = new Map<Definition, Definition>();
  for (const [at, table] of [...given.tables.values()].entries()) {
    if (copies.has(table) || !mayDiffer(table, known(subqueries[at]))) continue;
    copies.set(table, await stored(b, "condition", await prepareToRun(b, parsed(table), { joins })));
  }
  const once = (table: Definition): Definition => copies.get(table) ?? table;
  const where = new Expression({
    ...given,
    tables: new Map([...given.tables].map(([name, table]) => [name, once(table)])),
  });
  const within = using(
    fit(once(rows)),
    where,
    (sql) => `FROM t WHERE CASE WHEN ${sql} THEN true ELSE error(${OUTSIDE}) END`,
  );
  const inserted = await write.add(parsed(within), { joins });
  const matches = parsed(matching(write.scan({ withPlaces: true }), where));
  const deleted = await write.remove(matches, { areScattered: where.tables.size > 0, joins });
  return write.end({ kind: "change", mode: "overwrite", counts: { inserted, deleted } });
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
