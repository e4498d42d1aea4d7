import { isDeepStrictEqual } from "node:util";
import { partitions } from "../../lib/state/layout.ts";
import { bundleProgramSync } from "../../lib/tools/client/bundle.ts";
import type { Audit } from "./checks/audit.ts";
import type { Progress } from "./checks/progress.ts";
import { objectCreated } from "./triggers.ts";
import type { Cloud } from "./world/cloud.ts";

const INBOX = "s3://uploads/inbox";
export const TABLE = "s3://shop/orders";
const PROGRAM = "ingest";

let ingestCode: string | undefined;

/** Files that are uploaded to a bucket whose events start a bookmarked ingest. */
export interface UploadPlan {
  readonly at: readonly number[];
  readonly maxFiles?: number;
  /** In place of `programs/ingest.ts`. */
  readonly code?: string;
  /** That program appends nothing to the folder. */
  readonly isUnread?: boolean;
}

/** Makes the uploads, and sees that each gets into the table once, with no later event to help. */
export class Uploads {
  /** By upload, the time until its batch closed. */
  readonly waitsMs = new Map<number, number>();
  /** When each batch closed. */
  readonly closedAt: number[] = [];
  /** In the order in which they were submitted. */
  readonly runIds = new Set<string>();
  private lastError: string | undefined;

  constructor(
    private readonly cloud: Cloud,
    audit: Audit,
    progress: Progress,
    private readonly plan: UploadPlan,
  ) {
    const { timeline, faults, reached } = cloud.around;
    ingestCode ??= bundleProgramSync("test/simulation/programs/ingest.ts").code;
    cloud.programs.set(PROGRAM, { name: PROGRAM, code: plan.code ?? ingestCode, conf: {} });
    const args = { inbox: INBOX, table: TABLE, ...(plan.maxFiles && { maxFiles: String(plan.maxFiles) }) };
    for (const [id, at] of plan.at.entries()) {
      timeline.after(at, () => {
        cloud.files.set(`${INBOX}/${id}.jsonl`, Buffer.from(`{"id":${id},"day":"monday"}\n`));
        cloud.submitQueue.enqueue(
          JSON.stringify({ program: PROGRAM, args, event: objectCreated(`inbox/${id}.jsonl`) }),
        );
        // The stack is not at rest while events come.
        faults.lasts(0);
      });
    }
    audit.onSummary.push(({ id, program, endedAt, error }) => {
      if (program !== PROGRAM) return;
      if (!this.runIds.has(id)) progress.expect(id);
      this.runIds.add(id);
      if (endedAt !== undefined) this.lastError = error?.message;
    });
    cloud.table.watchers.push(({ pk, version, body }) => {
      if (pk !== partitions.bookmarks || !version) return;
      const closed = Number(/"batches":(\d+)/.exec(Buffer.from(body).toString())?.[1]);
      if (!(closed > this.closedAt.length)) return;
      this.closedAt.push(timeline.now);
      reached.add("a burst of uploads");
      for (const id of this.idsInTable())
        if (!this.waitsMs.has(id)) this.waitsMs.set(id, timeline.now - (plan.at[id] ?? NaN));
    });
  }

  checkAtRest(): void {
    const { around } = this.cloud;
    if (this.plan.isUnread) return;
    // As ever, what the last run could not read waits for the next.
    if (this.lastError !== undefined && around.faults.struck.length > 0) {
      around.check(/injected fault|failed 4 times|driver/.test(this.lastError), () => `ingest: ${this.lastError}`);
      return;
    }
    const ids = this.idsInTable().sort((a, b) => a - b);
    around.check(
      isDeepStrictEqual(ids, [...this.plan.at.keys()]) && this.waitsMs.size === ids.length,
      () => `of ${this.plan.at.length} uploads, ${this.waitsMs.size} were delivered, and the table has ${ids}`,
    );
  }

  private idsInTable(): number[] {
    return this.cloud.files
      .under(`${TABLE}/day=monday/part-`)
      .flatMap(({ bytes }) => Buffer.from(bytes).toString().match(/\d+/g) ?? [])
      .map(Number);
  }
}
