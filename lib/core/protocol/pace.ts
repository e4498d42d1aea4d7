/** Up to this many, executors report and poll as often as the settings say. */
const SMALL_CLUSTER = 250;
/** From this many on, the pace is at its slowest. */
export const LARGE_CLUSTER = 750;

/**
 * Every report, poll and heartbeat goes through one table, and all but the polls through one scheduler. So in a larger
 * cluster executors queue this many times as much work, and are in touch that much less often.
 */
export function stretchFor(executors: number): number {
  return Math.max(1, Math.min(executors, LARGE_CLUSTER) / SMALL_CLUSTER);
}
