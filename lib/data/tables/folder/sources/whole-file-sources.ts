import { checkOptions } from "../../../../core/checks.ts";
import { CorruptFileError } from "../../../../core/errors.ts";
import type { TaskScope } from "../../../../core/runtime.ts";
import { decodeMarking, ENCODING_HELP, hasBadBytes, NOT_TEXT, refuseBinary } from "../../../formats/bad-bytes.ts";
import { readChunks } from "../../../formats/file-bytes.ts";
import { recordLimit, splitLines, tooLarge, withoutBom } from "../../../formats/line-cutter.ts";
import type { BinaryOptions, InputPath, TextOptions } from "../../../formats/options.ts";
import { readFiles } from "../../../formats/read-files.ts";
import { cutAndPack, type RecordFormat, type Split, splitSize } from "../../../formats/splits.ts";
import type { Chunks } from "../../../formats/unpack.ts";
import type { RecordSource } from "../../contract.ts";
import { BINARY_RULES, TEXT_RULES } from "../../option-rules.ts";
import type { Listing } from "../listing/list-input.ts";
import { folderSource } from "./folder-source.ts";

/** One `[path, content]` pair for each file. */
export function wholeTextSource(path: InputPath, options: TextOptions = {}): RecordSource<[string, string]> {
  checkOptions(options, TEXT_RULES);
  return wholeFileSource("wholeTextFiles", path, options, {}, (chunks, key) => {
    const bytes = Buffer.concat(chunks);
    refuseBinary(bytes, key);
    const text = decodeMarking(bytes);
    if (!hasBadBytes(text)) return withoutBom(text);
    const line = splitLines(text).findIndex(hasBadBytes) + 1;
    throw new CorruptFileError(`${key}, line ${line}: ${NOT_TEXT}. ${ENCODING_HELP.trim()}`);
  });
}

/** One `[path, bytes]` pair for each file. Whatever its name, a file is unpacked only if `compression` says so. */
export function binarySource(path: InputPath, options: BinaryOptions = {}): RecordSource<[string, Uint8Array]> {
  checkOptions(options, BINARY_RULES);
  const asStored = { ...options, compression: options.compression ?? "none" };
  return wholeFileSource("binaryFiles", path, asStored, { asFiles: true }, (chunks) => {
    // Not Buffer.concat: a small result would share its ArrayBuffer, which packages often take whole.
    const bytes = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
    let filled = 0;
    for (const chunk of chunks) {
      bytes.set(chunk, filled);
      filled += chunk.length;
    }
    return bytes;
  });
}

function wholeFileSource<T>(
  name: string,
  path: InputPath,
  options: TextOptions,
  listing: Listing,
  convert: (chunks: Buffer[], key: string) => T,
): RecordSource<[string, T]> {
  async function* read({ file }: Split, stored: Chunks, task: TaskScope): AsyncGenerator<[string, T][]> {
    const limit = recordLimit(task.memory);
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of stored) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > limit) throw tooLarge(file.key, `the file, which ${name} makes one record,`, limit);
    }
    const content = convert(chunks.splice(0), file.key);
    task.metrics.recordsRead += 1;
    task.progress();
    yield [[file.key, content]];
  }

  const format: RecordFormat<[string, T]> = {
    cut: ({ conf }, files) => cutAndPack(files, splitSize(files, conf, options)),
    read: (splits, task) =>
      readFiles(splits, options, task, {
        open: (split) => readChunks(split, options, task),
        read: (split, stored) => read(split, stored, task),
      }),
  };
  return folderSource(path, options, format, listing);
}
