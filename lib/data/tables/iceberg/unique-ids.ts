import type { Clock } from "../../../core/ports.ts";
import { newToken } from "../../turns.ts";
import { type Metadata, type SnapshotId, toSnapshotId } from "./metadata.ts";

export function newUuid(clock: Pick<Clock, "uniqueId">): string {
  return newToken(clock, 30).replace(/(.{8})(.{4})(.{3})(.{3})/, "$1-$2-4$3-a$4-");
}

/** A UUID that begins as its table's does, since two tables may share a folder. */
export function newWriteId(clock: Pick<Clock, "uniqueId">, metadata: Metadata): string {
  return writeIdStart(metadata) + newUuid(clock).slice(8);
}

export function writeIdStart(metadata: Metadata): string {
  return /^[\da-f]{8}/.exec(metadata["table-uuid"]?.toLowerCase() ?? "")?.[0] ?? "00000000";
}

export function newSnapshotId(clock: Pick<Clock, "uniqueId">): SnapshotId {
  return toSnapshotId(BigInt(`0x${newToken(clock)}`) >> 1n);
}
