/** Where a task would like to run. */
export type TaskLocation =
  | { readonly type: "host"; readonly host: string }
  | { readonly type: "hdfsCache"; readonly host: string }
  | { readonly type: "executorCache"; readonly host: string; readonly executorId: string };

/** Reads Spark's spellings: `host`, `hdfs_cache_host` and `executor_host_id`. */
export function parseTaskLocation(text: string): TaskLocation {
  const [, cachedOn] = /^hdfs_cache_(.*)$/.exec(text) ?? [];
  if (cachedOn !== undefined) return { type: "hdfsCache", host: cachedOn };
  const [, host, executorId] = /^executor_([^_]*)_(.*)$/.exec(text) ?? [];
  if (host !== undefined && executorId !== undefined) return { type: "executorCache", host, executorId };
  return { type: "host", host: text };
}

export function executorLocation(host: string, executorId: string): string {
  // The first underscore ends the host when this is parsed, so the host must have none.
  return `executor_${host.replaceAll("_", "-")}_${executorId}`;
}
