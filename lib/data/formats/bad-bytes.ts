import { isUtf8 } from "node:buffer";
import { CorruptFileError } from "../../core/errors.ts";

/**
 * Invalid bytes are decoded as a lone surrogate, which no valid input can produce. The mark stays with its line or row
 * however the file is split, so only that record is bad.
 */
const MARK = "\uDFFF";
const MARKS = /\p{Surrogate}/gu;

export const NOT_TEXT = "this is not UTF-8 text";
export const ENCODING_HELP = 'If it is text, set encoding, such as "windows-1252" or "utf-16le". ';

/**
 * Signatures of files that are not text at all. Without this check, `onInvalid` could skip a whole such file as bad
 * records.
 */
const SIGNATURES: readonly (readonly [starts: readonly string[], help: string])[] = [
  [["\x1f\x8b"], 'It is gzip: set compression: "gzip".'],
  [["\x28\xb5\x2f\xfd"], 'It is zstd: set compression: "zstd".'],
  [["\xff\xfe"], 'It is UTF-16: set encoding: "utf-16le".'],
  [["\xfe\xff"], 'It is UTF-16: set encoding: "utf-16be".'],
  [["PAR1"], "It is Parquet: read it with sc.parquet."],
  [
    ["PK\x03\x04", "BZh9", "\xfd7zXZ", "\x04\x22\x4d\x18", "\xff\x06\0\0sNaPpY", "Obj\x01", "\xd0\xcf\x11\xe0"],
    "It is an archive or another binary format. Only gzip and zstd are unpacked; sc.binaryFiles gives its bytes.",
  ],
];

export function refuseBinary(top: Buffer, key: string): void {
  const start = top.toString("latin1", 0, 16);
  const known = SIGNATURES.find(([starts]) => starts.some((signature) => start.startsWith(signature)));
  if (known && !isUtf8(top)) throw new CorruptFileError(`${key}: ${NOT_TEXT}. ${known[1]}`);
}

/** Whole lines or values as text, with their bad bytes marked. */
export function decodeMarking(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  // A line at a time, since a good line may hold a replacement character of its own.
  return bytes.toString("latin1").replace(/[^\r\n]+/g, (latin1) => {
    const line = Buffer.from(latin1, "latin1");
    return isUtf8(line) ? line.toString() : line.toString().replaceAll("\uFFFD", MARK);
  });
}

export function hasBadBytes(text: string): boolean {
  return text.includes(MARK) && text.search(MARKS) !== -1;
}

export function withoutMarks(text: string): string {
  return text.includes(MARK) ? text.replace(MARKS, "\uFFFD") : text;
}
