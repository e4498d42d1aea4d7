import { existsSync } from "node:fs";
import { copyFile, link, mkdir, readdir, rename } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { items, objects } from "../../state/layout.ts";
import type { MemoryTable } from "./memory-table.ts";
import type { RunPaths } from "./run-folder.ts";
import { TableLogReader } from "./table-log.ts";

/**
 * Each local run has its own table and bucket. So a retry's are filled with what a stack's would hold: the earlier
 * runs' records, and their scratch data, which now belongs to the retry. Safe to repeat until the retry begins.
 */
export async function inheritRun(from: RunPaths, to: RunPaths, table: MemoryTable): Promise<void> {
  for (const change of new TableLogReader(from.table).read().changes) {
    if (change.pk.startsWith(items.spec("").pk)) table.apply(change);
  }
  for (const entry of await readdir(from.blobs, { recursive: true, withFileTypes: true })) {
    const source = join(entry.parentPath, entry.name);
    const key = relative(from.blobs, source).replaceAll("\\", "/");
    const target = join(to.blobs, key);
    if (!entry.isFile() || key.startsWith(objects.taskLogs("").slice(0, -1)) || existsSync(target)) continue;
    await mkdir(dirname(target), { recursive: true });
    const isHandedOver = [objects.scratch("").slice(0, -1), objects.leftovers].some((folder) => key.startsWith(folder));
    await (isHandedOver ? rename(source, target) : link(source, target).catch(() => copyFile(source, target)));
  }
}
