import {
  ChangeMessageVisibilityCommand,
  DeleteMessageBatchCommand,
  type Message,
  ReceiveMessageCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import type { SQSBatchResponse } from "aws-lambda";
import { MAX_DELIVERIES } from "../local/memory-queue.ts";

/** Within the SDK's patience with a silent request. */
const POLL_SECONDS = 3;

/** On AWS a failed message waits out the whole visibility timeout. Here the failure is seen, so it need not. */
const REDELIVERY_SECONDS = 1;

export interface TriggerOptions {
  readonly queueUrl: string;
  readonly concurrency: number;
  readonly visibilitySeconds: number;
  readonly invoke: (event: unknown) => Promise<unknown>;
  /** A message has failed too often, or the queue cannot be read. */
  readonly giveUp: (cause?: unknown) => void;
}

/** Stands in for an SQS event source mapping with `ReportBatchItemFailures`. */
export class SqsTrigger {
  private readonly closed = new AbortController();
  private readonly batches = new Set<Promise<void>>();
  private readonly polling: Promise<void>;

  constructor(
    private readonly client: SQSClient,
    private readonly options: TriggerOptions,
  ) {
    this.polling = this.poll().catch((error) => this.fail(error));
  }

  /** Resolves when the batches now being handled are done. */
  async idle(): Promise<void> {
    await Promise.all(this.batches);
  }

  async close(): Promise<void> {
    this.closed.abort();
    await Promise.all([this.polling, this.idle()]);
  }

  private async poll(): Promise<void> {
    const { queueUrl, concurrency, visibilitySeconds } = this.options;
    const receive = new ReceiveMessageCommand({
      QueueUrl: queueUrl,
      MaxNumberOfMessages: 10,
      WaitTimeSeconds: POLL_SECONDS,
      VisibilityTimeout: visibilitySeconds,
      MessageSystemAttributeNames: ["All"],
    });
    for (;;) {
      while (this.batches.size >= concurrency) await Promise.race(this.batches);
      const { Messages = [] } = await this.client.send(receive, { abortSignal: this.closed.signal });
      if (Messages.length === 0) continue;
      const batch = this.deliver(Messages)
        .catch((error) => this.fail(error))
        .finally(() => this.batches.delete(batch));
      this.batches.add(batch);
    }
  }

  private async deliver(messages: readonly Message[]): Promise<void> {
    const { queueUrl: QueueUrl, invoke } = this.options;
    const Records = messages.map(({ MessageId, Body, Attributes }) => ({
      messageId: MessageId,
      body: Body,
      attributes: Attributes,
      eventSource: "aws:sqs",
      eventSourceARN: `arn:aws:sqs:us-east-1:000000000000:${QueueUrl.split("/").at(-1)}`,
    }));
    let [failed, cause]: [readonly Message[], unknown] = [messages, undefined];
    try {
      const reply = (await invoke({ Records })) as Partial<SQSBatchResponse> | undefined;
      const ids = new Set(reply?.batchItemFailures?.map(({ itemIdentifier }) => itemIdentifier));
      failed = messages.filter(({ MessageId }) => ids.has(String(MessageId)));
    } catch (error) {
      cause = error;
    }

    const sending = { abortSignal: this.closed.signal };
    const done = messages.filter((message) => !failed.includes(message));
    const Entries = done.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
    if (Entries.length > 0) await this.client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }), sending);
    for (const { ReceiptHandle, Attributes } of failed) {
      if (Number(Attributes?.ApproximateReceiveCount) >= MAX_DELIVERIES) return this.fail(cause);
      const again = { QueueUrl, ReceiptHandle, VisibilityTimeout: REDELIVERY_SECONDS };
      await this.client.send(new ChangeMessageVisibilityCommand(again), sending);
    }
  }

  private fail(cause: unknown): void {
    if (!this.closed.signal.aborted) this.options.giveUp(cause);
  }
}
