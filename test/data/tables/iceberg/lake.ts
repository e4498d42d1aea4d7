import { readdirSync } from "node:fs";
import { onTestFinished, vi } from "vitest";
import type { Context } from "../../../../lib/api/index.ts";
import { type SqlContext, sqlContext } from "../../../../lib/api/sql/index.ts";
import { catalogClient } from "../../../../lib/backends/catalog-client.ts";
import { DiskBlobs } from "../../../../lib/backends/disk-blobs.ts";
import { localFiles } from "../../../../lib/backends/local/local-files.ts";
import { systemClock } from "../../../../lib/core/system-clock.ts";
import { FolderCatalog } from "../../../../lib/data/tables/iceberg/catalogs/folder-catalog.ts";
import { temporaryFolder } from "../../../backends/temporary-folder.ts";
import { gate, Home } from "../home.ts";

export function realIo() {
  return { files: localFiles(), catalogs: catalogClient(), clock: systemClock };
}

/** A home whose runs use SQL, and a look at its Iceberg tables from outside. */
export class Lake extends Home {
  override stranger() {
    return new Lake(this.dir, temporaryFolder());
  }

  sql<R>(body: (db: SqlContext, sc: Context) => Promise<R>, id?: string, conf = {}) {
    return this.run((sc) => body(sqlContext(sc), sc), id, conf);
  }

  append(table: string, query: string, options = {}) {
    return this.sql((db) => db.iceberg(table, options).append(db.query(query)));
  }

  /** The sorted values of the column `id`. */
  ids(table: string, options = {}) {
    return this.sql(async (db) =>
      (await db.sql`select id::int as id from ${db.iceberg(table, options)} order by 1`.collect()).map(({ id }) => id),
    );
  }

  /** Each row as an array, sorted. */
  rows(table: string, columns = "*") {
    return this.sql(async (db) => {
      const rows = await db
        .query(`select ${columns} from t order by all`, { tables: { t: db.iceberg(table) } })
        .collect();
      return rows.map(Object.values);
    });
  }

  async operations(table: string) {
    return (await this.metadata(table)).snapshots.map(({ summary }) => summary.operation);
  }

  /** Runs `body`, and `rival` once its first execution has called `pause`. */
  async interleaved(body, rival: (other: Lake) => Promise<unknown>, other = this.stranger()) {
    const [reached, done] = [gate(), gate()];
    let onces = 0;
    const running = this.sql(async (db, sc) =>
      body(db, sc, () =>
        sc.once("pause", async () => {
          reached.open();
          await done.opened;
          return ++onces;
        }),
      ),
    );
    await Promise.race([reached.opened, running]);
    await rival(other).finally(done.open);
    return running;
  }

  catalog(table: string) {
    return new FolderCatalog(localFiles(), this.path(table));
  }

  async metadata(table: string) {
    return (await this.catalog(table).load())?.metadata;
  }

  files(folder: string, ending = "") {
    const all = readdirSync(this.path(folder), { recursive: true, withFileTypes: true });
    return all.filter((each) => each.isFile() && each.name.endsWith(ending)).map(({ name }) => name);
  }

  /** Calls `act` in place of each attempt to commit to a table, with the function that makes it. */
  atCommit(table: string, act: (commit: () => Promise<boolean>, count: number) => Promise<boolean>) {
    const { putIfAbsent } = DiskBlobs.prototype;
    let count = 0;
    const prefix = this.path(`${table}/`);
    const spy = vi.spyOn(DiskBlobs.prototype, "putIfAbsent").mockImplementation(function (key, bytes) {
      const commit = () => putIfAbsent.call(this, key, bytes);
      return key.startsWith(prefix) ? act(commit, ++count) : commit();
    });
    onTestFinished(() => spy.mockRestore());
    return () => spy.mockRestore();
  }
}
