import { gunzipSync, gzipSync } from "node:zlib";
import type { SharedStore } from "../../core/ports.ts";
import type { InputFile } from "../paths.ts";
import { fromStored, toStored } from "../stored.ts";
import { type Batch, objectKeys, requireObject } from "./bookmark.ts";

export interface BatchFile extends InputFile {
  /** The run itself appended this file, as part of another batch. It is deleted if that batch is taken over. */
  readonly isUnsettled?: boolean;
  /** An earlier run tried to deliver it and did not finish. */
  readonly isOwed?: boolean;
}

export function storeFiles(
  shared: SharedStore,
  name: string,
  token: string,
  files: readonly BatchFile[],
): Promise<void> {
  return shared.putObject(objectKeys.files(name, token), gzipSync(toStored({ files }), { level: 1 }));
}

export async function filesOf(shared: SharedStore, name: string, batch: Batch | undefined): Promise<BatchFile[]> {
  if (!batch) return [];
  const key = objectKeys.files(name, batch.token);
  return fromStored<{ files: BatchFile[] }>(gunzipSync(await requireObject(shared, name, key)), key).files;
}
