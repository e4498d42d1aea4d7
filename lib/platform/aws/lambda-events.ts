import type { Context, SQSBatchResponse, SQSEvent } from "aws-lambda";
import type { Invocation, QueueHandler } from "../ports.ts";

export function invocationOf(context: Context): Invocation {
  return { deadline: Date.now() + context.getRemainingTimeInMillis(), memoryMb: Number(context.memoryLimitInMB) };
}

/** Gives a batch from SQS to a handler, and replies with the messages that must come again. */
export async function handleBatch(handle: QueueHandler, event: SQSEvent, context: Context): Promise<SQSBatchResponse> {
  const bodies = event.Records.map(({ body }) => body);
  const failed = new Set(await handle(bodies, invocationOf(context)));
  const records = event.Records.filter((_, index) => failed.has(index));
  return { batchItemFailures: records.map(({ messageId }) => ({ itemIdentifier: messageId })) };
}
