import { CorruptFileError, messageOf } from "../../core/errors.ts";
import type { BlobInfo } from "../../core/ports.ts";
import type { TextOptions } from "./options.ts";

export type Chunks = Iterable<Buffer> | AsyncIterable<Buffer>;

type Compression = NonNullable<TextOptions["compression"]>;

const ZSTD_MAGIC = 0xfd2fb528;
/** The magic number of a skippable frame, without its last four bits. Such a frame holds no data. */
const SKIPPABLE_MAGIC = 0x184d2a5;

export function compressionOf({ key }: BlobInfo, { compression }: Pick<TextOptions, "compression">): Compression {
  return compression ?? (/\.gz$/i.test(key) ? "gzip" : /\.zstd?$/i.test(key) ? "zstd" : "none");
}

export function unpack(chunks: Chunks, file: BlobInfo, compression: Compression): Chunks {
  if (compression === "none") return chunks;
  return compression === "gzip" ? gunzip(chunks, file) : unzstd(chunks, file);
}

async function* gunzip(chunks: Chunks, file: BlobInfo): AsyncGenerator<Buffer> {
  const [{ pipeline, Readable }, { createGunzip }] = await Promise.all([import("node:stream"), import("node:zlib")]);
  const unpacker = createGunzip({ chunkSize: 256 * 1024 });
  try {
    yield* pipeline(Readable.from(chunks, { objectMode: false }), unpacker, () => {});
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).code?.startsWith("Z_")) throw error;
    throw damaged(file, "gzip", unpacker.bytesWritten, messageOf(error));
  }
}

/** Node 20's zlib has no zstd. The library ignores each frame's checksum, so this finds the frames and checks it. */
async function* unzstd(chunks: Chunks, file: BlobInfo): AsyncGenerator<Buffer> {
  const [{ Decompress }, xxhash] = await Promise.all([import("fzstd"), import("xxhash-wasm")]);
  const { create64 } = await xxhash.default();
  const source = (async function* () {
    yield* chunks;
  })();
  let held: Buffer = Buffer.alloc(0);
  let offset = 0;
  const refusal = (problem: string): Error => damaged(file, "zstd", offset, problem);

  async function take(length: number): Promise<Buffer> {
    while (held.length < length) {
      const { done, value } = await source.next();
      if (done) throw refusal(file.size === 0 ? "the file is empty" : "unexpected EOF");
      held = Buffer.concat([held, value]);
    }
    const taken = held.subarray(0, length);
    held = held.subarray(length);
    offset += length;
    return taken;
  }

  async function* frame(magic: Buffer): AsyncGenerator<Buffer> {
    const hash = create64();
    const unpacked: Buffer[] = [];
    const unpacker = new Decompress((bytes) => unpacked.push(Buffer.from(bytes)));
    const flags = (await take(1)).readUInt8();
    const windowBytes = flags & 32 ? 0 : 1;
    const sizeBytes = flags >> 6 === 0 ? 1 - windowBytes : 2 ** (flags >> 6);
    const parts = [magic, Buffer.of(flags), await take(windowBytes + ((2 ** (flags & 3)) >> 1) + sizeBytes)];
    for (let isLast = false; !isLast; ) {
      const header = await take(3);
      const bits = header.readUIntLE(0, 3);
      isLast = (bits & 1) === 1;
      parts.push(header, await take((bits & 6) === 2 ? 1 : bits >> 3));
      const checksum = isLast && flags & 4 ? [await take(4)] : [];
      try {
        unpacker.push(Buffer.concat([...parts.splice(0), ...checksum]), isLast);
      } catch (error) {
        throw refusal(messageOf(error));
      }
      for (const bytes of unpacked) hash.update(bytes);
      if (checksum.some((stored) => stored.readUInt32LE() !== Number(BigInt.asUintN(32, hash.digest())))) {
        throw refusal("incorrect checksum");
      }
      yield* unpacked.splice(0);
    }
  }

  do {
    const magic = await take(4);
    if (magic.readUInt32LE() >>> 4 === SKIPPABLE_MAGIC) await take((await take(4)).readUInt32LE());
    else if (magic.readUInt32LE() === ZSTD_MAGIC) yield* frame(magic);
    else throw refusal("invalid zstd data");
  } while (offset < file.size);
}

function damaged(file: BlobInfo, compression: Compression, offset: number, problem: string): Error {
  return new CorruptFileError(
    `${file.key}, near byte ${offset}: the ${compression} data is truncated or corrupt (${problem}). ` +
      `Copy the file again or, if it is not ${compression}, set compression.`,
  );
}
