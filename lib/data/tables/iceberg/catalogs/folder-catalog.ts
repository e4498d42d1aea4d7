/**
 * A table at a plain path. Version N is `metadata/vN.metadata.json`, which is made only if it is absent and never
 * deleted. `version-hint.text` is written afterwards, and so says only where to begin looking.
 */
import { gzipSync } from "node:zlib";
import { FlintworkError } from "../../../../core/errors.ts";
import { together } from "../../../../core/in-parallel.ts";
import type { Blobs } from "../../../../core/ports.ts";
import { bufferOf } from "../../../codec/bytes.ts";
import { isHidden, isS3 } from "../../../paths.ts";
import { keyOf, parseMetadata, readFile, toJson } from "../metadata.ts";
import { type Catalog, type Loaded, type Update, updated } from "./catalog.ts";

const HINT = "version-hint.text";
const METADATA_FILE = /\.metadata\.json(\.gz)?$/;

export function isMetadataFile(key: string): boolean {
  return METADATA_FILE.test(key);
}

export class FolderCatalog implements Catalog {
  private readonly prefix: string;

  constructor(
    private readonly files: Blobs,
    private readonly folder: string,
  ) {
    this.prefix = `${folder}/metadata/`;
  }

  async load(): Promise<Loaded | undefined> {
    const { file, bytes } = isMetadataFile(this.folder) ? { file: this.folder } : await this.latest();
    if (file === undefined) return undefined;
    return { file, metadata: parseMetadata(bytes ?? (await readFile(this.files, file)), file) };
  }

  /** A table needs a folder of its own, because cleaning up a table deletes files that it does not know. */
  async place(): Promise<string> {
    const { blobs, folders = [] } = await this.files.list(`${this.folder}/`, undefined, true);
    const names = [...blobs.map(({ key }) => key), ...folders].map((key) => key.slice(this.folder.length + 1));
    const other = names.find((name) => name !== "" && !/^(data|metadata)\//.test(name) && !isHidden(name));
    if (other === undefined && !(await this.files.head(this.folder))) return this.folder;
    throw new FlintworkError(
      `${this.folder} is not an Iceberg table, and is not empty${other ? `: it has ${other}` : ""}. ` +
        "Choose a new folder.",
    );
  }

  async commit(base: Loaded, update: Update): Promise<boolean> {
    const { files, prefix } = this;
    const version = this.versionOf(base.file) + 1;
    const json = Buffer.from(toJson(updated(base, update)));
    // Writers must agree on a version's file name, or two could each create that version.
    const isPacked = base.metadata.properties["write.metadata.compression-codec"]?.toLowerCase() === "gzip";
    const key = `${prefix}v${version}${isPacked ? ".gz" : ""}.metadata.json`;
    if (!(await files.putIfAbsent(key, isPacked ? gzipSync(json) : json))) return false;
    // On a disk, Hadoop keeps a checksum of the old hint.
    if (!isS3(prefix)) await files.delete([`${prefix}.${HINT}.crc`]);
    await files.put(prefix + HINT, Buffer.from(String(version)));
    return true;
  }

  private async latest(): Promise<{ file: string | undefined; bytes?: Uint8Array | undefined }> {
    const hint = bufferOf((await this.files.get(this.prefix + HINT)) ?? new Uint8Array())
      .toString()
      .trim();
    // The hint is nearly always right, so its version is read while that is checked.
    const likely = `${this.prefix}v${Number(hint)}.metadata.json`;
    const [hinted, later, bytes] = /^\d+$/.test(hint)
      ? await together(this.fileOf(Number(hint)), this.fileOf(Number(hint) + 1), this.files.get(likely))
      : [];
    if (hinted && !later) return { file: hinted, bytes: hinted === likely ? bytes : undefined };
    let file = later ?? (await this.highest());
    for (let next = file; next !== undefined; next = await this.fileOf(this.versionOf(file) + 1)) file = next;
    return { file };
  }

  /** One listing finds it under any of its names. */
  private async fileOf(version: number): Promise<string | undefined> {
    return (await this.files.list(`${this.prefix}v${version}.`)).blobs.find(({ key }) => isMetadataFile(key))?.key;
  }

  private async highest(): Promise<string | undefined> {
    const keys: string[] = [];
    for (let more = true, after: string | undefined; more; ) {
      const page = await this.files.list(this.prefix, after);
      keys.push(...page.blobs.map(({ key }) => key).filter(isMetadataFile));
      [more, after] = [page.more, page.blobs.at(-1)?.key];
    }
    const highest = keys.toSorted((a, b) => this.versionOf(a) - this.versionOf(b)).at(-1);
    if (highest === undefined || this.versionOf(highest) > 0) return highest;
    throw new FlintworkError(
      `${this.folder} is a table that a catalog manages. Only the catalog knows its current version. ` +
        "Use the table's address in the catalog, such as glue://DATABASE/TABLE. " +
        `To read one fixed version, name a metadata file, such as ${highest}.`,
    );
  }

  private versionOf(key: string | undefined): number {
    return Number(/^v(\d+)\./.exec(key?.slice(this.prefix.length) ?? "")?.[1] ?? 0);
  }
}

/** Iceberg stores absolute paths, so a copy's new files would go into the original. */
export function checkNotMoved(folder: string, location: string): void {
  if (keyOf(location).replace(/\/+$/, "") === folder) return;
  throw new FlintworkError(
    `The table in ${folder} says that it is at ${location}. It was copied or moved, so it cannot be written to. ` +
      "Use that path, or append its rows to a new table.",
  );
}
