import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { CorruptFileError, PermanentError } from "../../core/errors.ts";
import { infoOf } from "../../core/file-info.ts";
import type { BlobInfo, Blobs } from "../../core/ports.ts";
import { isS3 } from "../paths.ts";
import type { TextFileOptions } from "./options.ts";
import type { Split } from "./splits.ts";
import { type Chunks, compressionOf, unpack } from "./unpack.ts";

/** How stored bytes become UTF-8. */
export type Decoding = Pick<TextFileOptions, "compression" | "encoding" | "onInvalid">;

/** What reading needs, in a task or in the driver. */
export interface ReadScope {
  readonly files: Blobs;
  readonly metrics: { bytesRead: number };
  /** Every chunk of a plain local file is read into this. New buffers would keep the garbage collector busy. */
  readonly reused?: Buffer;
}

type Counter = (chunk: Buffer) => Buffer;

const LOCAL_RANGE = 1024 * 1024;
const S3_RANGE = 4 * 1024 * 1024;
const S3_READ_AHEAD = 3;
const OPEN_AHEAD = 16;

/** Past a split's end only the rest of one line is wanted, so reads start small again. */
const TAIL_RANGE = 16 * 1024;

/** Whether the bytes on disk are the text itself, so that reading can start anywhere. */
export function isPlain(file: BlobInfo, decoding: Decoding): boolean {
  return compressionOf(file, decoding) === "none" && isUtf8(decoding.encoding);
}

function isUtf8(encoding: string | undefined): boolean {
  return encoding === undefined || new TextDecoder(encoding).encoding === "utf-8";
}

/**
 * The file as UTF-8, from `from` for as long as the caller reads. Plain local files are synchronous.
 * Only the split's own bytes count as read, so that a file's splits add up to its size.
 */
export function readChunks(split: Split, decoding: Decoding, scope: ReadScope, from = split.start): Chunks {
  const { file } = split;
  let at = from;
  const count = (chunk: Buffer): Buffer => {
    scope.metrics.bytesRead += Math.max(0, Math.min(at + chunk.length, split.end) - Math.max(at, split.start));
    at += chunk.length;
    return chunk;
  };
  const wanted = { ...split, start: from };
  const into = isPlain(file, decoding) ? scope.reused : undefined;
  const stored = isS3(file.key) ? remoteChunks(wanted, scope.files, count) : localChunks(wanted, count, into);
  const unpacked = unpack(stored, file, compressionOf(file, decoding));
  return isUtf8(decoding.encoding) ? unpacked : recode(unpacked, file, decoding);
}

/** Reads a compressed file to its end. Damaged gzip first gives garbage, and fails only at the final checksum. */
export async function verifyPacking(
  split: Split,
  decoding: Decoding,
  task: ReadScope & { progress(): void },
): Promise<void> {
  const compression = compressionOf(split.file, decoding);
  if (compression !== "none") for await (const _ of readChunks(split, { compression }, task)) task.progress();
}

export async function readRange(file: BlobInfo, start: number, end: number, scope: ReadScope): Promise<Buffer> {
  const bytes = isS3(file.key) ? await readRemote(file, start, end, scope.files) : readLocal(file, start, end);
  scope.metrics.bytesRead += bytes.length;
  return bytes;
}

