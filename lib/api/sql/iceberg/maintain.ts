// `compact` and `expireSnapshots`. Each also maintains the table's companion of deleted keys.
import { known } from "../../../core/known.ts";
import { checkRewritable } from "../../../data/sql/iceberg/fit-rows.ts";
import { targetFileBytes } from "../../../data/sql/iceberg/write-files.ts";
import { type Compaction, chooseCompaction } from "../../../data/tables/iceberg/choose-compaction.ts";
import { checkExpirable } from "../../../data/tables/iceberg/expire.ts";
import { schemaOf } from "../../../data/tables/iceberg/metadata.ts";
import type { Limit } from "../../../data/tables/iceberg/pruning.ts";
import type { Retention } from "../../../data/tables/iceberg/retention.ts";
import { transactionOf } from "../../../data/tables/iceberg/transaction.ts";
import type { Builder } from "../../rdd/plan.ts";
import { openScans, prepareToRun } from "../execute.ts";
import type { Expression } from "../expression.ts";
import { companionTo } from "./deleted-keys.ts";
import { matching } from "./queries.ts";
import { type Destination, TableWrite } from "./table-write.ts";
import type { WriteResult } from "./write-result.ts";

export async function compact(b: Builder, { table }: Destination, where: Expression | undefined): Promise<WriteResult> {
  await Promise.all([...(where?.tables.values() ?? [])].map((each) => prepareToRun(b, each)));
  const write = await TableWrite.begin(b, { table });
  const isDue = await rewrite(write, where);
  const companion = !where && companionTo(table, write.metadata);
  if (companion) {
    write.companion = await TableWrite.begin(b, { table: companion });
    await rewrite(write.companion, undefined);
  }
  return write.end({ kind: "compaction", mode: "change", isDue, counts: {} });
}

/** Says whether the manifests need rewriting, even if no file does. */
async function rewrite(write: TableWrite, where: Expression | undefined): Promise<boolean> {
  const { b, metadata } = write;
  // The condition picks files by their metadata, not by scanning rows, because the matching rows may already be
  // deleted.
  let limits: readonly Limit[] = [];
  const probe = write.scan({ only: () => new Set(), onScan: (found) => (limits = found) });
  if (where) await openScans(b.action, await prepareToRun(b, matching(probe, where)));

  let chosen: Compaction | undefined;
  const { hasTasks, hasTraces } = await b.action.state.runtime.inDriver("choose files", async (steps) => {
    chosen = await steps.step("choose files", [], ({ files }) =>
      chooseCompaction(files, write.view(), limits, targetFileBytes(metadata)),
    );
    write.removeFiles([...chosen.tasks.flat(), ...chosen.deleteFiles]);
    return { hasTasks: chosen.tasks.length > 0, hasTraces: chosen.hasTraces };
  });
  if (hasTasks) {
    checkRewritable(schemaOf(metadata));
    await write.add(write.scan({ tasks: () => known(chosen).tasks }), { inPlace: true });
  }
  return hasTraces;
}

export async function expireSnapshots(
  { action: { state, order } }: Builder,
  { table }: Destination,
  asked: Pick<Retention, "olderThan" | "keepLast">,
): Promise<void> {
  await state.runtime.inDriver("plan expiry", async (steps) => {
    const transaction = transactionOf(steps.holdings);
    steps.mention({ about: asked });
    const { metadata } = await transaction.view(steps, order, table);
    checkExpirable(metadata, table);
    for (const each of [table, companionTo(table, metadata) ?? []].flat()) {
      const { found, earlier } = await transaction.look(steps, order, each);
      if (found ?? earlier) transaction.expireLater(order, each, { ...asked, beganAt: state.beganAt });
    }
  });
}
