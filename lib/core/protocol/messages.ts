import { asciiJson } from "../ascii-json.ts";
import { FlintworkError } from "../errors.ts";
import type { CancelTarget } from "./graph.ts";
import type { RunRequest } from "./runs.ts";
import { upgrade } from "./upgrades.ts";

/** Stamped on every message and stored record. Readers convert older ones with `upgrade`. */
export const FORMAT_VERSION = 3;

/** Thrown for data that a newer release wrote. The caller leaves it for a function that can read it. */
export class NewerFormatError extends FlintworkError {
  override name = "NewerFormatError";

  constructor(version: number) {
    super(
      `Stored data was written in format ${version}, and this Flintwork reads up to ${FORMAT_VERSION}. ` +
        "Upgrade Flintwork.",
    );
  }
}

export type DriverMessage = (
  | { readonly type: "StartRun"; readonly run: RunRequest }
  | { readonly type: "WakeDriver"; readonly runId: string }
  | { readonly type: "Cancel"; readonly runId: string; readonly target: CancelTarget }
) &
  Retry;

interface Retry {
  /**
   * Sent because a round failed. If this one fails too, no other is sent, so that a lasting fault cannot cause an
   * endless loop.
   */
  readonly retry?: true;
}

/**
 * Wakes the scheduler. It carries no data, so duplicates are harmless. With `dueAt` it is also the scheduler's timer.
 */
export interface ReviveOffers extends Retry {
  readonly type: "ReviveOffers";
  readonly dueAt?: number;
}

/** Asks the scheduler to wake a run's driver if it has unread letters. `sent` counts the reminders so far. */
export interface RemindDriver {
  readonly type: "RemindDriver";
  readonly runId: string;
  readonly sent: number;
}

export interface LaunchExecutor {
  readonly type: "LaunchExecutor";
  readonly executorId: string;
  /** Which of the scheduler's inboxes it writes to. */
  readonly shard: number;
}

export type Message = DriverMessage | ReviveOffers | RemindDriver | LaunchExecutor;

export function encodeMessage(message: Message): string {
  return asciiJson({ v: FORMAT_VERSION, ...message });
}

/** For queues and payloads that only Flintwork writes. */
export function decodeMessage<M extends Message>(body: string): M {
  const message: M & { v: number } = JSON.parse(body);
  if (message.v > FORMAT_VERSION) throw new NewerFormatError(message.v);
  upgrade(message, "message", message.v);
  return message;
}

/** `unread` has the indexes of bodies that must stay on the queue, for a newer release or the dead-letter queue. */
export function decodeBatch<M extends Message>(
  bodies: readonly string[],
): { messages: { index: number; message: M }[]; unread: number[] } {
  const messages: { index: number; message: M }[] = [];
  const unread: number[] = [];
  for (const [index, body] of bodies.entries()) {
    try {
      messages.push({ index, message: decodeMessage<M>(body) });
    } catch {
      unread.push(index);
    }
  }
  return { messages, unread };
}
