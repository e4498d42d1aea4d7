import { EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import type { RunEndedEvent } from "../../core/ports.ts";
import { EVENT_SOURCE } from "../../core/protocol/runs.ts";
import { untilDone } from "./batches.ts";
import { type Connection, clientOptions } from "./client-options.ts";
import { EVENT_DETAIL_TYPES, type StackSettings } from "./environment.ts";

/**
 * Limits the event's size. One that is too large would be refused every time, and the run's end would never be
 * announced.
 */
const MAX_ERROR_LENGTH = 4000;
const MAX_ARGS_BYTES = 200_000;

/** Puts each ending on the stack's event bus. Gives `undefined` if it has none. */
export function eventPublisher(
  { eventBus, stackName }: StackSettings,
  connection: Connection = {},
): ((event: RunEndedEvent) => Promise<void>) | undefined {
  if (eventBus === undefined) return undefined;
  const client = new EventBridgeClient(clientOptions(connection));
  return (event) => {
    const args = Buffer.byteLength(JSON.stringify(event.args)) <= MAX_ARGS_BYTES ? event.args : undefined;
    const entry = {
      EventBusName: eventBus,
      Source: EVENT_SOURCE,
      DetailType: EVENT_DETAIL_TYPES[event.status],
      Detail: JSON.stringify({ ...event, stack: stackName, args, error: event.error?.slice(0, MAX_ERROR_LENGTH) }),
    };
    return untilDone(async () => {
      const { FailedEntryCount, Entries } = await client.send(new PutEventsCommand({ Entries: [entry] }));
      const { ErrorCode, ErrorMessage } = Entries?.[0] ?? {};
      return FailedEntryCount ? new Error(`EventBridge refused the event: ${ErrorCode}: ${ErrorMessage}`) : undefined;
    });
  };
}
