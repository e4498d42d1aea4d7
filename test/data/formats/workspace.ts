import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { onTestFinished } from "vitest";
import { DiskBlobs } from "../../../lib/backends/disk-blobs.ts";
import { HomeStore } from "../../../lib/backends/local/home-store.ts";
import { type ConfInput, parseConf } from "../../../lib/core/conf/parse-conf.ts";
import { noHoldings } from "../../../lib/core/holdings.ts";
import type { Blobs } from "../../../lib/core/ports.ts";
import { emptyMetrics } from "../../../lib/core/protocol/tasks.ts";
import type { Steps, TaskScope } from "../../../lib/core/runtime.ts";
import { systemClock } from "../../../lib/core/system-clock.ts";
import { decodeValue, encodeValue } from "../../../lib/data/codec/values.ts";
import type { Batches } from "../../../lib/data/shuffle/batches.ts";
import type { RecordSink, RecordSource, WriteJob } from "../../../lib/data/tables/contract.ts";
import { removeTemporary } from "../../../lib/data/tables/folder/publishing/plan.ts";

/** A temporary folder, and just enough of a driver and its tasks to run sources and sinks. Every step runs twice. */
export class Workspace {
  readonly dir = mkdtempSync(join(tmpdir(), "flintwork-formats-"));
  readonly metrics = emptyMetrics();
  readonly stepsRun: { name: string; atomic: boolean; bytes: number }[] = [];
  readonly warnings: string[] = [];
  memory = 2 ** 30;
  runId = "run";
  cwd: string | undefined = this.dir;
  afterStep = () => {};
  private readonly scratch = mkdtempSync(join(tmpdir(), "flintwork-scratch-"));
  private readonly temporary: string[] = [];
  private ids = 0;

  constructor(
    contents: Record<string, string | Uint8Array> = {},
    readonly files: Blobs = new DiskBlobs(),
  ) {
    for (const [name, content] of Object.entries(contents)) this.write(name, content);
    onTestFinished(() => {
      for (const dir of [this.dir, this.scratch]) rmSync(dir, { recursive: true, force: true });
    });
  }

  path(name: string) {
    return join(this.dir, name);
  }

  write(name: string, content: string | Uint8Array) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content);
  }

  /** Every file under a folder, with its text. */
  tree(folder = "") {
    const entries = readdirSync(this.path(folder), { recursive: true, withFileTypes: true });
    const paths = entries
      .filter((entry) => entry.isFile() && entry.name !== "_rewritten")
      .map((entry) => join(entry.parentPath, entry.name));
    return Object.fromEntries(
      paths.sort().map((path) => [relative(this.path(folder), path), readFileSync(path, "utf8")]),
    );
  }

  /** What is really fetched from `files` from now on, which `bytesRead` is not where splits overlap. */
  countFetches() {
    const fetched = { bytes: 0 };
    const get = this.files.get.bind(this.files);
    this.files.get = async (key, options) => {
      const bytes = await get(key, options);
      fetched.bytes += bytes?.length ?? 0;
      return bytes;
    };
    return fetched;
  }

  /** Splits reach a task as they would in a run: encoded. */
  async plan<T>(source: RecordSource<T>, conf: ConfInput = {}) {
    const steps = this.steps(conf);
    const scan = await (await source.open(steps)).scan(steps, undefined);
    const read = async (partition: number, task: TaskScope) =>
      source.read(decodeValue(encodeValue(scan.partitions[partition])), task, scan.common);
    return { numPartitions: scan.partitions.length, bytes: scan.bytes, read };
  }

  async partitions<T>(plan: { numPartitions: number; read(partition: number, task: TaskScope): Promise<Batches<T>> }) {
    const partitions: T[][] = [];
    for (let partition = 0; partition < plan.numPartitions; partition++) {
      const batches: T[][] = [];
      for await (const batch of await plan.read(partition, this.task(partition))) batches.push(batch);
      partitions.push(batches.flat() as T[]);
    }
    return partitions;
  }

  async read<T>(source: RecordSource<T>, splitBytes?: number) {
    const conf = splitBytes ? { "files.maxPartitionBytes": `${splitBytes}b` } : {};
    return (await this.partitions(await this.plan(source, conf))).flat() as T[];
  }

  /** `losers` are attempts that finish, but do not win. */
  async save<T>(sink: RecordSink<T>, partitions: (T[] | (() => Batches<T>))[], losers: T[][] = []) {
    try {
      const run: WriteJob<T> = async (write) => {
        const results = [];
        for (const [partition, records] of partitions.entries()) {
          const batches = Array.isArray(records) ? [[...records]] : records();
          results.push(await write(batches, this.task(partition)));
        }
        for (const [partition, records] of losers.entries()) await write([records], this.task(partition));
        return decodeValue(encodeValue(results));
      };
      return await sink.save(this.steps({}), { run, inputColumns: async () => new Map() });
    } finally {
      for (const folder of this.temporary.splice(0)) await removeTemporary(this.files, folder);
    }
  }

  task(partitionId: number) {
    const { files, metrics, memory } = this;
    const scratchFile = () => join(this.scratch, String(this.ids++));
    const scope = {
      context: { partitionId },
      taskId: this.ids++,
      files,
      metrics,
      memory,
      scratchFile,
      progress() {},
      warn: (_: string, message: string) => void this.warnings.push(message),
    };
    return scope as TaskScope;
  }

  private steps(conf: ConfInput): Steps {
    const io = { files: this.files, shared: new HomeStore(this.scratch), clock: systemClock };
    const steps: Steps = {
      inDriver: (_, work) => work(steps),
      runId: this.runId,
      conf: parseConf(conf),
      cwd: this.cwd,
      holdings: noHoldings(),
      use: { purpose: { type: "save" }, reads: [] },
      transferred() {},
      warn: (_, message) => void this.warnings.push(message),
      mention() {},
      beginSave() {},
      temporary: (folder) => void this.temporary.push(folder),
      step: async (name, _inputs, fn, { atomic = false } = {}) => {
        await fn(io);
        const recorded = encodeValue(await fn(io));
        this.stepsRun.push({ name, atomic, bytes: recorded.length });
        this.afterStep();
        return decodeValue(recorded);
      },
    };
    return steps;
  }
}
