import { messageOf } from "../../core/errors.ts";
import type { Platform, QueueHandler } from "../../core/ports.ts";
import { type DriverMessage, decodeBatch, encodeMessage } from "../../core/protocol/messages.ts";
import { Recent } from "../../core/recent.ts";
import { RunStore } from "../../state/run-store.ts";
import type { SandboxFactory } from "../replay/sandbox.ts";
import type { DriverCall } from "./driver-program.ts";
import { RunDriver } from "./run-driver.ts";

/** How many runs' drivers stay in memory. Each may hold a thread with a suspended program. */
const WARM_RUNS = 4;
/** Past this, or a sixth of its time, an invocation passes its work on to a fresh one. */
const KEEP_GOING_MS = 20_000;

interface Addressed {
  readonly index: number;
  readonly message: DriverMessage;
}

/** The driver function. It serves the runs of a batch one after another. */
export function createDriver(platform: Platform, createSandbox: SandboxFactory): QueueHandler {
  const { clock, driverQueue, monitor } = platform;
  const store = new RunStore(platform);
  const warm = new Recent<RunDriver>(WARM_RUNS, (driver) => driver.close());

  async function serve(runId: string, messages: readonly DriverMessage[], call: DriverCall): Promise<void> {
    const driver = warm.get(runId, () => new RunDriver(platform, createSandbox, runId));
    for (const message of messages) if (message.type === "Cancel") await store.postCancel(runId, message.target);
    const start = messages.find((message) => message.type === "StartRun");
    const inTime = clock.now() <= call.lastTurnAt;
    if (inTime && (await driver.drive(start?.run, call))) return;
    await driverQueue.send(encodeMessage(start ?? { type: "WakeDriver", runId }), inTime ? 1 : 0);
  }

  return async (bodies, invocation) => {
    const { messages, unread } = decodeBatch<DriverMessage>(bodies);
    const now = clock.now();
    const call = { ...invocation, lastTurnAt: now + Math.min(KEEP_GOING_MS, (invocation.deadline - now) / 6) };
    const again = [...unread];
    for (const [runId, batch] of byRun(messages)) {
      const forRun = batch.map(({ message }) => message);
      try {
        await serve(runId, forRun, call);
      } catch (error) {
        monitor.log("error", "A driver's round failed", { runId, error: messageOf(error) });
        again.push(...batch.map(({ index }) => index));
        // The messages come back only after their visibility timeout. So after a first failure, send copies that arrive
        // sooner.
        for (const message of forRun.filter(({ retry }) => !retry)) {
          await driverQueue.send(encodeMessage({ ...message, retry: true }), 1).catch(() => {});
        }
      }
    }
    return again;
  };
}

function byRun(messages: readonly Addressed[]): Map<string, Addressed[]> {
  const batches = new Map<string, Addressed[]>();
  for (const each of messages) {
    const runId = each.message.type === "StartRun" ? each.message.run.id : each.message.runId;
    batches.set(runId, [...(batches.get(runId) ?? []), each]);
  }
  return batches;
}
