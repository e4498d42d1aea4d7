import { UsageError } from "../core/errors.ts";
import { inParallel } from "../core/in-parallel.ts";
import type { Platform } from "../core/ports.ts";
import type { CancelTarget } from "../core/protocol/graph.ts";
import type { Notice } from "../core/protocol/letters.ts";
import { encodeMessage } from "../core/protocol/messages.ts";
import {
  checkRunId,
  type LogLine,
  type Outcome,
  type RunRequest,
  type RunSpec,
  type RunSummary,
} from "../core/protocol/runs.ts";
import type { Payload, TaskSetRecord } from "../core/protocol/tasks.ts";
import { items, objects, padded, partitions } from "./layout.ts";
import { Mailbox } from "./mailbox.ts";
import { loadPayload } from "./payloads.ts";
import { decodeRecord } from "./record-format.ts";
import { contentHash, listKeys, missing, Records, requireBlob } from "./records.ts";
import { sendReminder } from "./reminders.ts";

const MAX_REQUEST_KIB = 200;
/** About half of the driver queue's visibility timeout. */
const SECOND_START_SECONDS = 45;
/** A bundle's life has days to spare, so one that was stored this lately need not be again. */
const FRESH_BUNDLE_MS = 5 * 60_000;
export const BUNDLES_REMEMBERED = 4;

/** What a sandbox reads of the run that it replays. */
export interface RunReader {
  program(): Promise<{ readonly spec: RunSpec; readonly code: string }>;
  /** The outcomes at positions `from` up to, not including, `to`. */
  outcomes(from: number, to: number): Promise<Outcome[]>;
  taskSet(id: string): Promise<TaskSetRecord>;
}

/** Runs as they are seen from outside the driver: by clients, and by the sandboxes that replay them. */
export class RunStore {
  private readonly records: Records;

  constructor(private readonly platform: Platform) {
    this.records = new Records(platform);
  }

  /** Stores a bundle under its hash. Writing it again restarts its expiry, for the run that is about to use it. */
  async putBundle(code: string): Promise<string> {
    const hash = contentHash(code);
    const { blobs, bundles, clock } = this.platform;
    const [remembered, now] = [bundles?.get(hash, () => ({})) ?? {}, clock.now()];
    if (now - (remembered.storedAt ?? -Infinity) < FRESH_BUNDLE_MS) return hash;
    await blobs.put(objects.bundle(hash), Buffer.from(code));
    remembered.storedAt = now;
    return hash;
  }

  async submit(run: RunRequest): Promise<void> {
    checkRunId(run.id);
    const message = encodeMessage({ type: "StartRun", run });
    if (message.length > MAX_REQUEST_KIB * 1024) {
      throw new UsageError(
        `A run's arguments and settings are limited to ${MAX_REQUEST_KIB} KiB. Pass a file's path instead.`,
      );
    }
    const { driverQueue } = this.platform;
    await driverQueue.send(message);
    // The run is submitted. The rest only starts it sooner if the driver that gets the message dies.
    await this.notices(run.id)
      .post({ sender: "start", number: 1, news: [{ type: "Start", run }] })
      .then(() => sendReminder(this.platform, run.id))
      .catch(() => driverQueue.send(message, SECOND_START_SECONDS))
      .catch(() => {});
  }

  async cancel(runId: string, target: CancelTarget): Promise<void> {
    // The letter reaches a busy driver sooner than a message. The message carries the target only if the letter failed,
    // as it does for a caller who may not write to the table.
    const isPosted = await this.postCancel(runId, target).then(
      () => true,
      () => false,
    );
    await this.platform.driverQueue.send(
      encodeMessage(isPosted ? { type: "WakeDriver", runId } : { type: "Cancel", runId, target }),
    );
    if (isPosted) await sendReminder(this.platform, runId).catch(() => {});
  }

  /** A letter reaches a driver that is busy with the run. */
  postCancel(runId: string, target: CancelTarget): Promise<void> {
    const sender = `cancel-${this.platform.clock.uniqueId()}`;
    return this.notices(runId).post({ sender, number: 1, news: [{ type: "Cancel", target }] }, objects.notices(runId));
  }

  summary(runId: string): Promise<RunSummary | undefined> {
    return this.records.get(items.summary(runId), "summary");
  }

  spec(runId: string): Promise<RunSpec | undefined> {
    return this.records.get(items.spec(runId), "spec");
  }

  /** Newest first. */
  async list(): Promise<RunSummary[]> {
    const found = await this.platform.table.query(partitions.runs);
    const summaries = await inParallel(found, (item) => this.records.open<RunSummary>(item, "summary"));
    return summaries.sort((a, b) => b.submittedAt - a.submittedAt);
  }

  async idsSince(at: number): Promise<string[]> {
    const found = await this.platform.table.query(partitions.arrivals, { from: padded(at) });
    return inParallel(found, async (item) => (await this.records.open<{ id: string }>(item)).id);
  }

  /** The encoded return value, once the summary says that the run has succeeded. */
  async result(runId: string): Promise<Uint8Array> {
    return loadPayload(this.platform.blobs, await this.records.require<Payload>(items.result(runId)));
  }

  /** How many bytes `result` would give. */
  async resultSize(runId: string): Promise<number> {
    const payload = await this.records.require<Payload>(items.result(runId));
    return "key" in payload ? ((await this.platform.blobs.head(payload.key))?.size ?? 0) : payload.length;
  }

  /** Records why this run will never start, for whoever is waiting for it. */
  reject(runId: string, reason: string): Promise<void> {
    return this.records.put(items.rejection(runId), { reason });
  }

  async rejection(runId: string): Promise<string | undefined> {
    return (await this.records.get<{ reason: string }>(items.rejection(runId)))?.reason;
  }

  /** What tasks have printed, oldest first. A follower passes the same `seenKeys` each time, and gets only the new. */
  async taskLogs(runId: string, seenKeys = new Set<string>()): Promise<LogLine[]> {
    const { blobs } = this.platform;
    const keys = (await listKeys(blobs, objects.taskLogs(runId))).filter((key) => !seenKeys.has(key));
    const batches = await inParallel(keys, async (key) => decodeRecord<LogLine[]>(await requireBlob(blobs, key)));
    for (const key of keys) seenKeys.add(key);
    return batches.flat().sort((a, b) => a.at - b.at);
  }

  reader(runId: string): RunReader {
    const { blobs, bundles, table } = this.platform;
    return {
      program: async () => {
        const spec = await this.records.require<RunSpec>(items.spec(runId), "spec");
        const remembered = bundles?.get(spec.bundle, () => ({})) ?? {};
        remembered.code ??= new TextDecoder().decode(await requireBlob(blobs, objects.bundle(spec.bundle)));
        return { spec, code: remembered.code };
      },
      outcomes: async (from, to) => {
        const found = await table.query(partitions.outcomes(runId), { from: padded(from), limit: to - from });
        if (found.at(-1)?.sk !== padded(to - 1)) throw missing("An earlier action's result");
        return inParallel(found, (item) => this.records.open<Outcome>(item, "outcome"));
      },
      taskSet: (id) => this.records.require<TaskSetRecord>(items.taskSet(runId, id), "taskSetRecord"),
    };
  }

  private notices(runId: string): Mailbox<Notice> {
    return new Mailbox(this.platform, partitions.notices(runId));
  }
}
