import { known } from "../../../lib/core/known.ts";
import { addUsage, noUsage } from "../../../lib/core/protocol/usage.ts";
import { defaultStack, evenly, playLoad } from "../loads.ts";
import { type Figure, quantile, seconds } from "./workload.ts";

const APPENDS = 21;

/** One file at a time to a bookmarked ingest, far enough apart for each to have the stack to itself. */
export async function warmAppend(): Promise<Figure[]> {
  const at = evenly(APPENDS, 20_000);
  const endedAt: number[] = [];
  const { cloud, uploads } = await playLoad(
    { ...defaultStack(10), runs: [], uploads: { at } },
    ({ onRunEnded, around }) => onRunEnded.push(() => endedAt.push(around.timeline.now)),
  );
  const warmMedian = (times: readonly number[]): string => seconds(quantile(times.slice(1), 0.5));
  const usage = Object.values(cloud.around.usage).reduce((sum, each) => addUsage(sum, each), noUsage());
  const each = (count: number): string => (count / APPENDS).toFixed(0);
  return [
    ["From the upload until its batch closes", warmMedian([...known(uploads).waitsMs.values()])],
    ["Until its run ends", warmMedian(endedAt.map((end, index) => end - known(at[index])))],
    ["Billed S3 requests", each(usage.blobReads + usage.blobWrites)],
    [
      "DynamoDB units; SQS requests",
      `${each(usage.tableReadUnits + usage.tableWriteUnits)}; ${each(usage.queueRequests)}`,
    ],
  ];
}
