import { CloudFormationClient, DescribeStacksCommand } from "@aws-sdk/client-cloudformation";
import { FlintworkError, messageOf } from "../../core/errors.ts";
import type { Architecture } from "../../core/shipment.ts";
import { checkDeployed, deployedNames, encodeSubmission, PROGRAMS_OUTPUT } from "../../engine/triggers/index.ts";
import type { Backend } from "../backend.ts";
import { awsPlatform } from "./aws-platform.ts";
import { type Connection, clientOptions } from "./client-options.ts";
import { CloudWatchMonitor } from "./cloudwatch-monitor.ts";
import { ARCHITECTURE_OUTPUT, OUTPUTS, type StackSettings } from "./environment.ts";
import { explainSetup, nameOf } from "./explain-error.ts";
import { RetryStrategy } from "./retry-strategy.ts";
import { SqsQueue, sqsClient } from "./sqs-queue.ts";

interface Stack extends StackSettings {
  readonly architecture: Architecture;
  /** Throws for an output that the stack does not have. */
  output(key: string): string;
}

/** A deployed stack. The SDK's idle sockets do not hold a process open, so there is nothing to close. */
export async function openStackBackend(stackName: string, connection: Connection = {}): Promise<Backend> {
  // Standard output is reserved for results.
  const monitor = new CloudWatchMonitor(stackName, undefined, (line) => process.stderr.write(line));
  const stack = await readStack(stackName, connection);
  return {
    platform: awsPlatform(stack, { connection, monitor }),
    async submitDeployed(submission) {
      checkDeployed(submission.program, deployedNames(stack.output(PROGRAMS_OUTPUT)));
      const queue = new SqsQueue(sqsClient(connection), () => stack.output(OUTPUTS.submitQueueUrl));
      await queue.send(encodeSubmission(submission));
    },
    resumed: false,
    broken: new AbortController().signal,
    close: async () => {},
  };
}

export async function readStack(stackName: string, connection: Connection = {}): Promise<Stack> {
  const client = new CloudFormationClient({
    ...clientOptions(connection),
    retryStrategy: new RetryStrategy({ maxTries: 3 }),
  });
  const { Stacks } = await client.send(new DescribeStacksCommand({ StackName: stackName })).catch(async (error) => {
    throw explainSetup(error) ?? explainLookup(error, stackName, await client.config.region());
  });
  const find = (key: string): string | undefined =>
    Stacks?.[0]?.Outputs?.find(({ OutputKey }) => OutputKey === key)?.OutputValue;
  const output = (key: string): string => {
    const value = find(key);
    if (value !== undefined) return value;
    throw new FlintworkError(
      `The stack ${stackName} (${Stacks?.[0]?.StackStatus}) has no output ${key}. ` +
        "Name the stack that holds the Flintwork construct, and let its deployment finish.",
    );
  };
  return {
    stackName,
    output,
    architecture: find(ARCHITECTURE_OUTPUT) === "x64" ? "x64" : "arm64",
    table: output(OUTPUTS.table),
    bucket: output(OUTPUTS.bucket),
    driverQueueUrl: output(OUTPUTS.driverQueueUrl),
    offersQueueUrl: output(OUTPUTS.offersQueueUrl),
  };
}

function explainLookup(error: unknown, stackName: string, region: string): unknown {
  if (messageOf(error).includes("does not exist")) {
    return new FlintworkError(
      `There is no stack named ${stackName} in ${region}. Deploy it with "cdk deploy", or check AWS_REGION and AWS_PROFILE.`,
    );
  }
  if (nameOf(error).startsWith("AccessDenied")) {
    return new FlintworkError(
      `Access denied: cannot look up the stack ${stackName}. Grant cloudformation:DescribeStacks on it.`,
    );
  }
  return error;
}
