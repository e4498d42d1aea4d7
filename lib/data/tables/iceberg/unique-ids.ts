import type { Clock } from "../../../core/ports.ts";
import { newToken } from "../../turns.ts";
import { type SnapshotId, toSnapshotId } from "./metadata.ts";

export function newUuid(clock: Pick<Clock, "uniqueId">): string {
  return newToken(clock, 30).replace(/(.{8})(.{4})(.{3})(.{3})/, "$1-$2-4$3-a$4-");
}

export function newSnapshotId(clock: Pick<Clock, "uniqueId">): SnapshotId {
  return toSnapshotId(BigInt(`0x${newToken(clock)}`) >> 1n);
}
