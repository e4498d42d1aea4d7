import { renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { UsageError } from "../../core/errors.ts";
import { MIB } from "../../core/machine.ts";
import { announceRestart } from "../../engine/scheduler/restart.ts";
import { awsPlatform } from "../aws/aws-platform.ts";
import { type StackSettings, TRIGGER_CONCURRENCY, toEnvironment } from "../aws/environment.ts";
import { sqsClient } from "../aws/sqs-queue.ts";
import type { Backend, LocalOptions } from "../backend.ts";
import { LocalMonitor } from "../local/local-monitor.ts";
import { MemoryQueue } from "../local/memory-queue.ts";
import { RunFolder } from "../local/run-folder.ts";
import type { LocalClusterMaster } from "../master.ts";
import { type Emulators, startEmulators } from "./emulators.ts";
import { lambdaApi } from "./lambda-api.ts";
import { FUNCTIONS, LocalFunction } from "./local-function.ts";
import { Mirror } from "./mirror.ts";
import { SqsTrigger } from "./sqs-trigger.ts";

/** It serves one run. */
const DRIVERS = 2;

const NAMES = { stackName: "local-cluster", table: "flintwork", bucket: "flintwork", executorFunction: "executor" };

/** Lambda's longest. */
const TIMEOUT_SECONDS = 900;

export async function openLocalClusterBackend(master: LocalClusterMaster, options: LocalOptions): Promise<Backend> {
  const wantedMb = (options.conf["executor.memory"] ?? 0) / MIB;
  if (wantedMb > master.memoryMb) {
    throw new UsageError(
      `executor.memory is ${wantedMb} MiB, and the master's executors have only ${master.memoryMb}.`,
    );
  }
  const fromOutside = new MemoryQueue();
  const { home, runId, retries } = options;
  const cluster = new LocalCluster(
    await RunFolder.open(home, runId, (body) => fromOutside.send(body), undefined, retries),
  );
  try {
    return await cluster.start(master, options, fromOutside);
  } catch (error) {
    await cluster.close();
    throw error;
  }
}

/** The deployed stack in miniature: the same bundles, as child processes, and emulators in this one. */
class LocalCluster {
  private readonly monitor: LocalMonitor;
  private readonly functions: LocalFunction[] = [];
  private readonly triggers: SqsTrigger[] = [];
  private emulators?: Emulators;
  private environment: NodeJS.ProcessEnv = {};
  private closing?: Promise<void>;

  constructor(private readonly folder: RunFolder) {
    this.monitor = new LocalMonitor(folder.paths.log);
  }

  async start(
    master: LocalClusterMaster,
    { runId, conf, home }: LocalOptions,
    fromOutside: MemoryQueue,
  ): Promise<Backend> {
    const { folder, monitor } = this;
    const driver = this.addFunction("driver", conf["driver.memory"] / MIB + 1024, DRIVERS);
    const scheduler = this.addFunction("scheduler", 1024, TRIGGER_CONCURRENCY.scheduler);
    // Allow spare concurrency, as on AWS. An executor that was declared lost but is still alive must not block its
    // replacement.
    const executor = this.addFunction("executor", master.memoryMb, 2 * master.executors);

    const giveUp = (cause?: unknown): void => monitor.giveUp(cause);
    const mirror = new Mirror(folder, NAMES, giveUp);
    const emulators = await startEmulators({
      // An asynchronous call has no caller to tell. A failure is logged, and the scheduler notices the missing
      // heartbeats.
      lambda: lambdaApi(NAMES.executorFunction, (event) => void executor.invoke(event).catch(() => {})),
      onDynamoRequest: (request, response) => mirror.watchTable(request, response),
      extend: (fauxqs) => mirror.watchBucket(fauxqs),
    });
    this.emulators = emulators;
    const { connection } = emulators;
    const [driverQueueUrl, offersQueueUrl] = await Promise.all([
      emulators.createQueue("driver"),
      emulators.createQueue("scheduler"),
    ]);
    const settings: StackSettings = {
      ...NAMES,
      driverQueueUrl,
      offersQueueUrl,
      maxExecutors: String(master.executors),
      executorCores: String(master.cores),
      emulators: connection.endpoint,
      home: resolve(home),
    };
    this.environment = { ...usersEnvironment(), ...toEnvironment(settings) };
    for (const each of this.functions) each.prewarm(1);
    await Promise.all([emulators.createTable(NAMES.table), emulators.createBucket(NAMES.bucket)]);

    const platform = awsPlatform(settings, { connection, monitor });
    // The mirror can tell when a partition is written, which DynamoDB cannot.
    platform.table.changed = (pk, ms, signal) => folder.table.changed(pk, ms, signal);
    await mirror.restore(platform);
    if (folder.resumed) await announceRestart(platform, runId);
    for (const [queueUrl, target, concurrency] of [
      [driverQueueUrl, driver, DRIVERS],
      [offersQueueUrl, scheduler, TRIGGER_CONCURRENCY.scheduler],
    ] as const) {
      const invoke = (event: unknown): Promise<unknown> => target.invoke(event);
      const trigger = { queueUrl, concurrency, visibilitySeconds: TIMEOUT_SECONDS, invoke, giveUp };
      this.triggers.push(new SqsTrigger(sqsClient(connection), trigger));
    }
    fromOutside.consume({
      handle: (bodies) => Promise.all(bodies.map((body) => platform.driverQueue.send(body))).then(() => []),
      giveUp: (_, cause) => giveUp(cause),
    });
    const close = (): Promise<void> => {
      fromOutside.close();
      return this.close();
    };
    return { platform, resumed: folder.resumed, broken: monitor.broken, close };
  }

  close(): Promise<void> {
    this.closing ??= (async () => {
      await Promise.all([...this.triggers, ...this.functions].map((part) => part.close()));
      await this.emulators?.close();
      await this.folder.close();
    })();
    return this.closing;
  }

  private addFunction(name: string, memoryMb: number, concurrency: number): LocalFunction {
    const added = new LocalFunction({
      name,
      file: join(FUNCTIONS, name, "index.mjs"),
      memoryMb,
      concurrency,
      timeoutMs: TIMEOUT_SECONDS * 1000,
      environment: () => this.environment,
      scratch: this.folder.paths.scratch,
      log: (host, line) => this.monitor.printed(host, line),
      onChange: () => this.listProcesses(),
    });
    this.functions.push(added);
    return added;
  }

  private listProcesses(): void {
    const { processes } = this.folder.paths;
    try {
      writeFileSync(`${processes}.new`, JSON.stringify(this.functions.flatMap((each) => each.processes())));
      renameSync(`${processes}.new`, processes);
    } catch (error) {
      this.monitor.giveUp(error);
    }
  }
}

/** The user's variables, without any that a function would mistake for its own settings. */
function usersEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("FLINTWORK_")));
}
