import type { Platform } from "../../core/ports.ts";
import { senders } from "../../core/protocol/letters.ts";
import { encodeMessage } from "../../core/protocol/messages.ts";
import { leaseKey } from "../../state/journal/lease.ts";
import { objects, partitions, runStream, SCHEDULER_STREAM } from "../../state/layout.ts";
import { Mailbox } from "../../state/mailbox.ts";

/**
 * For a backend that holds every function in one process, when that has died and started again.
 * Its leases, executors and queued messages are known to be gone, so no timeout need be waited out.
 */
export async function announceRestart(platform: Platform, runId: string): Promise<void> {
  const { table, clock, offersQueue, driverQueue } = platform;
  await table.delete([leaseKey(SCHEDULER_STREAM), leaseKey(runStream(runId))]);
  const letter = { sender: senders.restart(clock.uniqueId()), number: 1, news: [] };
  await new Mailbox(platform, partitions.inbox(0)).post(letter, objects.reports);
  // Replaces the timer message that was lost.
  await offersQueue.send(encodeMessage({ type: "ReviveOffers", dueAt: Number.MAX_SAFE_INTEGER }));
  await driverQueue.send(encodeMessage({ type: "WakeDriver", runId }));
}
