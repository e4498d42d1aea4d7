// A stack loses its bookmarks, as when it is deleted and deployed anew, and its operator takes them over.
import { parseConf } from "../../../lib/core/conf/parse-conf.ts";
import { noHoldings } from "../../../lib/core/holdings.ts";
import type { Steps } from "../../../lib/core/runtime.ts";
import { type Command, takeOver } from "../../../lib/data/tables/folder/feeding/repairs.ts";
import { items, objects } from "../../../lib/state/layout.ts";
import { sharedStoreOf } from "../../../lib/state/shared-store.ts";
import type { Cloud } from "../world/cloud.ts";
import { bookmarksIn, idsIn } from "./stored-tables.ts";

const FEEDER_FILE = /^(.*)\/_bookmark\.([^/]+)\.(receipt|open)-/;

/**
 * Whether the tables know all that the bookmarks do. A batch that went to no table is known to none, and would rightly
 * be read again. Nor can a table that has no rows refuse anything.
 */
export function canBeTakenOver(cloud: Cloud, table: string): boolean {
  const receipts = cloud.files.under("s3://").filter(({ key }) => key.includes(".receipt-"));
  const isKnown = [...bookmarksIn(cloud)].every(([, { read, closed, owed, outputs }]) => {
    const hasReceipt = receipts.some(({ key }) => key.endsWith(`-${closed?.token ?? read?.token}`));
    return !owed && (hasReceipt || (!read && outputs.length === 0));
  });
  return isKnown && receipts.some(({ key }) => key.startsWith(`${table}/`)) && idsIn(cloud, table).length > 0;
}

export async function loseBookmarks(cloud: Cloud): Promise<void> {
  for (const { key } of cloud.blobs.under(objects.bookmarks)) cloud.blobs.set(key, undefined);
  await operate(cloud, () => cloud.clientPlatform.table.delete([...bookmarksIn(cloud).keys()].map(items.bookmark)));
  cloud.around.reached.add("lost bookmarks");
}

/** Takes each bookmark over from every table that knows it, as each one's refusal would say to. */
export async function takeOverBookmarks(cloud: Cloud): Promise<void> {
  const found = cloud.files.under("s3://").flatMap(({ key }) => {
    const [, table = "", name = "", kind] = FEEDER_FILE.exec(key) ?? [];
    return kind ? [[`${table} ${name}`, { table, name }] as const] : [];
  });
  // The bookmark ends as the last table knew it, and no one would choose a trial's.
  const isTrial = ({ table }: { table: string }): number => Number(table.endsWith("/trial"));
  const tables = [...new Map(found).values()].sort((a, b) => isTrial(b) - isTrial(a));
  await operate(cloud, async () => {
    for (const { table, name } of tables) await takeOver(commandOf(cloud), name, table);
  });
}

/** No run is active meanwhile, so these calls are no sign of a function that cannot rest. */
async function operate(cloud: Cloud, work: () => Promise<void>): Promise<void> {
  const { around } = cloud;
  const { onCall } = around;
  around.onCall = undefined;
  around.timeline.after(0, () => work().catch((error) => around.fail(`a command failed: ${error.stack}`)));
  await cloud.run();
  around.onCall = onCall;
}

function commandOf({ clientPlatform }: Cloud): Command {
  const { files, clock } = clientPlatform;
  const io = { shared: sharedStoreOf(clientPlatform), files, clock };
  const steps: Steps = {
    runId: "bookmarks-command",
    conf: parseConf({}),
    cwd: undefined,
    holdings: noHoldings(),
    step: (_name, _inputs, fn, { delaySeconds = 0 } = {}) => clock.sleep(1000 * delaySeconds).then(() => fn(io)),
    inDriver: (_, work) => work(steps),
    beginSave: () => undefined,
    temporary() {},
    mention() {},
    transferred() {},
    warn() {},
  };
  return { steps, io };
}
