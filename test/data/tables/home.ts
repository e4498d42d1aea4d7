import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { defineProgram } from "../../../lib/api/index.ts";
import type { Context } from "../../../lib/api/rdd/context.ts";
import { DiskBlobs } from "../../../lib/backends/disk-blobs.ts";
import { HomeStore } from "../../../lib/backends/local/home-store.ts";
import { InProcessCluster } from "../../../lib/backends/local/in-process-cluster.ts";
import { RunFolder } from "../../../lib/backends/local/run-folder.ts";
import { decodeValue } from "../../../lib/data/codec/values.ts";
import { InThreadSandbox } from "../../../lib/engine/replay/in-thread-sandbox.ts";
import { UnbundledProgram } from "../../../lib/engine/replay/unbundled-program.ts";
import { announceRestart } from "../../../lib/engine/scheduler/restart.ts";
import { RunStore } from "../../../lib/state/run-store.ts";
import { Bookmarks } from "../../../lib/tools/client/bookmarks.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";

const CONF = { "default.parallelism": "1", "task.maxFailures": "1", "executor.memory": "1g", "locality.wait": "0s" };

/** Local runs that share a home and a disk, as the command's do, but all in this thread. */
export class Home {
  readonly shared: HomeStore;
  readonly bookmarks: Bookmarks;
  private readonly killers = new Map<string, () => void>();
  private runs = 0;

  constructor(
    readonly dir = temporaryFolder(),
    readonly home = join(dir, ".flintwork"),
  ) {
    this.shared = new HomeStore(home);
    this.bookmarks = new Bookmarks(this.shared, dir);
  }

  /** Another home on the same disk. */
  stranger() {
    return new Home(this.dir, temporaryFolder());
  }

  dryRun<R>(body: (sc: Context) => Promise<R>) {
    return this.run(body, undefined, { "run.dryRun": "true" });
  }

  /** Gives `"killed"` if `kill` stops it. Under the id of a killed run, it resumes that run. */
  async run<R>(body: (sc: Context) => Promise<R>, id = `run-${++this.runs}`, conf = {}): Promise<R | "killed"> {
    const cluster = new InProcessCluster();
    const folder = await RunFolder.open(this.home, id, () => {}, cluster.clock);
    const program = new UnbundledProgram(defineProgram((sc) => body(sc)));
    let end = (_: "ended" | "killed") => {};
    const ending = new Promise((resolve) => {
      end = resolve;
    });
    this.killers.set(id, () => end(cluster.stop() ?? "killed"));
    const platform = cluster.start({
      table: folder.table,
      blobs: folder.blobs,
      shared: this.shared,
      monitor: { log() {}, count() {}, runEnded: async () => end("ended"), giveUp: () => end("ended") },
      createSandbox: (host) => new InThreadSandbox(host, program.load),
      environment: { host: "localhost", cores: 1, memoryMb: 1024, scratchDir: folder.paths.scratch, rssMb: () => 0 },
      driverMemoryMb: 1024,
    });
    try {
      if (folder.resumed) await announceRestart(platform, id);
      const store = new RunStore(platform);
      await store.submit({
        id,
        program: "test",
        bundle: await store.putBundle(""),
        args: {},
        conf: { ...CONF, ...conf },
        cwd: this.dir,
      });
      if ((await ending) === "killed") return "killed";
      const summary = await store.summary(id);
      if (summary?.status !== "succeeded") throw new Error(summary?.error?.message);
      return decodeValue(await store.result(id));
    } finally {
      cluster.stop();
      await folder.close();
    }
  }

  /** Calls `act` in place of each move to a part file, from the `from`th on, until the returned function is called. */
  atMove(from: number, act: (to: string) => unknown) {
    const { move } = DiskBlobs.prototype;
    let moves = 0;
    const spy = vi.spyOn(DiskBlobs.prototype, "move").mockImplementation(async function (source, to) {
      if (to.includes("/part-") && ++moves >= from) await act(to);
      return move.call(this, source, to);
    });
    onTestFinished(() => spy.mockRestore());
    return () => spy.mockRestore();
  }

  /** Stops a run dead, just before its `at`th move of a part file. */
  async runUntilMove(at: number, body: (sc: Context) => Promise<unknown>, id: string) {
    const mend = this.atMove(at, () => new Promise(() => this.kill(id)));
    return this.run(body, id).finally(mend);
  }

  kill(id: string) {
    this.killers.get(id)?.();
  }

  path(name: string) {
    return join(this.dir, name);
  }

  write(name: string, text: string) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text);
  }

  /** The files and folders in one whose names start with `_`, less a bookmark's receipts and the note of rewrites. */
  hidden(folder: string) {
    return readdirSync(this.path(folder)).filter((name) => /^_(?!rewritten$|bookmark.*\.receipt-)/.test(name));
  }

  /** The marks of appends whose batches have not closed. */
  openMarks(folder: string) {
    return this.hidden(folder).filter((name) => name.startsWith("_bookmark."));
  }

  /** The lines of all its part files, sorted. */
  lines(folder: string) {
    if (!existsSync(this.path(folder))) return [];
    const names = readdirSync(this.path(folder), { recursive: true, encoding: "utf8" });
    const parts = names.filter((name) => /(^|\/)part-/.test(name));
    return parts
      .flatMap((name) =>
        readFileSync(this.path(join(folder, name)), "utf8")
          .split("\n")
          .slice(0, -1),
      )
      .sort();
  }
}

/** A home whose folder `in` has a file for each name, which holds that name. */
export function homeWith(...names: string[]) {
  const home = new Home();
  for (const name of names) home.write(`in/${name}`, `${name}\n`);
  return home;
}

export const failing = (body: (sc: Context) => Promise<unknown>) => async (sc: Context) => {
  await body(sc);
  throw new Error("too late");
};

export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
