// A receipt is a line of JSON, and then the two objects of a bookmark's read list.
import { FlintworkError } from "../../../../core/errors.ts";
import type { InputPattern } from "../../../../core/holdings.ts";
import type { Blobs } from "../../../../core/ports.ts";
import type { Bookmark } from "../../../bookmarks/bookmark.ts";
import { ReadList, type ReadListBytes } from "../../../bookmarks/read-list.ts";
import { fromStored, toStored } from "../../../stored.ts";

export interface ReceiptHeader extends Pick<Bookmark, "batches" | "tables" | "outputs"> {
  readonly files: number;
  readonly input: readonly InputPattern[];
}

export interface Receipt extends ReceiptHeader {
  readonly list: ReadList;
}

/** What an open mark holds. */
export interface OpenMark {
  /** That of its batch. */
  readonly token: string;
  /** Empty if the append holds none of the batch's rows. */
  readonly input: readonly InputPattern[];
}

const NEWLINE = 0x0a;

export function receiptBytes(header: ReceiptHeader, { hashes, log }: ReadListBytes): Uint8Array {
  const line = toStored({ ...header, hashBytes: hashes.length });
  return new Uint8Array(Buffer.concat([line, Uint8Array.of(NEWLINE), hashes, log]));
}

export async function readOpenMark(files: Blobs, key: string): Promise<OpenMark | undefined> {
  const bytes = await files.get(key);
  return bytes && fromStored<OpenMark>(bytes, key);
}

export async function readReceipt(files: Blobs, key: string): Promise<Receipt> {
  const bytes = await files.get(key);
  if (!bytes) throw new FlintworkError(`${key} was replaced while it was being read. Try again.`);
  const start = bytes.indexOf(NEWLINE) + 1;
  const header = fromStored<ReceiptHeader & { hashBytes: number }>(bytes.subarray(0, start), key);
  const end = start + header.hashBytes;
  return { ...header, list: new ReadList(bytes.subarray(start, end), async () => bytes.subarray(end)) };
}
