import type { Launcher, Monitor, Platform } from "../../core/ports.ts";
import { Recent } from "../../core/recent.ts";
import { systemClock } from "../../core/system-clock.ts";
import { BUNDLES_REMEMBERED } from "../../state/run-store.ts";
import { catalogClient } from "../catalog-client.ts";
import { DiskBlobs } from "../disk-blobs.ts";
import { Files } from "../files.ts";
import type { Connection } from "./client-options.ts";
import { CloudWatchMonitor } from "./cloudwatch-monitor.ts";
import { DynamoTable } from "./dynamo-table.ts";
import { ownConnection, required, type StackSettings } from "./environment.ts";
import { S3Blobs, s3Client } from "./s3-blobs.ts";
import { SqsQueue, sqsClient } from "./sqs-queue.ts";

/** Parts that only one function needs are passed in, which keeps their clients out of the other bundles. */
export interface AwsPlatformOptions {
  readonly launcher?: Launcher;
  readonly monitor?: Monitor;
  readonly connection?: Connection;
  /** An executor repeats throttled calls to the table itself, and more slowly. */
  readonly isExecutor?: boolean;
}

export function awsPlatform(settings: StackSettings, options: AwsPlatformOptions = {}): Platform {
  const { connection = ownConnection(settings), monitor = new CloudWatchMonitor(settings.stackName) } = options;
  const [s3, sqs] = [s3Client(connection), sqsClient(connection)];
  const refuse = (): Promise<never> => Promise.reject(new Error("Only the scheduler starts executors"));
  return {
    table: new DynamoTable(settings.table, connection, !options.isExecutor),
    driverQueue: new SqsQueue(sqs, () => required(settings, "driverQueueUrl")),
    offersQueue: new SqsQueue(sqs, () => required(settings, "offersQueueUrl")),
    blobs: new S3Blobs(s3, settings.bucket),
    files:
      settings.emulators === undefined
        ? new Files(async () => new S3Blobs(s3))
        : new Files(async () => new S3Blobs(s3Client()), new DiskBlobs()),
    catalogs: catalogClient(),
    launcher: options.launcher ?? { launch: refuse, capacity: refuse },
    clock: systemClock,
    monitor,
    bundles: new Recent(BUNDLES_REMEMBERED),
    retentionDays: settings.retentionDays === undefined ? undefined : Number(settings.retentionDays),
  };
}
