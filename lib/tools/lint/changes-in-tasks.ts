import { canBothHappen, type Errand, goesWith, type Mistake, placeOf, type Read, type Write } from "./accesses.ts";
import { type Cell, Thing } from "./values.ts";

// A task or an `sc.once` changes its own copy of a variable. That does harm if someone else expects to see the change,
// or if a task's result depends on which records its thread happened to see before. A memo or a client does neither.

export function changesInTasks(errands: readonly Errand[]): Mistake[] {
  const cells = new Set(errands.flatMap(({ writes }) => writes.map(({ cell }) => cell)));
  return [...cells].flatMap((cell) => {
    const writes = cell.isTooBusy ? [] : cell.writes.filter(({ errand }) => errand);
    return [...new Set(writes.map(({ site }) => site))].flatMap((site) => {
      for (const write of writes.filter((each) => each.site === site)) {
        const read = cell.reads.find((each) => canBothHappen(write, each) && isMisled(each, write));
        if (read) return [{ site, problem: describe(write, read) }];
      }
      return [];
    });
  });
}

function isMisled(read: Read, write: Write): boolean {
  const own = read.cell.writes.filter(({ errand }) => errand === read.errand);
  if (write.isByPackage) {
    // Its caches and pools are its own affair. A count or a list that it hands to the body is not.
    const isHandedOver = !read.errand && (read.isUsed || !read.isByPackage) && read.time > write.time;
    return isHandedOver && !own.some(({ time }) => time > write.time) && gathers(write);
  }
  if (read.errand === write.errand) return write.errand?.method !== "sc.once" && carriesOver(read, write, own);
  if (read.time < write.time || isReset(read, own, write.time)) return false;
  if (read.errand && own.length > 0) {
    // It keeps the variable in its own way, which is judged apart. Only an `sc.once` has no other records to mislead it.
    return read.errand.method === "sc.once" && carriesOver(read, write, own);
  }
  if (read.isIdle) return false;
  // The body may use a memo, or a logger, through the same function as tasks do.
  const { owner } = read.cell;
  const all = owner instanceof Thing ? owner.whole.writes : own;
  const same = all.filter(({ errand, site }) => errand === read.errand && site === write.site);
  const isWhole = owner instanceof Thing && read.key === undefined;
  const fills = ({ time, arms }: Write): boolean =>
    time < read.time || arms.some(({ test }) => test.reads.includes(read));
  return !same.some((each) => each.fn === read.fn || (fills(each) && !isWhole && !gathers(write)));
}

/** Whether the reader has itself given the variable a new value, as for a buffer that is used again. */
function isReset(read: Read, own: readonly Write[], since: number): boolean {
  const { owner } = read.cell;
  const ofAll =
    owner instanceof Thing ? owner.whole.writes.filter(({ key, errand }) => !key && errand === read.errand) : [];
  const resets = [...own, ...ofAll].filter((write) => {
    const isAfresh = write.how === "remove" ? write.key === undefined : write.how === "assign" && !adds(write);
    const isSamePart = write.key === undefined || isSameKey(read, write) || (read.errand && !isByRecord(write));
    return isAfresh && isSamePart && write.time > since && write.time < read.time;
  });
  // Two on different sides of a branch are taken to cover it.
  const isSure = (write: Write): boolean => goesWith(write, read) || resets.some((each) => !canBothHappen(each, write));
  return resets.some((write) => !read.errand || isSure(write));
}

/** Whether what a task gives for one record depends on the records before it. */
function carriesOver(read: Read, write: Write, own: readonly Write[]): boolean {
  if (write.isOfRecord || isReset(read, own, read.errand?.began.time ?? 0)) return false;
  const isUndone = own.some((each) => each.time > write.time && /take|remove/.test(each.how) && goesWith(each, write));
  if (write.how === "append") {
    // A function over a whole partition can send what is left at its end.
    const isBatch = read.isHandedOn && !/Partition/.test(write.given?.method ?? "");
    return write.value.isRecord && !isUndone && (read.isUsed || isBatch);
  }
  if (!read.isUsed || write.how === "remove") return false;
  if (write.how === "take") return own.every(({ how }) => how === "take");
  // A table that grows as far as it is needed holds the same, whatever the records were.
  if (typeof write.key === "object" && !write.key.isRecord && !write.value.isRecord) return false;
  if (adds(write)) return !isUndone;
  const guard = write.arms.slice(write.errand?.began.arms.length).at(-1);
  const isGuarded = guard?.test.reads.some(({ cell }) => cell === write.cell) ?? false;
  // A flag, or a set of what has been seen.
  if (write.value.thing.constant)
    return (isGuarded || !guard) && own.every(({ value, how }) => value.thing.constant || how !== "assign");
  if (!write.value.isRecord) return false;
  if (isByRecord(write)) return !guard && !isSameKey(read, write) && !fetchesMissing(read, write);
  // A memo of one entry keeps its key in another variable.
  return (
    isGuarded || !(guard?.isEquality && guard.test.isRecord && guard.test.reads.some(({ cell }) => isChanged(cell)))
  );
}

/** As a memo does that looks up several keys, asks a service for those that it lacks, and then reads them all. */
function fetchesMissing(read: Read, write: Write): boolean {
  const isLookUp = ({ errand, key, time, isHandedOn }: Read): boolean =>
    errand === write.errand && key !== undefined && time < write.time && isHandedOn;
  return read.time > write.time && write.cell.reads.some(isLookUp);
}

/** As a count, a sum or a list does. */
function gathers(write: Write): boolean {
  return adds(write) || write.how === "append" || (isByRecord(write) && write.value.thing.constant !== undefined);
}

/** Whether the new value is worked out from the old. */
function adds(write: Write): boolean {
  const isOld = (read: Read): boolean =>
    read.cell === write.cell
      ? read.key === undefined || isSameKey(read, write)
      : read.cell.owner === write.cell.owner &&
        read.cell.owner instanceof Thing &&
        read.key !== undefined &&
        isSameKey(read, write);
  return write.value.operands.some((read) => read.errand === write.errand && isOld(read));
}

function isByRecord({ key }: Write): boolean {
  return typeof key === "object" && key.isRecord;
}

function isSameKey(read: Read, write: Write): boolean {
  const [one, other] = [read.key, write.key].map((key) => (typeof key === "object" ? key.thing : key));
  return one === other || (read.keyText !== undefined && read.keyText === write.keyText);
}

function isChanged(cell: Cell): boolean {
  return cell.writes.some(({ errand }) => errand);
}

function describe(write: Write, read: Read): string {
  const change = `The function given to ${write.given?.method} changes ${write.cell.name}, which is from outside it`;
  const reader = read.errand ? `the function given to ${read.given?.method}` : "the body";
  const missed = `${change}, and ${reader} reads it at ${placeOf(read.site)}.`;
  if (write.errand?.method === "sc.once") {
    return `${missed} Only one driver runs sc.once, so all others miss the change. Return the value from sc.once instead.`;
  }
  if (read.errand !== write.errand) {
    return `${missed} Each worker changes only its own copy. Count with sc.accumulator, or gather with collect or reduce.`;
  }
  return (
    `${change}, and depends on what earlier records left there. Each worker has its own copy, and sees only some ` +
    "records. Use distinct, zipWithIndex or reduceByKey, or a variable inside mapPartitions or foreachPartition."
  );
}
