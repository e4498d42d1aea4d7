import { join } from "node:path";
import { defineProgram } from "../../../lib/api/index.ts";
import { InProcessCluster } from "../../../lib/backends/local/in-process-cluster.ts";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { MemoryTable } from "../../../lib/backends/local/memory-table.ts";
import { retryIdOf } from "../../../lib/core/protocol/retries.ts";
import { realClock, realTimers } from "../../../lib/core/real-time.ts";
import { decodeValue } from "../../../lib/data/codec/values.ts";
import { InThreadSandbox } from "../../../lib/engine/replay/in-thread-sandbox.ts";
import { UnbundledProgram } from "../../../lib/engine/replay/unbundled-program.ts";
import { HistoryReader } from "../../../lib/state/journal/history-reader.ts";
import { RunStore } from "../../../lib/state/run-store.ts";
import { RunView } from "../../../lib/tools/history/run-view.ts";

const CONF = { "task.maxFailures": "1", "task.queueTime": "0s", "default.parallelism": "2", "locality.wait": "0s" };

/** Runs that share their records, as a stack's do. Each has a cluster of its own in this thread, one task at a time. */
export class Retries {
  readonly blobs = new MemoryBlobs();
  /** How far the clock has been put forward. */
  skipped = 0;
  /** Cancels the run under way. */
  cancel = async () => {};
  private records = [];
  private runs = 0;
  private readonly bodies = [];

  constructor(readonly folder: string) {}

  run(body, conf = {}) {
    return this.play(body, { id: `run${++this.runs}`, conf: { ...CONF, ...conf } });
  }

  /** With a `body`, the code has been mended. */
  retry(earlier, body = earlier.body, conf = {}) {
    return this.choose("keep", earlier, body, conf);
  }

  choose(earlierWork, earlier, body = earlier.body, conf = {}) {
    return this.play(body, { id: retryIdOf(earlier.view.spec), retries: earlier.id, conf, earlierWork });
  }

  async scratch() {
    return (await this.blobs.list("scratch/")).blobs.map(({ key }) => key);
  }

  private async play(body, request) {
    const cluster = new InProcessCluster({ ...realClock, now: () => realClock.now() + this.skipped }, realTimers);
    const table = new MemoryTable(cluster.clock);
    for (const item of this.records) table.apply(item);
    const program = new UnbundledProgram(defineProgram(body));
    const sandboxes = [];
    let monitor: unknown;
    const ended = new Promise((runEnded, giveUp) => {
      monitor = { log() {}, count() {}, runEnded: async () => runEnded(undefined), giveUp };
    });
    const platform = cluster.start({
      table,
      blobs: this.blobs,
      monitor,
      createSandbox: (host) => sandboxes[sandboxes.push(new InThreadSandbox(host, program.load)) - 1],
      environment: { host: "here", cores: 1, memoryMb: 1024, scratchDir: join(this.folder, ".spill"), rssMb: () => 0 },
      driverMemoryMb: 1024,
    });
    try {
      const [store, { id }] = [new RunStore(platform), request];
      if (!this.bodies.includes(body)) this.bodies.push(body);
      const bundle = await store.putBundle(`version ${this.bodies.indexOf(body)}`);
      this.cancel = () => store.cancel(id, { type: "run" });
      await store.submit({ ...request, program: "test", bundle, args: {}, cwd: this.folder });
      await ended;
      const view = new RunView(await new HistoryReader(platform, id).read());
      const kept = view.retry?.kept.map(({ name, tasks }) => (tasks ? `${tasks.kept}/${tasks.total} ${name}` : name));
      const value = view.error ? undefined : decodeValue(await store.result(id));
      return { id, body, view, kept, value, status: view.status, error: view.error?.message };
    } finally {
      for (const sandbox of sandboxes) sandbox.close();
      await Promise.all(sandboxes.map((sandbox) => sandbox.settled()));
      cluster.stop();
      this.records = table.items().filter(({ pk }) => /^(run|bookmark|output)/.test(pk));
    }
  }
}
