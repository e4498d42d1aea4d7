/**
 * The simulator's picture of AWS: us-east-1, arm64, on-demand. The limits are published ones, and the
 * prices are those of `lib/tools/history/cost.ts`. Published too are the latencies of `queuePickUp` and S3; the others
 * are assumptions.
 */

/** Log-normal, in milliseconds. */
export const LATENCY = {
  tableRead: { median: 4, p99: 20 },
  tableWrite: { median: 6, p99: 30 },
  queueSend: { median: 10, p99: 50 },
  queuePickUp: { median: 16, p99: 105 },
  blobRead: { median: 100, p99: 200 },
  blobWrite: { median: 100, p99: 200 },
  invoke: { median: 20, p99: 80 },
  /** From an accepted asynchronous Invoke to its function. */
  asyncStart: { median: 30, p99: 300 },
  coldStart: { median: 400, p99: 1000 },
  threadStart: { median: 60, p99: 150 },
} as const;

export const LIMITS = {
  itemBytes: 400 * 1024,
  partitionKeyBytes: 2048,
  sortKeyBytes: 1024,
  queryPageBytes: 2 ** 20,
  partitionWriteUnitsPerSecond: 1000,
  partitionReadUnitsPerSecond: 3000,
  /** What a new on-demand table can take. */
  tableWriteUnitsPerSecond: 4000,
  tableReadUnitsPerSecond: 12_000,
  messageBytes: 2 ** 20,
  messageDelaySeconds: 900,
  /** A queue's trigger begins with this many invocations at once, and adds 300 a minute while messages wait. */
  firstPollers: 5,
  pollersAddedPerSecond: 5,
  invokePayloadBytes: 2 ** 20,
  coldStartsPerTenSeconds: 1000,
  blobKeyBytes: 1024,
  /** S3's rates are for each prefix. A whole bucket is taken as one prefix, which is the worst case. */
  blobWritesPerSecond: 3500,
  blobReadsPerSecond: 5500,
  networkBytesPerSecond: 78e6,
} as const;
