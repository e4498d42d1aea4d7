/**
 * Saves to one folder publish one at a time. A save puts its claim there, then lists the marks, and has the folder if it
 * finds no other. Of two that try at once, at least one sees the other. This needs no conditional write and no shared
 * table, so it holds between a laptop and a stack.
 *
 * A save that finds a rival takes its claim back, and waits. If the rival is dead, its claim is deleted, which stops it
 * for good, or its open publish is finished.
 */
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { toStored } from "../../../stored.ts";
import { Waiting } from "../../../turns.ts";
import { finishPublish } from "./carry-out-plan.ts";
import { claimKey, isAlive, type Mark, marksAbove, marksIn } from "./marks.ts";
import { planKey } from "./plan.ts";

export interface Save {
  readonly id: string;
  readonly folder: string;
  readonly staging: string;
}

/** Returns the claim, and the rivals that keep it from counting. */
export function claimFolder(steps: Steps, save: Save, waiting: Waiting): Promise<{ claim: string; rivals: Mark[] }> {
  const { id, folder, staging } = save;
  const { tries, delaySeconds } = waiting;
  const step = async ({ files }: StepIo): Promise<{ claim: string; rivals: Mark[] }> => {
    const claim = claimKey(folder, steps.runId, id, tries);
    const findRivals = async (): Promise<Mark[]> =>
      (await Promise.all([marksIn(files, folder), marksAbove(files, folder)]))
        .flat()
        .filter((mark) => mark.save !== id);
    // A save that is already waiting looks before it claims, so that waiting saves do not keep blocking each other.
    const rivals = tries > 0 ? await findRivals() : [];
    if (rivals.length > 0) return { claim, rivals };
    await files.put(claim, toStored({ plan: planKey(staging, claim) }));
    return { claim, rivals: await findRivals() };
  };
  return steps.step("claim output", [], step, delaySeconds > 0 ? waiting.for(folder) : { atomic: true });
}

/** Withdraws `claim`, clears away the rivals that are dead, and sets how long to wait for the others. */
export async function giveWay(steps: Steps, rivals: readonly Mark[], waiting: Waiting, claim?: string): Promise<void> {
  const step = async (io: StepIo): Promise<boolean[]> => {
    if (claim !== undefined) await io.files.delete([claim]);
    const alive = await Promise.all(rivals.map((mark) => isAlive(steps, io, mark, waiting)));
    await io.files.delete(rivals.filter((mark, index) => !alive[index] && !mark.isOpen).map(({ key }) => key));
    return alive;
  };
  const alive = await steps.step("wait for output", [], step, { atomic: true });
  for (const [index, mark] of rivals.entries()) if (mark.isOpen && !alive[index]) await finishPublish(steps, mark);
  if (alive.includes(true)) waiting.pause(rivals);
  else waiting.goOn();
}

/** Returns once a save has either published all of its files or lost its claim. */
export async function outlast(steps: Steps, { id, folder }: Omit<Save, "staging">): Promise<void> {
  for (const waiting = new Waiting(id); ; ) {
    const find = async ({ files }: StepIo): Promise<Mark[]> =>
      (await marksIn(files, folder)).filter((mark) => mark.save === id);
    const marks = await steps.step("find earlier append", [], find, waiting.for(folder));
    if (marks.length === 0) return;
    await giveWay(steps, marks, waiting);
  }
}
