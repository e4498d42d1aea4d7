import { createHash } from "node:crypto";
import type { Mention } from "../../core/runtime.ts";
import { encodeValue } from "../../data/codec/values.ts";
import { currentAction } from "./action-views.ts";
import type { ProgramRequest } from "./sandbox.ts";

/** Only the driver's turns read `about`, so tasks' replays do not pay for the hash. */
export function mentionRequest({ about, ...flags }: Mention): ProgramRequest {
  return {
    type: "mention",
    action: currentAction(),
    ...flags,
    get about(): string | undefined {
      return about === undefined ? undefined : digestOf(about);
    },
  };
}

function digestOf(about: unknown): string {
  return createHash("sha256").update(bytesOf(about)).digest("base64url");
}

function bytesOf(value: unknown): Uint8Array | string {
  try {
    return encodeValue(value);
  } catch {
    // The value holds code, such as a schema, which a retry may have fixed. So only the data around the code is hashed.
    if (value instanceof Map || value instanceof Set) return bytesOf([...value]);
    const entries = Array.isArray(value) || value?.constructor === Object ? Object.entries(value as object) : [];
    return entries.map(([name, each]) => `${name}:${digestOf(each)}`).join();
  }
}
