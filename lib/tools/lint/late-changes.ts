import { canBothHappen, type Errand, type Given, type Mistake, placeOf, type Read, type Write } from "./accesses.ts";
import type { Rehearsal } from "./rehearsal.ts";

// Tasks use the value that a variable has when the body next waits after their action, and a shuffle is written once.
// So a change by the body can reach functions that it was not meant for, or miss those that it was.

export function lateChanges({ errands, reuses, givens }: Rehearsal): Mistake[] {
  /** When a function is given again, as in a loop, the changes between are for the new RDD. */
  const repeatsOf = (given: Given | undefined): Given[] =>
    givens.filter((each) => each !== given && each.fn !== undefined && each.fn === given?.fn);
  const mistakes: Mistake[] = [];
  const report = ({ site, cell }: Write, problem: string): unknown =>
    mistakes.push({ site, problem: `This changes ${cell.name}${problem}` });

  for (const errand of errands) {
    const action = `the ${errand.method} at ${placeOf(errand.began.site)}`;
    for (const read of errand.reads) {
      const { given } = read;
      for (const write of changesTo(read)) {
        const isBetween = (again: Given): boolean =>
          given !== undefined && given.time < write.time && write.time < again.time && again.time < errand.began.time;
        if (write.pending.includes(errand)) {
          report(write, ` after ${action} has begun, so that would use the new value. Await it first, or ${COPY}.`);
        } else if (read.cell.key !== undefined && repeatsOf(given).some(isBetween)) {
          const use = `the function given to ${given?.method} at ${placeOf(read.site)}`;
          report(
            write,
            ` between two RDDs that ${use} is for. In ${action}, both would use the last value. Instead, ${COPY}.`,
          );
        }
      }
    }
  }
  for (const reuse of reuses) {
    for (const read of reuse.reads) {
      const isInLoop = reuse.method !== "sc.lazy" && repeatsOf(read.given).length > 0;
      for (const write of isInLoop ? [] : changesTo(read)) {
        if (write.time < read.time || write.time > reuse.time || !canBothHappen(write, reuse)) continue;
        const [kept, remedy] =
          reuse.method === "sc.lazy"
            ? ["what sc.lazy made", "Call sc.lazy again for the new value"]
            : [`what ${reuse.method} computed`, "Make the RDD again for the new value"];
        report(
          write,
          `, but the action at ${placeOf(reuse.site)} would reuse ${kept} with the old value. ${remedy}, or, to keep the old, ${COPY}.`,
        );
      }
    }
  }
  return mistakes;
}

const COPY = "give the function a const that holds the value";

/** The body's. An errand that fills a variable for itself, as a memo, does not depend on what the body puts there. */
function changesTo(read: Read): Write[] {
  const { cell, errand } = read;
  if (cell.isTooBusy || read.isIdle || read.isUnsure || read.isByPackage || keeps(errand, read)) return [];
  return cell.writes.filter((write) => !write.errand && !write.isByPackage && canBothHappen(write, read));
}

function keeps(errand: Errand | undefined, { cell }: Read): boolean {
  return cell.writes.some((write) => write.errand === errand);
}
