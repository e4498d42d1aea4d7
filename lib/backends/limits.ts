import type { BlobInfo, BlobPage, Item } from "../core/ports.ts";

/** DynamoDB's limit. The local tables keep it too, so that what works locally works when deployed. */
export const MAX_ITEM_BYTES = 400 * 1024;

export const BLOBS_PER_PAGE = 1000;

export function checkItemSize({ pk, sk, body, writer = "" }: Item): void {
  const NAMES_AND_NUMBERS = 64;
  const size = body.length + Buffer.byteLength(pk + sk + writer) + NAMES_AND_NUMBERS;
  if (size > MAX_ITEM_BYTES) throw new RangeError(`The item ${pk} ${sk} is ${size} bytes; a table holds up to 400 KB`);
}

/** The order of S3 and DynamoDB: by UTF-8 bytes, which puts surrogate pairs after every other character. */
export function compareKeys(a: string, b: string): number {
  if (/[\ud800-\udfff]/.test(a) || /[\ud800-\udfff]/.test(b)) return Buffer.compare(Buffer.from(a), Buffer.from(b));
  return a < b ? -1 : Number(a > b);
}

/** The first page of blobs, and of folders' names, that are already in key order. */
export function firstPage(entries: readonly (BlobInfo | string)[]): BlobPage {
  const page = entries.slice(0, BLOBS_PER_PAGE);
  const folders = page.filter((entry) => typeof entry === "string");
  const blobs = page.filter((entry) => typeof entry !== "string");
  return { blobs, ...(folders.length > 0 && { folders }), more: entries.length > BLOBS_PER_PAGE };
}

/** A prefix must end in a slash. Otherwise deleting `out` would delete `output` too. */
export function checkFolder(prefix: string): void {
  if (!/[^/]\/$/.test(prefix)) throw new RangeError(`${JSON.stringify(prefix)} is not a folder's prefix`);
}
