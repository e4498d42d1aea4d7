import { inParallel } from "../../core/in-parallel.ts";
import type { Platform } from "../../core/ports.ts";
import { type Assignment, type Notice, SCHEDULER_ID } from "../../core/protocol/letters.ts";
import { encodeMessage } from "../../core/protocol/messages.ts";
import type { Progress } from "../../state/journal/journal.ts";
import { items, objects, partitions } from "../../state/layout.ts";
import { Mailbox } from "../../state/mailbox.ts";
import { type Patience, patientTable } from "../../state/patient-table.ts";
import { Records } from "../../state/records.ts";
import { sendReminder } from "../../state/reminders.ts";
import { assignmentOf } from "./assignments.ts";
import { TICK_MS } from "./liveness.ts";
import type { SchedulerCommand, SchedulerState } from "./scheduler-state.ts";

/** Among thousands of calls to a busy table, some are unlucky for longer than its client tries. */
const PATIENCE: Patience = { pauseMs: () => 0, goesOn: (refusedForMs) => refusedForMs < 20_000 };

/** Does what a committed round decided. Each command is safe to repeat, even late. */
export async function carryOut(
  base: Platform,
  commands: readonly SchedulerCommand[],
  state: SchedulerState,
  sequence: number,
  progress: Progress,
): Promise<void> {
  const platform = { ...base, table: patientTable(base, PATIENCE) };
  const { table, launcher, monitor, driverQueue, offersQueue } = platform;
  // The sequence keeps a paused scheduler from overwriting a newer assignment.
  const assign = (executorId: string, assignment: Assignment): Promise<boolean> =>
    new Records(platform).putIfNewer(items.assignment(executorId), assignment, {
      version: sequence,
      writer: SCHEDULER_ID,
    });
  const wake = (runId: string): Promise<void> => driverQueue.send(encodeMessage({ type: "WakeDriver", runId }));
  const notified = new Set<string>();

  const act = async (command: SchedulerCommand): Promise<unknown> => {
    switch (command.type) {
      case "StartExecutor":
        // A refused launch is only logged. Like one that never starts, it is handled by the launch timeout.
        return launcher
          .launch(encodeMessage({ ...command, type: "LaunchExecutor" }))
          .catch((error) => monitor.log("error", "Could not start an executor", { error: String(error) }));
      case "Assign":
        return assign(command.executorId, assignmentOf(state, command.executorId, command.slots));
      case "Dismiss": {
        const { executorId, shard, runId, lost } = command;
        if (lost) monitor.log("info", "Executor lost", { ...(runId && { runId }), executorId, cause: lost });
        if (lost) monitor.count("ExecutorsLost");
        // Write the dismissal before deleting the heartbeat. A duplicate launch that claims the freed id then finds
        // that it is not wanted.
        await assign(executorId, { type: lost ? "Reregister" : "Retire" });
        return table.delete([items.heartbeat(shard, executorId)]);
      }
      case "Notify": {
        const { runId, number, notice } = command;
        notified.add(runId);
        const letter = { sender: SCHEDULER_ID, number, news: [notice] };
        await new Mailbox<Notice>(platform, partitions.notices(runId)).post(letter, objects.notices(runId));
        return notice.type === "Removed" ? sendReminder(platform, runId) : undefined;
      }
      case "WakeDriver":
        return wake(command.runId);
      case "ArmTimer":
        return offersQueue.send(encodeMessage({ type: "ReviveOffers", dueAt: command.dueAt }), TICK_MS / 1000);
      case "ArmSpareTimer":
        return offersQueue.send(encodeMessage({ type: "ReviveOffers" }), command.delaySeconds);
    }
  };
  await inParallel([...commands.entries()], async ([index, command]) => {
    // A notice is not done with until its driver has been woken.
    if (command.type === "Notify" || !progress.isDone(index)) await act(command);
    progress.noteDone(index);
  });
  await inParallel([...notified], wake);
}
