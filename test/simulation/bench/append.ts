import { known } from "../../../lib/core/known.ts";
import { addUsage, noUsage } from "../../../lib/core/protocol/usage.ts";
import { record, writeAvro } from "../../../lib/data/tables/iceberg/avro.ts";
import { bundleProgramSync } from "../../../lib/tools/client/bundle.ts";
import { Outside } from "../iceberg/outside.ts";
import { defaultStack, evenly, playLoad } from "../loads.ts";
import { TABLE } from "../uploads.ts";
import { type Figure, quantile, seconds } from "./workload.ts";

const APPENDS = 21;

/** One file at a time to a bookmarked ingest, far enough apart for each to have the stack to itself. */
export async function warmAppend(to: "folder" | "iceberg"): Promise<Figure[]> {
  const at = evenly(APPENDS, 20_000);
  const endedAt: number[] = [];
  const plan = { at, ...(to === "iceberg" && { code: await icebergIngest(), isUnread: true }) };
  let outside: Outside | undefined;
  const { cloud, uploads } = await playLoad(
    { ...defaultStack(10), runs: [], uploads: plan },
    ({ onRunEnded, around, files }) => {
      onRunEnded.push(() => endedAt.push(around.timeline.now));
      if (to === "iceberg") outside = new Outside(files);
    },
  );
  const rows = (await outside?.states(TABLE))?.at(-1)?.length;
  if (outside && rows !== APPENDS) throw new Error(`The table has ${rows} rows after ${APPENDS} appends`);
  const warmMedian = (times: readonly number[]): string =>
    seconds(quantile(times.map((time, index) => time - known(at[index])).slice(1), 0.5));
  const usage = Object.values(cloud.around.usage).reduce((sum, each) => addUsage(sum, each), noUsage());
  const each = (count: number): string => (count / APPENDS).toFixed(0);
  return [
    ["From the upload until its batch closes", warmMedian(known(uploads).closedAt)],
    ["Until its run ends", warmMedian(endedAt)],
    ["Billed S3 requests", each(usage.blobReads + usage.blobWrites)],
    [
      "DynamoDB units; SQS requests",
      `${each(usage.tableReadUnits + usage.tableWriteUnits)}; ${each(usage.queueRequests)}`,
    ],
  ];
}

async function icebergIngest(): Promise<string> {
  // The library is loaded in real time, which virtual time does not wait for.
  await writeAvro(record("first", []), new Map(), { header: {}, records: [] });
  return bundleProgramSync("test/simulation/programs/iceberg-ingest.ts").code;
}
