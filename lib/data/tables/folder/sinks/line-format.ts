import { appendFileSync } from "node:fs";
import type { SaveOptions } from "../../../formats/options.ts";
import type { FileFormat, FileWriter } from "./write-partition.ts";

/** Turns one file's records into lines, a batch at a time. It is called at least once. */
export type LineEncoder<Signature = undefined> = ((records: readonly unknown[]) => string[]) & {
  signature?(): Signature;
};

/** V8 gives a long string pages of its own, which is slow. But gzip packs long ones better. */
const FLUSH_CHARACTERS = { plain: 32 * 1024, gzip: 1024 * 1024 };

export function lineFormat<Signature = undefined>(
  extension: string,
  options: SaveOptions,
  createEncoder: () => LineEncoder<Signature>,
): FileFormat<Signature | undefined> {
  const gzip = options.compression === "gzip";
  return {
    extension: gzip ? `${extension}.gz` : extension,
    writesEmpty: true,
    async open(file) {
      const pack = gzip ? (await import("node:zlib")).gzipSync : (text: string): string => text;
      return lineWriter(createEncoder(), FLUSH_CHARACTERS[gzip ? "gzip" : "plain"], (text) =>
        appendFileSync(file, pack(text)),
      );
    },
  };
}

/** No file stays open between flushes. Gzip members, one for each flush, read back as one stream. */
function lineWriter<Signature>(
  encode: LineEncoder<Signature>,
  flushAt: number,
  append: (text: string) => void,
): FileWriter<Signature | undefined> {
  let text = "";
  let created = false;

  function flush(): void {
    if (text !== "" || !created) append(text);
    text = "";
    created = true;
  }

  return {
    write(records) {
      const lines = encode(records);
      if (lines.length > 0) text += `${lines.join("\n")}\n`;
      if (text.length >= flushAt) flush();
      return text.length * 2;
    },
    flush,
    close() {
      flush();
      return encode.signature?.();
    },
  };
}
