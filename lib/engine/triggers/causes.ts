import { posix } from "node:path";
import type { Blobs, Platform } from "../../core/ports.ts";
import { folderOf } from "../../data/paths.ts";
import { noteIn } from "../../data/tables/iceberg/scratch-files.ts";
import { items } from "../../state/layout.ts";
import { contentHash, Records } from "../../state/records.ts";
import { RunStore } from "../../state/run-store.ts";

/** A file that a task has written and the driver has yet to publish: its destination, and its run. */
export const STAGED_FILE = /^(s3:\/\/.*)\/_temporary-([\w.-]+)-[\da-f-]{36}\//s;

const PUBLISHED_FILE = /\/(part-\d[^/]*|_SUCCESS)$/;

/** A data file that a task has written to an Iceberg table, or any file of its metadata: the table's folder. */
const ICEBERG_FILE = /^(s3:\/\/.*)\/(?:data\/[\da-f-]{36}\/[^/]+|metadata\/[^/]+\.(?:avro|metadata\.json|text))$/s;

/**
 * What led to each run. Lambda's loop detection is off, so this is what stops a program from triggering itself for
 * ever.
 */
export class Causes {
  private readonly records: Records;

  constructor(private readonly platform: Platform) {
    this.records = new Records(platform);
  }

  /** The deployed programs whose runs led to this one, oldest first, ending with its own. */
  async programsBehind(runId: string): Promise<readonly string[]> {
    const own = await this.records.get<string[]>(items.causes(runId));
    if (own) return own;
    // A client may start a retry itself, which then has its first run's causes.
    const origin = (await new RunStore(this.platform).spec(runId))?.origin;
    return (origin && (await this.records.get<string[]>(items.causes(origin.id)))) ?? [];
  }

  record(runId: string, programs: readonly string[]): Promise<void> {
    return this.records.put(items.causes(runId), programs);
  }

  /** The run that last saved to the folder that this part file, `_SUCCESS` or Iceberg file is in. */
  async writerOf(address: string): Promise<string | undefined> {
    const table = ICEBERG_FILE.exec(address)?.[1];
    if (!table && !PUBLISHED_FILE.test(address)) return undefined;
    for (let folder = table ?? posix.dirname(address); ; folder = posix.dirname(folder)) {
      const writer = await this.records.get<{ runId: string }>(items.outputWriter(contentHash(folder)));
      // Above a Hive `column=value` folder, there may be a destination.
      if (writer || !posix.basename(folder).includes("=")) return writer?.runId;
    }
  }

  /** The platform's files, which record who is publishing into a folder before S3 announces the first file. */
  notingWriters(): Blobs {
    const { files } = this.platform;
    let latest: { readonly staging: string; readonly noted: Promise<void> } | undefined;
    const note = async (staged: string): Promise<void> => {
      const [staging, folder = "", runId] = STAGED_FILE.exec(staged) ?? [];
      if (!staging) return;
      if (latest?.staging !== staging) {
        latest = { staging, noted: this.records.put(items.outputWriter(contentHash(folder)), { runId }) };
      }
      await latest.noted.catch((error) => {
        latest = undefined;
        throw error;
      });
    };
    const noting: Pick<Blobs, "put" | "move" | "deleteFolder"> = {
      // A write to an Iceberg table moves nothing, and begins with a note in a temporary folder.
      put: (key, ...rest) =>
        (key === noteIn(folderOf(key)) ? note(key) : Promise.resolve()).then(() => files.put(key, ...rest)),
      move: (from, ...rest) => note(from).then(() => files.move(from, ...rest)),
      // An output with no part files moves nothing before its `_SUCCESS`.
      deleteFolder: (folder, ...rest) => note(folder).then(() => files.deleteFolder(folder, ...rest)),
    };
    return Object.assign(Object.create(files), noting);
  }
}
