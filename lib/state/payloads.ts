import type { Blobs } from "../core/ports.ts";
import type { Payload } from "../core/protocol/tasks.ts";
import { requireBlob } from "./records.ts";

export async function storePayload(
  blobs: Blobs,
  bytes: Uint8Array,
  key: string,
  inlineLimit: number,
): Promise<Payload> {
  // Copy the bytes, so that a small view does not keep a large buffer alive.
  if (bytes.length <= inlineLimit) return new Uint8Array(bytes);
  await blobs.put(key, bytes);
  return { key };
}

export async function loadPayload(blobs: Blobs, payload: Payload): Promise<Uint8Array> {
  return "key" in payload ? requireBlob(blobs, payload.key) : payload;
}