async function readRemote(file: BlobInfo, start: number, end: number, files: Blobs): Promise<Buffer> {
  const bytes = await files.get(file.key, { range: { start, end }, etag: file.etag });
  if (!bytes) throw changed(file);
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Opens the file each time, so that a reader who stops early leaves nothing open. */
function readLocal(file: BlobInfo, start: number, end: number, into?: Buffer): Buffer {
  let fd: number | undefined;
  try {
    fd = openSync(file.key, "r");
    const bytes = into?.subarray(0, end - start) ?? Buffer.allocUnsafeSlow(end - start);
    for (let filled = 0, count = -1; filled < bytes.length; filled += count) {
      count = readSync(fd, bytes, filled, bytes.length - filled, start + filled);
      if (count === 0) throw changed(file);
    }
    if (infoOf(file.key, fstatSync(fd, { bigint: true }))?.etag !== file.etag) throw changed(file);
    return bytes;
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === "ENOENT" ? changed(file) : error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

class ChangedFileError extends PermanentError {}

/** Whether a failure is one file's own, so that only a read that needs its rows should fail. */
export function isUnreadable(error: unknown): boolean {
  return (
    error instanceof CorruptFileError || error instanceof ChangedFileError || Object(error).name === "ArchivedFileError"
  );
}

function changed(file: BlobInfo): Error {
  return new ChangedFileError(`${file.key} was changed or removed during the run. Run again once it is complete.`);
}

function* ranges({ file, start, end }: Split, size: number): Generator<[start: number, end: number]> {
  for (let at = start, next = at; at < file.size; at = next) {
    next = Math.min(at + size, Math.max(end, 2 * at - end) + TAIL_RANGE, file.size);
    yield [at, next];
  }
}

function* localChunks(split: Split, count: Counter, into?: Buffer): Generator<Buffer> {
  for (const [start, end] of ranges(split, into?.length ?? LOCAL_RANGE)) {
    yield count(readLocal(split.file, start, end, into));
  }
}

/** The first range is asked for at once, and later ones a little before they are needed. */
function remoteChunks(split: Split, files: Blobs, count: Counter): AsyncGenerator<Buffer> {
  const wanted = ranges(split, S3_RANGE);
  const ahead: Promise<Buffer>[] = [];
  let asked = split.start;

  function ask(): void {
    const { done, value } = wanted.next();
    if (done) return;
    ahead.push(early(readRemote(split.file, ...value, files)));
    asked = value[1];
  }

  async function* chunks(): AsyncGenerator<Buffer> {
    for (let chunk = ahead.shift(); chunk; chunk = ahead.shift()) {
      while (ahead.length < S3_READ_AHEAD && asked < split.end) ask();
      yield count(await chunk);
      if (ahead.length === 0) ask();
    }
  }

  ask();
  return chunks();
}

/** Opens splits before their turn, so that a partition of many small objects does not wait for each in turn. */
export function* openAhead<S extends Split, T>(splits: readonly S[], open: (split: S) => T): Generator<[S, T]> {
  const opened: [S, T][] = [];
  const bytes = (): number => opened.reduce((sum, [{ start, end }]) => sum + end - start, 0);
  for (const split of splits) {
    opened.push([split, open(split)]);
    while (opened.length > OPEN_AHEAD || bytes() > S3_RANGE) yield* opened.splice(0, 1);
  }
  yield* opened;
}

/** A read that starts before it is needed. Its failure is reported when its turn comes, if that ever does. */
export function early<T>(read: Promise<T>): Promise<T> {
  read.catch(() => {});
  return read;
}

/** With `onInvalid`, what cannot be decoded becomes a byte that is not UTF-8 either, and so spoils only its record. */
async function* recode(
  chunks: Chunks,
  file: BlobInfo,
  { encoding, onInvalid = "fail" }: Decoding,
): AsyncGenerator<Buffer> {
  const strict = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  const lenient = onInvalid === "fail" ? undefined : new TextDecoder(encoding, { ignoreBOM: true });
  let offset = 0;
  let isDamaged = false;
  const decode = (chunk?: Buffer): Buffer => {
    const stream = chunk !== undefined;
    const text = lenient?.decode(chunk, { stream });
    try {
      if (!isDamaged) return Buffer.from(strict.decode(chunk, { stream }));
    } catch {
      isDamaged = true;
    }
    if (text === undefined) {
      throw new CorruptFileError(
        `${file.key}, after byte ${offset}: this is not ${encoding}. Check the encoding option.`,
      );
    }
    return Buffer.from(Buffer.from(text).toString("latin1").replaceAll("\xef\xbf\xbd", "\xff"), "latin1");
  };
  for await (const chunk of chunks) {
    yield decode(chunk);
    offset += chunk.length;
  }
  yield decode();
}
