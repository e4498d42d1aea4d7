import { admitWarning, type RunWarning } from "../../../core/protocol/warnings.ts";
import type { FinishedTask, Remarks } from "../../../core/protocol/work.ts";

/** Whether a map task is worth remembering even when its output is gone. */
export function hasMoreThanOutput({ accumulators, warnings, skipped }: FinishedTask): boolean {
  return Boolean(accumulators ?? warnings ?? skipped);
}

/** What these tasks have said together, within the limits of a run's warnings. */
export function remarksOf(tasks: Iterable<Remarks>): Remarks {
  const warnings: RunWarning[] = [];
  const skipped = { recordsSkipped: 0, filesSkipped: 0 };
  for (const task of tasks) {
    for (const warning of task.warnings ?? []) {
      const admitted = admitWarning(warnings, warning);
      if (admitted) warnings.push(admitted);
    }
    skipped.recordsSkipped += task.skipped?.recordsSkipped ?? 0;
    skipped.filesSkipped += task.skipped?.filesSkipped ?? 0;
  }
  return {
    ...(warnings.length > 0 && { warnings }),
    ...(skipped.recordsSkipped + skipped.filesSkipped > 0 && { skipped }),
  };
}
