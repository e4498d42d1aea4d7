import { writeFileSync } from "node:fs";
import { checkOptions, flag } from "../../../../core/checks.ts";
import { FlintworkError, PermanentError } from "../../../../core/errors.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import { preview } from "../../../../core/preview.ts";
import type { TaskScope } from "../../../../core/runtime.ts";
import type { SaveOptions } from "../../../formats/options.ts";
import { asFolder, checkPath, isHidden, isS3, resolvePath } from "../../../paths.ts";
import type { Batches } from "../../../shuffle/batches.ts";
import type { RecordSink } from "../../contract.ts";
import type { StagedFile } from "../publishing/destination.ts";
import { saveFiles } from "../publishing/save-files.ts";

/** A path inside the destination, such as `"small/cat.webp"`, and what the file holds. Text is written as UTF-8. */
export type NamedFile = readonly [name: string, content: Uint8Array | string];

export type NamedFilesOptions = Pick<SaveOptions, "append"> & { readonly overwrite?: boolean };

const MAX_PART_BYTES = 255;
const MAX_KEY_BYTES = 1024;
const PARALLEL_UPLOADS = 16;

/** One file for each record. */
export function namedFilesSink(path: string, options: NamedFilesOptions = {}): RecordSink<NamedFile> {
  checkPath(path);
  checkOptions(options, { overwrite: flag, append: flag });
  const mode = { ...options, named: true };
  return {
    save(steps, { run }) {
      const folder = asFolder(resolvePath(path, steps.cwd));
      return saveFiles(steps, path, mode, {
        async stage(staging) {
          const files = (await run((batches, task) => stageEach(batches, task, folder, staging))).flat();
          checkDistinct(files, !isS3(folder) && process.platform !== "linux");
          return files;
        },
      });
    },
  };
}

async function stageEach(
  batches: Batches<NamedFile>,
  task: TaskScope,
  folder: string,
  staging: string,
): Promise<StagedFile[]> {
  const staged: StagedFile[] = [];
  const room = MAX_KEY_BYTES - Buffer.byteLength(folder.replace(/^s3:\/\/[^/]*\//, ""));

  async function stage(record: NamedFile): Promise<void> {
    const [name, content] = checked(record, room);
    const key = `${staging}${task.taskId}-${staged.length}`;
    const size = Buffer.byteLength(content);
    staged.push({ key, name, size, rows: 1 });
    const scratch = task.scratchFile();
    writeFileSync(scratch, content);
    await task.files.upload(key, scratch);
    task.metrics.recordsWritten += 1;
    task.metrics.bytesWritten += size;
    task.progress();
  }

  for await (const batch of batches) await inParallel(batch, stage, PARALLEL_UPLOADS);
  return staged;
}

function checked(record: NamedFile, room: number): NamedFile {
  const [name, content]: readonly unknown[] = Array.isArray(record) && record.length === 2 ? record : [];
  if (typeof name !== "string" || !(typeof content === "string" || content instanceof Uint8Array)) {
    throw new PermanentError(`saveAsFiles needs pairs of a name and its bytes or text, not ${preview(record)}`);
  }
  const problem = whyUnfit(name, room);
  if (problem) throw new PermanentError(`saveAsFiles: the name ${preview(name)} ${problem}`);
  return record;
}

function whyUnfit(name: string, room: number): string | undefined {
  const parts = name.split("/");
  if (parts.some((part) => part === "" || part === "." || part === "..")) {
    return 'must be a path inside the destination, such as "small/cat.webp", with no "." or ".." and no empty part.';
  }
  if (/[\\\p{Cc}\p{Cs}]/u.test(name)) return "holds a backslash, a control character or half of a character.";
  if (parts.some(isHidden)) return 'has a part that starts with "_" or ".". Readers skip such files as hidden.';
  if (Buffer.byteLength(name) > room || parts.some((part) => Buffer.byteLength(part) > MAX_PART_BYTES)) {
    return `is too long. A part may have ${MAX_PART_BYTES} bytes, and the whole path ${MAX_KEY_BYTES}.`;
  }
  return undefined;
}

/** The disks of macOS and Windows treat names that differ only in letter case as the same file. */
function checkDistinct(files: readonly StagedFile[], ignoreCase: boolean): void {
  const names = new Set<string>();
  for (const { name } of files) {
    const identity = ignoreCase ? name.normalize().toLowerCase() : name;
    if (names.has(identity)) {
      throw new FlintworkError(`saveAsFiles: two records have the name "${name}", so one would be lost.`);
    }
    names.add(identity);
  }
  for (const name of names) {
    for (let end = name.indexOf("/"); end !== -1; end = name.indexOf("/", end + 1)) {
      if (names.has(name.slice(0, end))) {
        throw new FlintworkError(`saveAsFiles: "${name.slice(0, end)}" names a file, and also a folder of "${name}".`);
      }
    }
  }
}
