import { catalogClient } from "../../backends/catalog-client.ts";
import { localFiles } from "../../backends/local/local-files.ts";
import { openCatalog } from "../../backends/open-backend.ts";
import { checkArgument } from "../../core/checks.ts";
import { parseConf } from "../../core/conf/parse-conf.ts";
import { FlintworkError, UsageError } from "../../core/errors.ts";
import { type BookmarkHold, noHoldings } from "../../core/holdings.ts";
import type { Blobs, SharedStore } from "../../core/ports.ts";
import type { Steps } from "../../core/runtime.ts";
import { systemClock } from "../../core/system-clock.ts";
import { filesOf } from "../../data/bookmarks/batch-files.ts";
import { type Bookmark, bookmarkIn, readBookmark } from "../../data/bookmarks/bookmark.ts";
import { hasClosed } from "../../data/bookmarks/close-batches.ts";
import { bookmarkName } from "../../data/bookmarks/options.ts";
import type { Command } from "../../data/tables/folder/feeding/repairs.ts";
import type { Place } from "./runs.ts";

export interface BookmarkInfo {
  readonly name: string;
  /** How many batches have closed, and how many files it has read. */
  readonly batches: number;
  readonly files: number;
  /** Those that it has fed. */
  readonly tables: readonly string[];
  readonly lastBatch?: { readonly runId: string; readonly files: number; readonly closedAt: number } | undefined;
  /** A batch whose run is going on, or has left it for the next to take over. */
  readonly openBatch?: { readonly runId: string; readonly files: number; readonly running: boolean } | undefined;
}

export interface BookmarkDetails extends BookmarkInfo {
  /** The files of the open batch or, if there is none, of the last. */
  readonly paths: string[];
}

/** It brings the whole table layer with it, which no other command should wait for. */
function repairs(): Promise<typeof import("../../data/tables/folder/feeding/repairs.ts")> {
  return import("../../data/tables/folder/feeding/repairs.ts");
}

/** The bookmarks of a master. */
export class Bookmarks {
  constructor(
    private readonly shared: SharedStore,
    /** Absent for a stack, whose runs reach no local path. */
    private readonly cwd?: string,
    private readonly files: Blobs = localFiles(),
  ) {}

  static async using<T>({ master, home }: Place, use: (bookmarks: Bookmarks) => Promise<T>): Promise<T> {
    const catalog = await openCatalog(master, home);
    try {
      return await use(new Bookmarks(catalog.shared, master.type === "aws" ? undefined : process.cwd()));
    } finally {
      await catalog.close();
    }
  }

  async list(): Promise<BookmarkInfo[]> {
    const records = (await this.shared.list()).filter(({ name }) => bookmarkName.accepts(name));
    return Promise.all(records.map((record) => this.infoOf(record.name, bookmarkIn(record))));
  }

  async show(name: string): Promise<BookmarkDetails> {
    const bookmark = await this.find(name);
    const files = await filesOf(this.shared, name, bookmark.open ? bookmark.open.batch : bookmark.closed);
    return { ...(await this.infoOf(name, bookmark)), paths: files.map(({ key }) => key) };
  }

  /** The run that is working on the bookmark, if one is. */
  async holderOf(name: string): Promise<string | undefined> {
    const { openBatch } = await this.infoOf(name, await readBookmark(this.shared, name));
    return openBatch?.running ? openBatch.runId : undefined;
  }

  /** Whether the hold has ended without its batch closing, so that a retry would fail. */
  async isLost(hold: BookmarkHold): Promise<boolean> {
    const { open } = await readBookmark(this.shared, hold.name);
    return open?.token !== hold.token && !(await hasClosed({ shared: this.shared, clock: systemClock }, hold));
  }

  /** Forgets every file, and returns the bookmark as it was. What its runs have saved stays. */
  async reset(name: string): Promise<BookmarkInfo> {
    const info = await this.infoOf(name, await this.find(name));
    await (await repairs()).reset(await this.command(name), name);
    return info;
  }

  /** Has the next run read again the files that a path matches. Returns how many. */
  async forget(name: string, path: string): Promise<number> {
    await this.find(name);
    return (await repairs()).forget(await this.command(name), name, path);
  }

  /** Has runs pass over the files that a path matches. Returns how many of them were unread. */
  async markRead(name: string, path: string): Promise<number> {
    return (await repairs()).markRead(await this.command(name), name, path);
  }

  /** Goes on from the bookmark of this name that fed a table. Returns how many files it had read. */
  async takeOver(name: string, table: string): Promise<number> {
    return (await repairs()).takeOver(await this.command(name), name, table);
  }

  private async find(name: string): Promise<Bookmark> {
    const record = (await this.shared.list()).find((each) => each.name === name);
    if (record) return bookmarkIn(record);
    throw new UsageError(`There is no bookmark ${JSON.stringify(name)}. "flintwork bookmarks" lists them.`);
  }

  private async command(name: string): Promise<Command> {
    checkArgument("A bookmark", name, bookmarkName, UsageError);
    const { openBatch } = await this.infoOf(name, await readBookmark(this.shared, name));
    if (openBatch?.running) {
      throw new FlintworkError(
        `The bookmark ${name} is in use by run ${openBatch.runId}. Wait for it to end, or cancel it.`,
      );
    }
    const io = { shared: this.shared, files: this.files, catalogs: catalogClient(), clock: systemClock };
    const steps: Steps = {
      runId: "bookmarks-command",
      conf: parseConf({}),
      cwd: this.cwd,
      holdings: noHoldings(),
      async step(_name, _inputs, fn, { delaySeconds = 0 } = {}) {
        await systemClock.sleep(1000 * delaySeconds);
        return fn(io);
      },
      inDriver: (_, work) => work(steps),
      // The rest are for a run's history and its retries.
      beginSave: () => undefined,
      temporary() {},
      mention() {},
      transferred() {},
      warn() {},
    };
    return { steps, io };
  }

  private async infoOf(name: string, { batches, read, closed, open, tables }: Bookmark): Promise<BookmarkInfo> {
    const running = open !== undefined && (await this.shared.isRunning(open.runId)) === true;
    return {
      name,
      batches,
      files: read?.files ?? 0,
      tables,
      lastBatch: closed && { runId: closed.runId, files: closed.files, closedAt: closed.at },
      openBatch: open && { runId: open.runId, files: open.batch?.files ?? 0, running },
    };
  }
}
