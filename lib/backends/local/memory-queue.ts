import { backoffMs } from "../../core/backoff.ts";
import type { Queue } from "../../core/ports.ts";
import type { Timers } from "../../core/system-clock.ts";

/** A message that fails this often is given up, as it would go to a dead-letter queue. */
export const MAX_DELIVERIES = 10;

const BATCH_SIZE = 10;

interface Message {
  readonly body: string;
  readonly deliveries: number;
}

export interface QueueConsumer {
  /** Returns the indexes of the bodies to deliver again. If it throws, they all are. */
  handle(bodies: readonly string[]): Promise<readonly number[]>;
  /** `cause` is what the last delivery threw, if it did. */
  giveUp(body: string, cause?: unknown): void;
}

/** A queue with one consumer, which is given one batch at a time. */
export class MemoryQueue implements Queue {
  private readonly due: Message[] = [];
  private readonly delayed = new Set<NodeJS.Timeout>();
  private consumer?: QueueConsumer;
  private delivering?: Promise<void>;
  private closed = false;

  constructor(private readonly timers: Timers = globalThis) {}

  async send(body: string, delaySeconds = 0): Promise<void> {
    this.enqueue({ body, deliveries: 0 }, delaySeconds * 1000);
  }

  consume(consumer: QueueConsumer): void {
    this.consumer = consumer;
    this.wake();
  }

  /** Resolves when no message is due or being handled. Delayed ones do not count. */
  async idle(): Promise<void> {
    await this.delivering;
  }

  close(): void {
    this.closed = true;
    this.due.length = 0;
    for (const timer of this.delayed) this.timers.clearTimeout(timer);
  }

  private enqueue(message: Message, delayMs: number): void {
    if (this.closed) return;
    if (delayMs > 0) {
      const timer = this.timers.setTimeout(() => {
        this.delayed.delete(timer);
        this.enqueue(message, 0);
      }, delayMs);
      this.delayed.add(timer);
    } else {
      this.due.push(message);
      this.wake();
    }
  }

  private wake(): void {
    if (this.consumer) this.delivering ??= this.deliver(this.consumer);
  }

  private async deliver(consumer: QueueConsumer): Promise<void> {
    do {
      // Yield to the event loop, so that handlers that keep waking each other do not starve timers and signals.
      await new Promise((resolve) => this.timers.setImmediate(resolve));
      const batch = this.due.splice(0, BATCH_SIZE);
      if (batch.length === 0) break;
      let cause: unknown;
      const failed = await consumer.handle(batch.map(({ body }) => body)).catch((error) => {
        cause = error;
        return [...batch.keys()];
      });
      for (const { body, deliveries } of batch.filter((_, index) => failed.includes(index))) {
        if (deliveries + 1 >= MAX_DELIVERIES) consumer.giveUp(body, cause);
        else
          this.enqueue({ body, deliveries: deliveries + 1 }, backoffMs(deliveries + 1, { first: 10, longest: 1000 }));
      }
    } while (this.due.length > 0);
    this.delivering = undefined;
  }
}
