import { Duration, Stack } from "aws-cdk-lib";
import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import { Code } from "aws-cdk-lib/aws-lambda";
import { type IQueue, Queue, QueueEncryption } from "aws-cdk-lib/aws-sqs";
import {
  IntegrationPattern,
  JsonPath,
  QueryLanguage,
  TaskInput,
  type TaskStateBase,
  Timeout,
} from "aws-cdk-lib/aws-stepfunctions";
import { SqsSendMessage } from "aws-cdk-lib/aws-stepfunctions-tasks";
import type { Construct } from "constructs";
import { toEnvironment } from "../lib/backends/aws/environment.ts";
import { FORMAT_VERSION } from "../lib/core/protocol/messages.ts";
import { acknowledge } from "./acknowledge.ts";
import { functionFolder } from "./driver-code.ts";
import { addFunction, consume, type FunctionsProps } from "./functions.ts";
import { WORKFLOW } from "./permissions.ts";
import type { TaskProps } from "./props.ts";

const TIMEOUT = Duration.seconds(20);
/** A Step Functions state fails after this long without a heartbeat, so older messages are useless. */
const SILENCE = Duration.hours(1);
/** The least that Lambda allows. */
const CONCURRENCY = 2;

/**
 * The queue and the function behind `asTask`. The driver does not do this work, because programs run with the driver's
 * permissions.
 */
export function addWorkflowQueue(scope: Construct, props: FunctionsProps): IQueue {
  const { storage } = props;
  const queue = new Queue(scope, "WorkflowQueue", {
    encryption: QueueEncryption.SQS_MANAGED,
    enforceSSL: true,
    visibilityTimeout: Duration.seconds(6 * TIMEOUT.toSeconds()),
    retentionPeriod: SILENCE,
  });
  acknowledge(
    queue,
    "SQS3",
    "Messages hold task tokens, so they are not kept. The state fails by its heartbeat instead.",
  );

  const workflow = addFunction(
    scope,
    "Workflow",
    WORKFLOW,
    { ...props, vpc: undefined },
    {
      description: "Flintwork's link to Step Functions: starts runs for states, and gives them the results",
      code: Code.fromAsset(functionFolder("workflow")),
      memorySize: 512,
      timeout: TIMEOUT,
      environment: toEnvironment({
        stackName: Stack.of(scope).stackName,
        table: storage.table.tableName,
        bucket: storage.bucket.bucketName,
        driverQueueUrl: storage.driverQueue.queueUrl,
        offersQueueUrl: storage.offersQueue.queueUrl,
        submitQueueUrl: storage.submitQueue.queueUrl,
        workflowQueueUrl: queue.queueUrl,
      }),
    },
  );
  workflow.addToRolePolicy(new PolicyStatement({ actions: ["sqs:SendMessage"], resources: [queue.queueArn] }));
  // These take no resource. The token is what allows each call.
  const actions = ["states:SendTaskHeartbeat", "states:SendTaskSuccess", "states:SendTaskFailure"];
  workflow.addToRolePolicy(new PolicyStatement({ actions, resources: ["*"] }));
  consume(workflow, queue, CONCURRENCY);
  return queue;
}

export function runTask(
  scope: Construct,
  id: string,
  { args = {}, conf, ...state }: TaskProps,
  { queue, program }: { readonly queue: IQueue; readonly program: string },
): TaskStateBase {
  const token = state.queryLanguage === QueryLanguage.JSONATA ? "{% $states.context.Task.Token %}" : JsonPath.taskToken;
  return new SqsSendMessage(scope, id, {
    ...state,
    queue,
    integrationPattern: IntegrationPattern.WAIT_FOR_TASK_TOKEN,
    heartbeatTimeout: heartbeatWithin(state.taskTimeout),
    messageBody: TaskInput.fromObject({ v: FORMAT_VERSION, token, program, args, conf }),
  });
}

/** Step Functions refuses a heartbeat that is not shorter than the timeout. Such a short timeout needs no heartbeat. */
function heartbeatWithin(timeout: Timeout | undefined): Timeout | undefined {
  const isLonger = !timeout || (timeout.seconds ?? 0) > SILENCE.toSeconds();
  return isLonger ? Timeout.duration(SILENCE) : undefined;
}
