import { existsSync, statSync } from "node:fs";
import { posix } from "node:path";
import { FlintworkError } from "../../../../core/errors.ts";
import { batchesIn, type OwnSave, type Read } from "../../../../core/holdings.ts";
import { known } from "../../../../core/known.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { ActionSteps, Steps } from "../../../../core/runtime.ts";
import type { Overwrite } from "../../../formats/options.ts";
import { asFolder, isS3, resolvePath, tableOf } from "../../../paths.ts";
import { newToken } from "../../../turns.ts";
import { refuseClosed, refuseUncommitted } from "../../commit.ts";
import { carriedBy, joinsBatches, keepOutOfInput } from "../feeding/save-batch.ts";
import { withDatesAlike } from "./date-folders.ts";
import { appendedName, type Destination, type StagedFile, type Survey, surveyDestination } from "./destination.ts";
import { refuseBatchOverwrite } from "./overwrite-rules.ts";
import { checkScope } from "./overwrite-scope.ts";
import { type Publication, publish, rehearse } from "./publish.ts";

/** What a save has written. */
export interface SaveResult {
  readonly rows: number;
  readonly files: number;
  readonly bytes: number;
  /** With `partitionBy`, the folders that were written to, sorted, as in `"day=2026-01-05"`. */
  readonly partitions: string[];
}

export interface SaveMode {
  readonly overwrite?: Overwrite;
  readonly append?: boolean;
  readonly partitionBy?: string | readonly string[];
  /** The program chooses the files' names. They are never changed, and only a file of the same name is replaced. */
  readonly named?: boolean;
}

/** What a format does in a save. Both methods are part of the program's body, so their I/O goes in steps. */
export interface Stager<File extends StagedFile> {
  /**
   * Has tasks write files under `staging`, by keys that are each attempt's alone, and returns the winners' files.
   * For an append, `kept` is a sample of the files that are there.
   */
  stage(staging: string, kept: readonly BlobInfo[]): Promise<readonly File[]>;
  /**
   * Throws to refuse the files, given a sample of those that will stay beside them. No other save can publish to the
   * destination between this and their publishing. Its steps must go through the `steps` that it is given.
   */
  check?(files: readonly File[], kept: readonly BlobInfo[], steps: Steps): void | Promise<void>;
}

/** Every save goes through here. The destination is not touched until all of its tasks have succeeded. */
export async function saveFiles<File extends StagedFile>(
  steps: ActionSteps,
  path: string,
  mode: SaveMode,
  stager: Stager<File>,
): Promise<SaveResult> {
  const { overwrite = false, append = false, named = false } = mode;
  if (overwrite && append) throw new FlintworkError("A save takes overwrite: true or append: true, not both.");
  steps.mention({ about: [path, mode] });
  const partitionBy = [mode.partitionBy ?? []].flat();
  const destination = { key: resolvePath(path, steps.cwd), overwrite, append, named, partitionBy };
  const { use } = steps;
  use.purpose = {
    type: "save",
    to: { destination: destination.key, table: tableOf(asFolder(destination.key)), isAppend: append },
  };
  checkScope(destination);
  const made = steps.beginSave({ ...destination, folder: asFolder(destination.key) });
  const older = made && (await made);
  if (older) return older.result as SaveResult;
  // Only the driver looks at the destination. Tasks' replays run `stage`, to find their jobs.
  let survey: Survey | undefined;
  const { staging, kept } = await steps.inDriver("begin save", async (steps) => {
    refuseMisuse(steps, destination, use.reads);
    survey = await surveyDestination(steps, destination, "sample");
    return { staging: await chooseStaging(steps, destination), kept: append ? survey.existing : [] };
  });
  const staged = await stager.stage(staging, kept);
  return steps.inDriver("end save", async (steps) => {
    // A query knows what it reads only once it has been planned.
    refuseMisuse(steps, destination, use.reads);
    const save = { destination, staging, reads: use.reads };
    return report(steps, save, await publishStaged(steps, save, known(survey), staged, stager));
  });
}

function refuseMisuse({ holdings }: Steps, destination: Destination, reads: readonly Read[]): void {
  refuseClosed(reads);
  refuseUncommitted(reads);
  refuseBatchOverwrite(holdings, destination, reads);
  const { key, append } = destination;
  const again = batchesIn(reads).find(
    ({ kind, tables }) => kind === "backfill" && tables.includes(tableOf(asFolder(key))),
  );
  if (!append || !again) return;
  throw new FlintworkError(
    `The bookmark ${again.name} has already saved these rows to ${key}, so appending a backfill would duplicate ` +
      "them. Use overwrite instead.",
  );
}

