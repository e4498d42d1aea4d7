import {
  ChangeMessageVisibilityCommand,
  DeleteMessageBatchCommand,
  type Message,
  ReceiveMessageCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";

export type { Message as SqsMessage, SQSClient };

/** Shorter than the client's timeout for a silent request. */
const POLL_SECONDS = 3;

/** The reading end of a queue. On AWS, Lambda does this itself. */
export class SqsReceiver {
  constructor(
    private readonly client: SQSClient,
    private readonly QueueUrl: string,
    private readonly abortSignal: AbortSignal,
  ) {}

  async receive(VisibilityTimeout: number): Promise<Message[]> {
    const { QueueUrl, abortSignal } = this;
    const command = new ReceiveMessageCommand({
      QueueUrl,
      MaxNumberOfMessages: 10,
      WaitTimeSeconds: POLL_SECONDS,
      VisibilityTimeout,
      MessageSystemAttributeNames: ["All"],
    });
    return (await this.client.send(command, { abortSignal })).Messages ?? [];
  }

  async delete(messages: readonly Message[]): Promise<void> {
    const { QueueUrl, abortSignal } = this;
    const Entries = messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
    if (Entries.length > 0)
      await this.client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }), { abortSignal });
  }

  async showAgain({ ReceiptHandle }: Message, VisibilityTimeout: number): Promise<void> {
    const { QueueUrl, abortSignal } = this;
    await this.client.send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle, VisibilityTimeout }), {
      abortSignal,
    });
  }
}
