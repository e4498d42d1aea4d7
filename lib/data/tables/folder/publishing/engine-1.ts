import { inParallel } from "../../../../core/in-parallel.ts";
import type { Blobs } from "../../../../core/ports.ts";
import type { Steps } from "../../../../core/runtime.ts";
import { asFolder, folderOf } from "../../../paths.ts";
import { deleteParts, SUCCESS } from "./carry-out-plan.ts";
import { type Destination, type StagedFile, surveyPage } from "./destination.ts";
import { KEEP } from "./plan.ts";

// Publishing for runs that began on engine 1, whose recorded steps must keep their names, order and results.

const FILES_PER_STEP = 200;

export async function surveyAsEngine1(steps: Steps, destination: Destination): Promise<string[]> {
  const pages: string[][] = [];
  let after: string | undefined;
  do {
    const from = after;
    const page = await steps.step("check output", [], async ({ files }) => {
      const { existing, after } = await surveyPage(files, destination, from);
      return { parts: existing.map(({ key }) => key.slice(asFolder(destination.key).length)), after };
    });
    pages.push(page.parts);
    after = page.after;
  } while (after !== undefined);
  return pages.flat();
}

export async function publishAsEngine1(
  steps: Steps,
  destination: Destination,
  staged: readonly StagedFile[],
  staging: string,
): Promise<void> {
  const folder = asFolder(destination.key);
  const old = await surveyAsEngine1(steps, destination);
  const names = new Set(staged.map(({ name }) => name));
  const folders = new Set([...names].map(folderOf));
  const isReplaced = (name: string): boolean => destination.partitionBy.length === 0 || folders.has(folderOf(name));
  const stale = old.filter((name) => !names.has(name) && isReplaced(name)).map((name) => ({ name }));

  const actions: ((files: Blobs) => Promise<unknown>)[] = [
    (files) => files.delete([folder + SUCCESS]),
    ...inBatches(staged).map((batch) => async (files: Blobs) => {
      await files.put(staging + KEEP, new Uint8Array());
      await inParallel(batch, ({ key, name }) => files.move(key, folder + name));
    }),
    ...inBatches(stale).map((batch) => (files: Blobs) => deleteParts(files, folder, batch)),
    async (files) => {
      await files.deleteFolder(staging);
      await files.put(folder + SUCCESS, new Uint8Array());
    },
  ];
  for (const action of actions) {
    await steps.step("publish output", [], async ({ files }) => void (await action(files)), { atomic: true });
  }
}

function inBatches<T>(items: readonly T[]): T[][] {
  const length = Math.ceil(items.length / FILES_PER_STEP);
  return Array.from({ length }, (_, index) => items.slice(index * FILES_PER_STEP, (index + 1) * FILES_PER_STEP));
}
