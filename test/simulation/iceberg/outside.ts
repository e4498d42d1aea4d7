// Another engine's view of the simulated tables. It takes no time, and meets no fault.
import { parquetReadObjects } from "hyparquet";
import type { Blobs } from "../../../lib/core/ports.ts";
import { updated } from "../../../lib/data/tables/iceberg/catalogs/catalog.ts";
import {
  currentSnapshot,
  type Metadata,
  parseMetadata,
  readFile,
  type Snapshot,
  toJson,
} from "../../../lib/data/tables/iceberg/metadata.ts";
import { planFiles } from "../../../lib/data/tables/iceberg/plan-files.ts";
import { readManifestList } from "../../../lib/data/tables/iceberg/read-manifests.ts";
import type { BucketService } from "../world/bucket-service.ts";

export class Outside {
  /** By the key of each version of a table, the table's files as they were at its commit. Expiry deletes some later. */
  private readonly seen = new Map<string, Map<string, Uint8Array>>();

  constructor(private readonly bucket: BucketService) {
    bucket.watchers.push((key) => this.note(key));
  }

  /** The rows of each version that the table has had. It throws if one lacked a file, or a snapshot of the last does now. */
  async states<Row>(table: string): Promise<Row[][]> {
    const [versions, states] = [this.versions(table), [] as Row[][]];
    for (const [index, metadata] of versions.entries()) {
      const then = this.seen.get(keyOf(table, index + 1));
      states.push(await rowsOf<Row>((key) => then?.get(key), metadata, currentSnapshot(metadata)));
    }
    for (const metadata of versions.slice(-1))
      for (const snapshot of metadata.snapshots)
        await rowsOf((key) => this.bucket.find(key)?.bytes, metadata, snapshot);
    return states;
  }

  expire(table: string): void {
    this.commit(table, (metadata) => ({ ...metadata, snapshots: metadata.snapshots.slice(-1) }));
  }

  /** Says whether there was a table to empty. */
  empty(table: string): boolean {
    return this.add(table, () => ({ manifests: [] }));
  }

  /** A snapshot that changes nothing, and says that it may have, as a compaction does. */
  touch(table: string): boolean {
    return this.add(table, (head) => ({ ...head, summary: { ...head?.summary, operation: "replace" } }));
  }

  private add(table: string, contentOf: (head: Snapshot | undefined) => Partial<Snapshot>): boolean {
    return this.commit(table, (metadata) => {
      const [sequence, head] = [metadata["last-sequence-number"] + 1, currentSnapshot(metadata)];
      const own = { "snapshot-id": sequence, "parent-snapshot-id": head?.["snapshot-id"], "sequence-number": sequence };
      const snapshot = { ...contentOf(head), ...own, "timestamp-ms": metadata["last-updated-ms"] };
      return updated({ metadata }, { snapshots: [snapshot] });
    });
  }

  private note(key: string): void {
    const table = /^(.*)\/metadata\/v\d+\.metadata\.json$/.exec(key)?.[1];
    if (table) this.seen.set(key, new Map(this.bucket.under(`${table}/`).map((blob) => [blob.key, blob.bytes])));
  }

  private commit(table: string, change: (metadata: Metadata) => Metadata): boolean {
    const versions = this.versions(table);
    const last = versions.at(-1);
    if (!last) return false;
    const key = keyOf(table, versions.length + 1);
    this.bucket.set(key, Buffer.from(toJson(change(last))));
    this.note(key);
    return true;
  }

  private versions(table: string): Metadata[] {
    const versions: Metadata[] = [];
    for (;;) {
      const blob = this.bucket.find(keyOf(table, versions.length + 1));
      if (!blob) return versions;
      versions.push(parseMetadata(blob.bytes, blob.key));
    }
  }
}

function keyOf(table: string, version: number): string {
  return `${table}/metadata/v${version}.metadata.json`;
}

async function rowsOf<Row>(
  find: (key: string) => Uint8Array | undefined,
  metadata: Metadata,
  snapshot: Snapshot | undefined,
): Promise<Row[]> {
  const files = { get: async (key: string) => find(key) } as Blobs;
  const read = async (path: string) => parquetReadObjects({ file: new Uint8Array(await readFile(files, path)).buffer });
  const rows: Row[] = [];
  for (const { path, deletes } of await planFiles(files, metadata, await readManifestList(files, snapshot), {
    limits: [],
  })) {
    const gone = (await Promise.all(deletes.map((each) => read(each.path)))).flat();
    const isLive = (_: unknown, at: number) =>
      !gone.some(({ file_path, pos }) => file_path === path && Number(pos) === at);
    rows.push(...((await read(path)).filter(isLive) as Row[]));
  }
  return rows;
}
