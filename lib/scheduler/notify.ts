import type { Notice } from "../protocol/letters.ts";
import type { OfferRound, ScheduledRun } from "./cluster-state.ts";

export function notifyDriver(round: OfferRound, run: ScheduledRun, notice: Notice): void {
  round.record({ type: "DriverRung", runId: run.id, withLetter: true });
  round.send({ type: "Notify", runId: run.id, number: run.noticesSent, notice });
}
