import { notifyDriver, type ScheduledRun, type SchedulerRound } from "./scheduler-state.ts";

/** Drivers are woken this often. Otherwise a run whose driver died would wait for its message's visibility timeout. */
const WAKE_DRIVER_EVERY_MS = 10_000;
/** Shorter than the timer's period, so that every tick checks. */
const LOOK_EVERY_MS = 900;

/** Admits waiting runs in order while there are places, but only one at a time of a group of uploads. */
export function admitRuns(round: SchedulerRound, maxActiveRuns: number): void {
  const runs = [...round.state.runs.values()];
  const busyGroups = new Set(runs.flatMap(({ phase, group }) => (phase === "active" ? (group ?? []) : [])));
  let places = maxActiveRuns - runs.filter(holdsPlace).length;
  for (const run of runs) {
    if (places <= 0) return;
    if (run.phase !== "waiting" || (run.group !== undefined && busyGroups.has(run.group))) continue;
    if (run.group !== undefined) busyGroups.add(run.group);
    round.record({ type: "RunAdmitted", runId: run.id });
    notifyDriver(round, run, { type: "Admitted" });
    places--;
  }
}

/**
 * Of the runs that are parked on one bookmark, only the first is woken to check it, so the others cost nothing. It
 * resumes without waiting for a place, because the active runs may be waiting for it. That can leave more runs active
 * than `maxActiveRuns`, and then no more are woken.
 */
export function wakeDrivers(round: SchedulerRound, maxActiveRuns: number): void {
  const runs = [...round.state.runs.values()];
  const isOverfull = runs.filter(holdsPlace).length > maxActiveRuns;
  const lookEveryMs = round.facts.some(({ type }) => type === "RunRemoved") ? 0 : LOOK_EVERY_MS;
  const bookmarks = new Set<string>();
  for (const run of runs) {
    const { phase, parkedOn, driverRungAt } = run;
    if (phase !== "active") continue;
    if (parkedOn !== undefined && bookmarks.has(parkedOn)) continue;
    if (parkedOn !== undefined) bookmarks.add(parkedOn);
    const everyMs = parkedOn === undefined ? WAKE_DRIVER_EVERY_MS : isOverfull ? Infinity : lookEveryMs;
    if (round.at - driverRungAt < everyMs) continue;
    round.record({ type: "DriverRung", runId: run.id, withLetter: false });
    round.send({ type: "WakeDriver", runId: run.id });
  }
}

export function holdsPlace({ phase, parkedOn }: ScheduledRun): boolean {
  return phase !== "waiting" && parkedOn === undefined;
}
