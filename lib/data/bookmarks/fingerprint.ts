import { createHash } from "node:crypto";
import { PermanentError } from "../../core/errors.ts";
import { inParallel, together } from "../../core/in-parallel.ts";
import { MIB } from "../../core/machine.ts";
import type { BlobInfo, Blobs } from "../../core/ports.ts";
import type { StepIo, Steps } from "../../core/runtime.ts";

/** Identifies a file's content, for when its key or ETag has changed. An unknown hash is `""`. */
export interface Fingerprint {
  /** A hash of its size and its first and last bytes. If these differ, so do the files. */
  readonly sample: string;
  /** A hash of the whole file. */
  readonly whole: string;
}

export const UNKNOWN: Fingerprint = { sample: "", whole: "" };

const END_BYTES = 8 * 1024;
/**
 * The driver reads files to hash them. Past this many bytes in a batch, the largest files get only the hash of their
 * ends.
 */
const WHOLE_BYTES_PER_BATCH = 64 * MIB;
const FILES_PER_STEP = 4000;

/** The keys of the files that are small enough to be read whole, smallest first. */
export function affordable(files: readonly BlobInfo[]): Set<string> {
  let room = WHOLE_BYTES_PER_BATCH;
  const large = files.filter(({ size }) => size > 2 * END_BYTES).sort((a, b) => a.size - b.size);
  const fits = ({ size }: BlobInfo): boolean => {
    room -= size;
    return room >= 0;
  };
  return new Set(large.filter(fits).map(({ key }) => key));
}

export async function fingerprintsOf(
  steps: Pick<Steps, "step">,
  files: readonly BlobInfo[],
  readWhole: ReadonlySet<string>,
  meanwhile?: (io: StepIo) => Promise<unknown>,
): Promise<Fingerprint[]> {
  const pages: BlobInfo[][] = [];
  let room = -1;
  for (const file of files) {
    const bytes = readWhole.has(file.key) ? file.size : 0;
    if (bytes > room || pages.at(-1)?.length === FILES_PER_STEP) {
      pages.push([]);
      room = WHOLE_BYTES_PER_BATCH;
    }
    pages.at(-1)?.push(file);
    room -= bytes;
  }
  const found: string[][] = [];
  for (const page of pages) {
    const read = (file: BlobInfo, blobs: Blobs): Promise<string> => hashesOf(blobs, file, readWhole.has(file.key));
    const step = async (io: StepIo): Promise<string[]> => {
      const hashes = inParallel(page, (file) => read(file, io.files));
      return (await together(hashes, meanwhile?.(io)))[0];
    };
    found.push(await steps.step("fingerprint files", [], step));
  }
  return found.flat().map((hashes) => {
    const [sample = "", whole = sample] = hashes.split(" ");
    return { sample, whole };
  });
}

/**
 * The sample hash and, if the sample is not the whole file, the whole hash. They are short because a step records them.
 */
async function hashesOf(files: Blobs, { key, size, etag }: BlobInfo, isWhole: boolean): Promise<string> {
  const isSmall = size <= 2 * END_BYTES;
  const part = (start: number, end: number): Promise<Uint8Array | undefined> =>
    files.get(key, { range: { start, end }, etag });
  try {
    if (isSmall || isWhole) {
      const all = await part(0, size);
      if (!all) return "";
      if (isSmall) return digest(size, all);
      return `${digest(size, all.subarray(0, END_BYTES), all.subarray(-END_BYTES))} ${digest(size, all)}`;
    }
    const [head, tail] = await Promise.all([part(0, END_BYTES), part(size - END_BYTES, size)]);
    return head && tail ? `${digest(size, head, tail)} ` : "";
  } catch (error) {
    // The file is archived or access is denied. A task that needs its rows will report that.
    if (error instanceof PermanentError) return "";
    throw error;
  }
}

function digest(size: number, ...parts: Uint8Array[]): string {
  const sum = createHash("sha256").update(`${size}\n`);
  for (const part of parts) sum.update(part);
  return sum.digest("base64url").slice(0, 16);
}
