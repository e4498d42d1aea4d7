import type { Context, SQSBatchResponse, SQSEvent } from "aws-lambda";
import { awsPlatform } from "../lib/platform/aws/aws-platform.ts";
import { CloudWatchMonitor } from "../lib/platform/aws/cloudwatch-monitor.ts";
import { fromEnvironment } from "../lib/platform/aws/environment.ts";
import { handleBatch } from "../lib/platform/aws/lambda-events.ts";
import { LambdaLauncher } from "../lib/platform/aws/lambda-launcher.ts";
import { createOffers } from "../lib/scheduler/handler.ts";

const settings = fromEnvironment();
const monitor = new CloudWatchMonitor(settings.stackName);
const offers = createOffers(awsPlatform(settings, { monitor, launcher: new LambdaLauncher(settings, monitor) }));

export function handler(event: SQSEvent, context: Context): Promise<SQSBatchResponse> {
  return handleBatch(offers, event, context);
}
