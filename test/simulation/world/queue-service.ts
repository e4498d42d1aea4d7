import type { Queue } from "../../../lib/core/ports.ts";
import { LATENCY, LIMITS } from "./aws-model.ts";
import type { Role } from "./faults.ts";
import type { LambdaFunction } from "./lambda-service.ts";
import type { Machine } from "./machine.ts";
import type { Surroundings } from "./surroundings.ts";

export interface TriggerSpec {
  readonly role: Role;
  readonly batchSize: number;
  readonly maxConcurrency: number;
  readonly visibilityMs: number;
  readonly maxReceiveCount: number;
}

interface QueuedMessage {
  readonly body: string;
  receives: number;
}

const THROTTLE_BACKOFF_MS = 1000;
/** An assumption: AWS does not say how soon a trigger scales down. */
const SCALE_DOWN_AFTER_MS = 30_000;

/** A standard SQS queue, and the event source mapping that feeds it to a function. */
export class QueueService {
  readonly watchers: ((body: string, delaySeconds: number, by: Machine) => void)[] = [];
  readonly deadLetters: string[] = [];
  private readonly visible: QueuedMessage[] = [];
  private pollers = 0;
  private scale: number = LIMITS.firstPollers;
  private scalesUpAt = 0;

  constructor(
    private readonly around: Surroundings,
    private readonly trigger: TriggerSpec,
    private readonly consumer: LambdaFunction<readonly string[], number[]>,
  ) {}

  port(machine: Machine): Queue {
    return {
      send: (body, delaySeconds = 0) => {
        this.around.check(
          body.length <= LIMITS.messageBytes && /^[ -~]+$/.test(body),
          () => `SQS may refuse ${machine.name}'s message of ${body.length} characters: ${body.slice(0, 200)}`,
        );
        this.around.check(
          Number.isInteger(delaySeconds) && delaySeconds >= 0 && delaySeconds <= LIMITS.messageDelaySeconds,
          () => `SQS refuses ${machine.name}'s delay of ${delaySeconds} seconds`,
        );
        return machine.call({
          name: `${this.trigger.role}Queue.send`,
          key: body.slice(0, 80),
          writes: true,
          latency: LATENCY.queueSend,
          admit: (usage) => {
            usage.queueRequests += Math.ceil(body.length / 65_536);
            return true;
          },
          apply: () => {
            for (const watcher of this.watchers) watcher(body, delaySeconds, machine);
            this.enqueue(body, delaySeconds * 1000);
          },
        });
      },
    };
  }

  enqueue(body: string, delayMs = 0): void {
    const { random, faults, trace } = this.around;
    const late = faults.strikes("lateMessage") ? random.scale(100, 30_000) : 0;
    if (late) faults.lasts(delayMs + late);
    if (late) trace?.("queue", `FAULT lateMessage by ${Math.round(late)} ms: ${body.slice(0, 80)}`);
    this.show({ body, receives: 0 }, delayMs + late);
    if (faults.strikes("doubleMessage")) {
      trace?.("queue", `FAULT doubleMessage: ${body.slice(0, 80)}`);
      this.show({ body, receives: 0 }, delayMs + (random.chance(0.5) ? 0 : random.scale(100, 200_000)));
    }
  }

  private show(message: QueuedMessage, afterMs: number): void {
    const { timeline, random } = this.around;
    timeline.after(Math.max(0, afterMs) + random.latency(LATENCY.queuePickUp), () => {
      if (message.receives >= this.trigger.maxReceiveCount) this.deadLetters.push(message.body);
      else this.visible.push(message);
      this.poll();
    });
  }

  private poll(): void {
    const { timeline, usage } = this.around;
    const { trigger } = this;
    if (this.visible.length === 0 || this.pollers >= trigger.maxConcurrency) return;
    if (timeline.now > this.scalesUpAt + SCALE_DOWN_AFTER_MS) this.scale = Math.max(LIMITS.firstPollers, this.pollers);
    if (this.pollers >= this.scale) {
      this.scaleUp();
      return;
    }
    this.pollers++;
    const batch = this.visible.splice(0, trigger.batchSize);
    const visibleAt = timeline.now + trigger.visibilityMs;
    for (const message of batch) message.receives++;
    // One request to receive the batch, and one to delete it.
    usage[trigger.role].queueRequests += 2;

    const done = (failed: readonly number[] = [...batch.keys()]): void => {
      for (const index of failed) this.show(batch[index] as QueuedMessage, visibleAt - timeline.now);
      this.pollers--;
      this.poll();
    };
    const bodies = batch.map(({ body }) => body);
    const invoke = (): void => {
      if (timeline.now >= visibleAt) done();
      else if (!this.consumer.invoke(bodies, done)) timeline.after(THROTTLE_BACKOFF_MS, invoke);
    };
    invoke();
    this.poll();
  }

  private scaleUp(): void {
    const { timeline } = this.around;
    if (timeline.now < this.scalesUpAt) return;
    const afterMs = 1000 / LIMITS.pollersAddedPerSecond;
    this.scalesUpAt = timeline.now + afterMs;
    timeline.after(afterMs, () => {
      this.scale++;
      this.poll();
    });
  }
}
