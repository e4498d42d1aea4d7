import { openCatalog } from "../../backends/open-backend.ts";
import { FlintworkError, UsageError } from "../../core/errors.ts";
import type { SharedStore } from "../../core/ports.ts";
import { systemClock } from "../../core/system-clock.ts";
import { filesOf } from "../../data/bookmarks/batch-files.ts";
import { type Bookmark, bookmarkIn, dropObjects, NEW_BOOKMARK, updateBookmark } from "../../data/bookmarks/bookmark.ts";
import type { Place } from "./runs.ts";

export interface BookmarkInfo {
  readonly name: string;
  /** How many batches successful runs have read, and how many files those held. */
  readonly batches: number;
  readonly files: number;
  readonly lastBatch?: { readonly runId: string; readonly files: number; readonly closedAt: number } | undefined;
  /** A batch whose run is going on, or has left it for the next to take over. */
  readonly openBatch?: { readonly runId: string; readonly files: number; readonly running: boolean } | undefined;
}

export interface BookmarkDetails extends BookmarkInfo {
  /** The files of the open batch or, if there is none, of the last. */
  readonly paths: string[];
}

/** The bookmarks of a master. */
export class Bookmarks {
  constructor(private readonly shared: SharedStore) {}

  static async using<T>({ master, home }: Place, use: (bookmarks: Bookmarks) => Promise<T>): Promise<T> {
    const catalog = await openCatalog(master, home);
    try {
      return await use(new Bookmarks(catalog.shared));
    } finally {
      await catalog.close();
    }
  }

  async list(): Promise<BookmarkInfo[]> {
    return Promise.all((await this.shared.list()).map((record) => this.infoOf(record.name, bookmarkIn(record))));
  }

  async show(name: string): Promise<BookmarkDetails> {
    const { bookmark } = await this.find(name);
    const files = await filesOf(this.shared, name, bookmark.open ? bookmark.open.batch : bookmark.closed);
    return { ...(await this.infoOf(name, bookmark)), paths: files.map(({ key }) => key) };
  }

  /** Forgets every file, and returns the bookmark as it was. What its runs have saved stays. */
  async reset(name: string): Promise<BookmarkInfo> {
    const { bookmark, version } = await this.find(name);
    const info = await this.infoOf(name, bookmark);
    const inUse = (by: string): Error =>
      new FlintworkError(`The bookmark ${name} is in use by ${by}. Wait for it to end, or cancel it.`);
    if (info.openBatch?.running) throw inUse(`run ${info.openBatch.runId}`);
    await updateBookmark({ shared: this.shared, clock: systemClock }, name, ({ open }, found) => {
      if (found !== version && open) throw inUse(`run ${open.runId}`);
      return NEW_BOOKMARK;
    });
    await dropObjects(this.shared, name, bookmark.closed, bookmark.open?.batch);
    return info;
  }

  private async find(name: string): Promise<{ bookmark: Bookmark; version: number }> {
    const record = (await this.shared.list()).find((each) => each.name === name);
    if (record) return { bookmark: bookmarkIn(record), version: record.version };
    throw new UsageError(`There is no bookmark ${JSON.stringify(name)}. "flintwork bookmarks" lists them.`);
  }

  private async infoOf(name: string, { batches, closed, open }: Bookmark): Promise<BookmarkInfo> {
    const running = open !== undefined && (await this.shared.isRunning(open.runId)) === true;
    return {
      name,
      batches,
      files: closed?.totalFiles ?? 0,
      lastBatch: closed && { runId: closed.runId, files: closed.files, closedAt: closed.at },
      openBatch: open && { runId: open.runId, files: open.batch?.files ?? 0, running },
    };
  }
}
