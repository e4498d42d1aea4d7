import { PermanentError } from "../../../../core/errors.ts";
import type { Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import type { Waiting } from "../../../turns.ts";

/**
 * A small file that a save keeps in its destination, where any reader or writer finds it, of any deployment.
 * A claim says that the save has the folder, and that nothing has changed yet. At the point of no return the claim is
 * renamed, and becomes the open mark: the folder is half written until that is gone.
 */
export interface Mark {
  readonly key: string;
  readonly folder: string;
  readonly runId: string;
  readonly save: string;
  readonly isOpen: boolean;
}

const PREFIX = "_publishing-";
const MARK = /^(.*\/)_publishing-([\w.-]+)-([\da-f]{16})(\.claim-\d+)?$/s;

/** How long a mark is waited for, if its run is going on, and if its run is another deployment's. */
const PATIENCE_SECONDS = { running: 600, unknown: 20 };

export function claimKey(folder: string, runId: string, save: string, tries: number): string {
  return `${folder}${PREFIX}${runId}-${save}.claim-${tries}`;
}

export function openKeyOf(claim: string): string {
  return claim.slice(0, claim.lastIndexOf("."));
}

export function parseMark(key: string): Mark | undefined {
  const [, folder, runId = "", save = "", claim] = (key.includes(PREFIX) && MARK.exec(key)) || [];
  return folder === undefined ? undefined : { key, folder, runId, save, isOpen: claim === undefined };
}

export async function marksIn(files: Blobs, folder: string): Promise<Mark[]> {
  return (await files.list(folder + PREFIX)).blobs.flatMap(({ key }) => parseMark(key) ?? []);
}

/** The marks of the tables that a `column=value/` folder may be part of. */
export async function marksAbove(files: Blobs, folder: string): Promise<Mark[]> {
  const [, parent] = /^(.*[^/]\/)[^/=]+=[^/]*\/$/s.exec(folder) ?? [];
  if (parent === undefined) return [];
  const marks = await marksIn(files, parent).catch((error) => {
    // The run may have access to only one partition, and not to the table's folder.
    if (error instanceof PermanentError) return [];
    throw error;
  });
  return [...marks, ...(await marksAbove(files, parent))];
}

/**
 * Whether the save that wrote a mark is likely to continue. A wrong answer costs time or fails a run, but loses no
 * data.
 */
export async function isAlive(steps: Steps, { shared }: StepIo, mark: Mark, waiting: Waiting): Promise<boolean> {
  const own = steps.holdings.saves.get(mark.save);
  if (own) return own.state === "under way";
  const isRunning = mark.runId !== steps.runId && (await shared.isRunning(mark.runId));
  return isWorthWaiting(isRunning, waiting.secondsSpentOn(mark.key));
}

export function isWorthWaiting(isRunning: boolean | undefined, waitedSeconds: number): boolean {
  return isRunning !== false && waitedSeconds < PATIENCE_SECONDS[isRunning ? "running" : "unknown"];
}
