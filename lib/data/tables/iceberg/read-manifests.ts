import { FlintworkError } from "../../../core/errors.ts";
import { inParallel } from "../../../core/in-parallel.ts";
import type { Blobs } from "../../../core/ports.ts";
import { bufferOf } from "../../codec/bytes.ts";
import { readAvro } from "./avro.ts";
import { type ContentFile, DATA, DELETED, type Entry, FIELD_NAMES, type Manifest } from "./manifest-schemas.ts";
import { readFile, type Snapshot } from "./metadata.ts";
import type { Partitioner } from "./partitioning.ts";
import { kindOf, type Type } from "./schema.ts";
import { fromBigEndian, isFloat, type Value } from "./values.ts";

/** Each holds up to thousands of entries while it is read. */
export const PARALLEL_MANIFESTS = 12;

type StoredValue = bigint | number | boolean | string | Buffer | null | undefined;

interface StoredEntry extends Partial<Omit<Entry, "data_file">> {
  readonly status: number;
  readonly data_file: Omit<ContentFile, "partition"> & { readonly partition: Readonly<Record<string, StoredValue>> };
}

/** What version 1 leaves out. */
const UNSEQUENCED = { content: DATA, sequence_number: 0, min_sequence_number: 0 };

export function refuseEncrypted(location: string, key: unknown): void {
  if (key) throw new FlintworkError(`${location} is encrypted. Iceberg's own encryption is not supported.`);
}

/** Those that hold any live file. */
export async function readManifestList(
  files: Blobs,
  snapshot: Snapshot | undefined,
  wantsAll?: "empty ones too",
): Promise<Manifest[]> {
  const location = snapshot?.["manifest-list"];
  if (!snapshot) return [];
  if (location === undefined) return inParallel(snapshot.manifests ?? [], (path) => unlisted(files, path, snapshot));
  refuseEncrypted(location, snapshot["key-id"]);
  const { records } = await readAvro<Manifest>(bufferOf(await readFile(files, location)), FIELD_NAMES, location);
  // As plain objects, which a step can record.
  return records
    .map((each) => ({
      ...UNSEQUENCED,
      ...each,
      partitions: each.partitions?.map((summary) => ({ ...summary })) ?? null,
    }))
    .filter((each) => wantsAll || filesIn(each) !== 0);
}

async function unlisted(files: Blobs, path: string, snapshot: Snapshot): Promise<Manifest> {
  const bytes = bufferOf(await readFile(files, path));
  const { header } = await readAvro(bytes, FIELD_NAMES, path);
  return {
    ...UNSEQUENCED,
    manifest_path: path,
    manifest_length: bytes.length,
    partition_spec_id: Number(header["partition-spec-id"] ?? 0),
    added_snapshot_id: BigInt(snapshot["snapshot-id"]),
  };
}

/** The live ones. NaN if the list does not say. */
export function filesIn(manifest: Manifest): number {
  return (manifest.added_files_count ?? Number.NaN) + (manifest.existing_files_count ?? Number.NaN);
}

/** Its live entries, with what they inherit. */
export async function readManifest(files: Blobs, manifest: Manifest, spec: readonly Partitioner[]): Promise<Entry[]> {
  const { manifest_path: path, sequence_number: inherited } = manifest;
  refuseEncrypted(path, manifest.key_metadata);
  const { records } = await readAvro<StoredEntry>(bufferOf(await readFile(files, path)), FIELD_NAMES, path);
  const live = records.filter(({ status }) => status !== DELETED);
  // Avro has no mark at its end, so a file that is cut between two blocks looks whole.
  if (live.length < filesIn(manifest)) throw new FlintworkError(`${path} is cut short.`);
  return live.map(({ status, data_file: file, ...entry }) => ({
    status,
    snapshot_id: entry.snapshot_id ?? manifest.added_snapshot_id,
    sequence_number: entry.sequence_number ?? inherited,
    file_sequence_number: entry.file_sequence_number ?? inherited,
    data_file: {
      ...file,
      content: file.content ?? DATA,
      partition: spec.map(({ "field-id": id, name, type }) => {
        const key = [`f${id}`, name].find((each) => Object.hasOwn(file.partition, each));
        if (key === undefined) throw new FlintworkError(`${path} lacks the partition field ${name}.`);
        return toValue(file.partition[key], type ?? "");
      }),
    },
  }));
}

function toValue(stored: StoredValue, type: Type): Value | null {
  if (stored === null || stored === undefined) return null;
  if (typeof stored === "object") return kindOf(type) === "decimal" ? fromBigEndian(stored) : stored;
  if (typeof stored === "string")
    return type === "uuid" ? Buffer.from(stored.replaceAll("-", ""), "hex") : Buffer.from(stored);
  return typeof stored === "number" && (isFloat(type) || !Number.isInteger(stored)) ? stored : BigInt(stored);
}
