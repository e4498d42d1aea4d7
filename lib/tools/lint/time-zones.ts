import { canBothHappen, type Mistake } from "./accesses.ts";
import type { Rehearsal } from "./rehearsal.ts";

/** A time zone stays with the worker, and every date reads it. So it can be set only before any work is handed out. */
export function lateTimeZones({ globals, errands }: Rehearsal): Mistake[] {
  const environment = globals.find("process")?.value?.thing.cells.get("env")?.value;
  const problem =
    "This sets the time zone for some workers, and for whatever runs there next. Set process.env.TZ once, at the " +
    "top of the file, or give Intl.DateTimeFormat a timeZone.";
  return (environment?.thing.cells.get("TZ")?.writes ?? [])
    .filter((write) => errands.some(({ began }) => began.time < write.time && canBothHappen(began, write)))
    .map(({ site }) => ({ site, problem }));
}
