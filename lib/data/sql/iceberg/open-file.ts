import type { BlobInfo } from "../../../core/ports.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import { isS3 } from "../../paths.ts";
import { keyOf, missingFile } from "../../tables/iceberg/metadata.ts";
import { copyFooter, readFooter } from "../sparse-file.ts";
import type { LocalFile } from "./stored-fields.ts";

export interface OpenFile extends LocalFile {
  /** Where the bytes of the local copy begin, if it is one. */
  readonly copiedFrom?: number;
}

/**
 * Asks the store instead of trusting the manifest. A manifest has no ETag, which the footer cache needs, and some
 * writers record the wrong size.
 */
export async function findFile(location: string, task: TaskScope): Promise<BlobInfo> {
  const file = await task.files.head(keyOf(location));
  if (!file) throw missingFile(location);
  return file;
}

/** Brings a Parquet file's footer to this disk. */
export async function openFile(location: string, task: TaskScope): Promise<OpenFile> {
  const file = await findFile(location, task);
  if (!isS3(file.key)) return { file, path: file.key };
  const path = task.scratchFile();
  return { file, path, copiedFrom: copyFooter(file, await readFooter(file, task), path) };
}
