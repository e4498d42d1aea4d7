import type {
  Blobs,
  Clock,
  Launcher,
  Monitor,
  Platform,
  Queue,
  QueueHandler,
  SharedStore,
  Table,
} from "../../core/ports.ts";
import {
  type DriverMessage,
  decodeBatch,
  decodeMessage,
  encodeMessage,
  type LaunchExecutor,
} from "../../core/protocol/messages.ts";
import { systemClock, type Timers } from "../../core/system-clock.ts";
import { createDriver } from "../../engine/driver/handler.ts";
import { type ExecutorEnvironment, runExecutor } from "../../engine/executor/executor.ts";
import type { SandboxFactory } from "../../engine/replay/sandbox.ts";
import { createScheduler } from "../../engine/scheduler/handler.ts";
import { RunStore } from "../../state/run-store.ts";
import { catalogClient } from "../catalog-client.ts";
import { localFiles } from "./local-files.ts";
import { MemoryQueue } from "./memory-queue.ts";
import { PowerSwitch } from "./power-switch.ts";

const SCHEDULER_MEMORY_MB = 1769;

export interface ClusterParts {
  readonly table: Table;
  readonly blobs: Blobs;
  readonly shared?: SharedStore;
  /** `giveUp` is called when the run can no longer be moved on. */
  readonly monitor: Monitor & { giveUp(cause?: unknown): void };
  readonly createSandbox: SandboxFactory;
  readonly environment: ExecutorEnvironment;
  readonly driverMemoryMb: number;
}

/** The three handlers in this process, with one executor, for one run. */
export class InProcessCluster {
  /** For other processes. It can be sent to before `start`. */
  readonly driverQueue: Queue = { send: (body) => this.inbox.send(body) };
  /** Its sleeps are cancelled by `stop`, so that no timer keeps the process alive. */
  readonly clock: Clock;
  private readonly inbox: MemoryQueue;
  private readonly forDriver: MemoryQueue;
  private readonly offersQueue: MemoryQueue;
  private readonly power: PowerSwitch;

  constructor(clock: Clock = systemClock, timers: Timers = globalThis) {
    this.inbox = new MemoryQueue(timers);
    this.forDriver = new MemoryQueue(timers);
    this.offersQueue = new MemoryQueue(timers);
    this.power = new PowerSwitch(clock);
    this.clock = this.power.clock;
  }

  start({ table, blobs, shared, monitor, createSandbox, environment, driverMemoryMb }: ClusterParts): Platform {
    const { power, forDriver: driverQueue, offersQueue } = this;
    const launcher: Launcher = {
      async launch(payload) {
        const launch = decodeMessage<LaunchExecutor>(payload);
        runExecutor(platform, createSandbox, launch, environment).catch((error) => monitor.giveUp(error));
      },
      capacity: async () => ({ maxExecutors: 1, executorCores: environment.cores, maxActiveRuns: 1 }),
    };
    const platform: Platform = {
      table: power.wire(table),
      driverQueue: power.wire(driverQueue),
      offersQueue: power.wire(offersQueue),
      blobs: power.wire(blobs),
      files: power.wire(localFiles()),
      catalogs: power.wire(catalogClient()),
      shared: shared && power.wire(shared),
      launcher: power.wire(launcher),
      clock: this.clock,
      monitor,
    };

    const serve = (queue: MemoryQueue, handler: QueueHandler, memoryMb: number): void =>
      queue.consume({
        handle: (bodies) => handler(bodies, { deadline: Infinity, memoryMb }),
        giveUp: (_, cause) => monitor.giveUp(cause),
      });
    serve(driverQueue, createDriver(platform, createSandbox), driverMemoryMb);
    serve(offersQueue, createScheduler(platform), SCHEDULER_MEMORY_MB);
    serve(this.inbox, (bodies) => passOn(platform, bodies), 0);
    return platform;
  }

  /** Stops the handlers wherever they are. */
  stop(): void {
    this.power.turnOff();
    for (const queue of [this.inbox, this.forDriver, this.offersQueue]) queue.close();
  }
}

/** There is one driver here, and a cancellation must not wait on its queue until it is free. */
async function passOn(platform: Platform, bodies: readonly string[]): Promise<number[]> {
  const { messages, unread } = decodeBatch<DriverMessage>(bodies);
  for (const { message } of messages) {
    if (message.type === "Cancel") await new RunStore(platform).cancel(message.runId, message.target);
    else await platform.driverQueue.send(encodeMessage(message));
  }
  return [...unread];
}
