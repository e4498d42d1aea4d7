import { fileURLToPath } from "node:url";
import type { Context, SQSBatchResponse, SQSEvent } from "aws-lambda";
import { createDriver } from "../lib/driver/handler.ts";
import { awsPlatform } from "../lib/platform/aws/aws-platform.ts";
import { CloudWatchMonitor } from "../lib/platform/aws/cloudwatch-monitor.ts";
import { fromEnvironment, required } from "../lib/platform/aws/environment.ts";
import { eventPublisher } from "../lib/platform/aws/event-publisher.ts";
import { comesFrom, handleBatch, handleSubmissions } from "../lib/platform/aws/lambda-events.ts";
import { SqsQueue, sqsClient } from "../lib/platform/aws/sqs-queue.ts";
import { ThreadSandboxes } from "../lib/replay/thread-sandboxes.ts";
import { Causes } from "../lib/triggers/causes.ts";
import { DeployedPrograms } from "../lib/triggers/deployed-programs.ts";
import type { TriggerHandler } from "../lib/triggers/handler.ts";

const settings = fromEnvironment();
const platform = awsPlatform(settings, {
  monitor: new CloudWatchMonitor(settings.stackName, eventPublisher(settings)),
});
const files = new Causes(platform).notingWriters();
const driver = createDriver({ ...platform, files }, new ThreadSandboxes().create);
let triggers: TriggerHandler | undefined;

export async function handler(event: SQSEvent, context: Context): Promise<SQSBatchResponse> {
  if (!comesFrom(event, settings.submitQueueUrl)) return handleBatch(driver, event, context);
  // Loaded on first use: its schemas would slow the cold start of every other driver.
  triggers ??= (await import("../lib/triggers/handler.ts")).createTriggers(platform, {
    stackName: settings.stackName,
    programs: new DeployedPrograms(fileURLToPath(new URL(".", import.meta.url))),
    rejectedQueue: new SqsQueue(sqsClient({}), () => required(settings, "rejectedQueueUrl")),
  });
  return handleSubmissions(triggers, event);
}
