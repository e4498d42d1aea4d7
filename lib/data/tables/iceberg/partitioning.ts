// Partition specs. The transforms themselves are SQL, in `lib/data/sql/iceberg/transforms.ts`.
import { allPathsOf, type Metadata, type PartitionField, specOf } from "./metadata.ts";
import type { Field, Type } from "./schema.ts";

const TIMES = ["date", "timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"];
const HASHED = ["int", "long", "decimal", "time", "string", "uuid", "fixed", "binary", ...TIMES];

/** The kinds of type that each transform takes. */
export const TRANSFORMS: Readonly<Record<string, readonly string[]>> = {
  identity: ["boolean", "float", "double", ...HASHED],
  bucket: HASHED,
  truncate: ["int", "long", "decimal", "string", "binary"],
  year: TIMES,
  month: TIMES,
  day: TIMES,
  hour: TIMES.slice(1),
};

/** A partition field, with all that follows from its table. */
export interface Partitioner extends PartitionField {
  /** Absent if no schema has it any more. */
  readonly source: readonly Field[] | undefined;
  /** That of its values. Absent if the source or the transform is unknown. */
  readonly type: Type | undefined;
}

export function partsOf(transform: string): { name: string; width: number } {
  const [, name = transform, width] = /^(\w+)\[(\d+)\]$/.exec(transform) ?? [];
  return { name, width: Number(width) };
}

export function partitionersOf(metadata: Metadata, specId?: number, paths = allPathsOf(metadata)): Partitioner[] {
  return specOf(metadata, specId).fields.map((field) => {
    const source = paths.get(field["source-id"]);
    return { ...field, source, type: resultType(partsOf(field.transform).name, source?.at(-1)?.type) };
  });
}

function resultType(transform: string, source: Type | undefined): Type | undefined {
  if (transform === "void") return source ?? "int";
  if (!Object.hasOwn(TRANSFORMS, transform)) return undefined;
  return transform === "identity" || transform === "truncate" ? source : transform === "day" ? "date" : "int";
}
