// Another engine's view of the simulated tables. It takes no time, and meets no fault.
import { parquetReadObjects } from "hyparquet";
import type { Blobs } from "../../../lib/core/ports.ts";
import { updated } from "../../../lib/data/tables/iceberg/catalogs/catalog.ts";
import {
  currentSnapshot,
  type Metadata,
  parseMetadata,
  readFile,
  toJson,
} from "../../../lib/data/tables/iceberg/metadata.ts";
import { planFiles } from "../../../lib/data/tables/iceberg/plan-files.ts";
import { readManifestList } from "../../../lib/data/tables/iceberg/read-manifests.ts";
import type { BucketService } from "../world/bucket-service.ts";

export interface Row {
  readonly id: number;
  readonly doomed: boolean;
}

export class Outside {
  constructor(private readonly bucket: BucketService) {}

  /** The rows of each version that the table has had. It throws if one lacks a file. */
  async states(table: string): Promise<Row[][]> {
    const files = { get: async (key: string) => this.bucket.find(key)?.bytes } as Blobs;
    const states: Row[][] = [];
    for (const metadata of this.versions(table)) {
      const planned = await planFiles(files, metadata, await readManifestList(files, currentSnapshot(metadata)), {
        limits: [],
      });
      const rows: Row[] = [];
      for (const { path } of planned)
        rows.push(
          ...((await parquetReadObjects({ file: new Uint8Array(await readFile(files, path)).buffer })) as Row[]),
        );
      states.push(rows);
    }
    return states;
  }

  expire(table: string): void {
    this.commit(table, (metadata) => ({ ...metadata, snapshots: metadata.snapshots.slice(-1) }));
  }

  /** Says whether there was a table to empty. */
  empty(table: string): boolean {
    return this.commit(table, (metadata) => {
      const sequence = metadata["last-sequence-number"] + 1;
      const parent = currentSnapshot(metadata)?.["snapshot-id"];
      const own = { "snapshot-id": sequence, "parent-snapshot-id": parent, "sequence-number": sequence };
      const snapshot = { ...own, "timestamp-ms": metadata["last-updated-ms"], manifests: [] };
      return updated({ metadata }, { snapshots: [snapshot] });
    });
  }

  private commit(table: string, change: (metadata: Metadata) => Metadata): boolean {
    const versions = this.versions(table);
    const last = versions.at(-1);
    if (last) this.bucket.set(keyOf(table, versions.length + 1), Buffer.from(toJson(change(last))));
    return last !== undefined;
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
