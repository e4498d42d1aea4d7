import { createHash } from "node:crypto";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { MemoryTable } from "../../../lib/backends/local/memory-table.ts";
import type { Platform } from "../../../lib/core/ports.ts";
import type { RunRequest } from "../../../lib/core/protocol/runs.ts";
import { systemClock } from "../../../lib/core/system-clock.ts";
import { textSink } from "../../../lib/data/tables/index.ts";
import { Causes } from "../../../lib/engine/triggers/causes.ts";
import { DeployedPrograms } from "../../../lib/engine/triggers/deployed-programs.ts";
import { createTriggers } from "../../../lib/engine/triggers/handler.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { Workspace } from "../../data/formats/workspace.ts";

/** The submit queue's handler over memory, with the programs `ingest` and `report` deployed. */
export class FrontDoor {
  readonly started: RunRequest[] = [];
  readonly rejected: { reason: string; message: string }[] = [];
  readonly programs = new DeployedPrograms(temporaryFolder());
  readonly platform = {
    table: new MemoryTable(),
    blobs: new MemoryBlobs(),
    files: new MemoryBlobs(),
    driverQueue: { send: async (body: string) => void this.started.push(JSON.parse(body).run) },
    clock: systemClock,
    monitor: { log() {} },
  } as unknown as Platform;
  private readonly handle = createTriggers(this.platform, {
    stackName: "Stack",
    programs: this.programs,
    rejectedQueue: { send: async (body) => void this.rejected.push(JSON.parse(body)) },
  });
  private ids = 0;

  constructor() {
    this.programs.write([
      { name: "ingest", code: "ingest's code", conf: { speculation: "true", "task.maxFailures": "2" } },
      { name: "report", code: "report's code", conf: {} },
    ]);
  }

  /** The driver starts one run for each id, however often it is asked. */
  get runs() {
    return [...new Map(this.started.map((run) => [run.id, run])).values()];
  }

  /** Delivers one batch, and returns the ids of the messages to be delivered again. */
  deliver(...messages: unknown[]) {
    return this.deliverAs(messages.map((message) => [`message-${this.ids++}`, message]));
  }

  deliverAs(messages: [id: string, message: unknown][]) {
    const body = (message: unknown) => (typeof message === "string" ? message : JSON.stringify(message));
    return this.handle(messages.map(([messageId, message]) => ({ messageId, body: body(message) })));
  }

  event(source: string, type: string, detail: object, more = {}) {
    return { id: `event-${this.ids++}`, source, "detail-type": type, time: "2026-01-31T10:00:00Z", detail, ...more };
  }

  /** Stores an object, and returns S3's event for it. */
  async upload(key: string, announcedAs = key) {
    await this.platform.files.put(`s3://data/${key}`, Buffer.from(key));
    return this.objectCreated(announcedAs, (await this.platform.files.head(`s3://data/${key}`))?.etag);
  }

  ending(run: RunRequest, more = {}) {
    const detail = { stack: "Stack", runId: run.id, program: run.program, status: "succeeded", args: run.args };
    return this.event("flintwork", "Run Succeeded", { ...detail, ...more });
  }

  /** Saves through the real sink, as a run's driver would, and returns S3's events for all that it wrote. */
  async save(runId: string, folder: string, partitions: string[][]) {
    const { files } = this.platform;
    const written = new Set<string>();
    const space = new Workspace({}, new Causes(this.platform).notingWriters());
    space.runId = runId;
    space.afterStep = () => {
      for (const key of (files as MemoryBlobs).keys(`s3://data/${folder}/`)) written.add(key);
    };
    await space.save(textSink(`s3://data/${folder}`), partitions);
    return [...written].map((key) => this.objectCreated(key.slice("s3://data/".length)));
  }

  private objectCreated(key: string, etag?: string) {
    const sequencer = createHash("md5")
      .update(String(this.ids++))
      .digest("hex");
    return this.event("aws.s3", "Object Created", { bucket: { name: "data" }, object: { key, etag, sequencer } });
  }
}
