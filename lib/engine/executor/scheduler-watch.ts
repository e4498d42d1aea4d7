import type { Platform } from "../../core/ports.ts";
import { encodeMessage } from "../../core/protocol/messages.ts";
import { leaseKey } from "../../state/journal/lease.ts";
import { SCHEDULER_STREAM } from "../../state/layout.ts";
import type { Pace } from "./pace.ts";

/** In a small cluster. All look at one item, which can be read 3,000 times a second. */
const LOOK_EVERY_MS = 2500;
/** Together these checks outlast a dead scheduler's lease. After that, a wake-up message is sure to be answered. */
const SILENT_LOOKS = 3;

/**
 * Resolves to true if the scheduler has not run, despite wake-up messages, for as long as this executor has been idle.
 * The executor may then be using the concurrency that the scheduler needs. Resolves to false on `stop`.
 */
export async function schedulerFallsSilent(
  { table, offersQueue, clock }: Platform,
  pace: Pick<Pace, "stretch">,
  isIdle: () => boolean,
  stop: AbortSignal,
): Promise<boolean> {
  // A scheduler that runs writes its lease at least every two seconds.
  const look = async (): Promise<string | undefined> => {
    const lease = await table.get(leaseKey(SCHEDULER_STREAM)).catch(() => undefined);
    return lease && `${lease.version} ${lease.body.join()}`;
  };
  let seen: string | undefined;
  for (let silentLooks = 0; ; ) {
    await clock.sleep(LOOK_EVERY_MS * pace.stretch, stop);
    if (stop.aborted) return false;
    const before = seen;
    seen = isIdle() ? await look() : undefined;
    silentLooks = seen !== undefined && seen === before && isIdle() ? silentLooks + 1 : 0;
    if (silentLooks === SILENT_LOOKS) return true;
    if (silentLooks > 0) await offersQueue.send(encodeMessage({ type: "ReviveOffers" })).catch(() => {});
  }
}