function report(
  steps: Steps,
  { destination, staging }: Pick<Publication, "destination" | "staging">,
  files: readonly StagedFile[],
): SaveResult {
  const { overwrite, append, partitionBy } = destination;
  const folders = partitionBy.length === 0 ? [] : files.map(({ name }) => posix.dirname(name));
  const partitions = [...new Set(folders)].sort();
  const written = {
    rows: files.reduce((sum, { rows }) => sum + rows, 0),
    files: files.length,
    bytes: files.reduce((sum, { size }) => sum + size, 0),
  };
  const how = append ? "append" : overwrite ? "overwrite" : "create";
  const fate = steps.conf["run.dryRun"] ? { isDryRun: true } : { id: saveIdOf(staging) };
  steps.transferred({
    type: "save",
    path: destination.key,
    mode: how,
    ...written,
    folders: partitions.length,
    ...fate,
  });
  return { ...written, partitions };
}

async function publishStaged<File extends StagedFile>(
  steps: Steps,
  { destination, staging, reads }: Pick<Publication, "destination" | "staging" | "reads">,
  { existing, success, marks }: Survey,
  written: readonly File[],
  stager: Stager<File>,
): Promise<readonly File[]> {
  const id = saveIdOf(staging);
  const folder = asFolder(destination.key);
  const staged = withDatesAlike(
    written,
    destination.overwrite === "all" ? [] : existing.map(({ key }) => key.slice(folder.length)),
  );
  const joins = joinsBatches(destination, reads);
  const wanted = destination.append ? staged.filter(({ rows }) => rows > 0) : staged;
  const files =
    joins && !destination.named ? wanted.map((file) => ({ ...file, name: appendedName(file.name, id) })) : wanted;
  // An append of nothing changes nothing. But like any save, it must finish a publish that was interrupted.
  const isInOrder = (existing.length > 0 || success !== undefined) && !marks.some(({ isOpen }) => isOpen);
  if (destination.append && files.length === 0 && isInOrder) return files;

  const { saves, listings, reaches, unpublished } = steps.holdings;
  const check: Publication["check"] = (kept, held) => stager.check?.(files, kept, held);
  const publication = { id, folder, staging, destination, files, reads, joins, check };
  await keepOutOfInput(steps, publication);
  if (steps.conf["run.dryRun"]) {
    await rehearse(steps, publication);
    unpublished.push(folder);
    return files;
  }
  const own: OwnSave = { folder, state: "under way", isJoined: false, carries: carriedBy(reads) };
  saves.set(id, own);
  try {
    await publish(steps, publication);
    own.state = "published";
  } catch (error) {
    own.state = "failed";
    throw error;
  }
  // Forget what this run has written or replaced itself, so that a later overwrite does not blame another run for it.
  for (const reach of destination.append && !destination.named ? [] : reaches) {
    if (reach.root.startsWith(folder) || folder.startsWith(reach.root)) reaches.delete(reach);
  }
  for (const [index, read] of destination.overwrite ? listings.entries() : []) {
    listings[index] = read.filter(({ key }) => !key.startsWith(folder));
  }
  return files;
}

function saveIdOf(staging: string): string {
  return staging.slice(-18, -1).replace("-", "");
}

/** Triggers read the run's id from this name, to tell a program's own output from its input. It ends in the save's id. */
async function chooseStaging(steps: Steps, { key }: Destination): Promise<string> {
  const staging = await steps.step("stage output", [], ({ clock }) => {
    const uuid = newToken(clock, 32).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    return `${stagingParent(key)}_temporary-${steps.runId}-${uuid}/`;
  });
  steps.temporary(staging);
  return staging;
}

/**
 * On S3 the destination itself, which may be all that the run can write to. On a disk, the nearest folder that exists,
 * so that a failed run leaves no new folder behind.
 */
function stagingParent(key: string): string {
  if (isS3(key)) return asFolder(key);
  if (!existsSync(key)) return stagingParent(posix.dirname(key));
  if (statSync(key).isDirectory()) return asFolder(key);
  throw new FlintworkError(`${key} is a file, so no output folder can be made in it. Choose another path.`);
}
