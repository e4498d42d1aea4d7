import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { GetRolePolicyCommand, IAMClient, ListRolePoliciesCommand } from "@aws-sdk/client-iam";
import { DeleteEventSourceMappingCommand, LambdaClient, ListEventSourceMappingsCommand } from "@aws-sdk/client-lambda";
import { PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import {
  DescribeExecutionCommand,
  type DescribeExecutionOutput,
  SFNClient,
  StartExecutionCommand,
} from "@aws-sdk/client-sfn";
import { DeleteMessageCommand, ReceiveMessageCommand, SendMessageCommand, SQSClient } from "@aws-sdk/client-sqs";
import { vi } from "vitest";
import type { RunEndedEvent } from "../lib/core/ports.ts";
import type { Statement } from "../test/infra/allows.ts";
import { type CallRecorder, recordedAs, startCallRecorder } from "./call-recorder.ts";
import { deploy, type Exit, flintwork, type Outputs } from "./commands.ts";

export const s3 = new S3Client({ forcePathStyle: true });
export const eventBridge = new EventBridgeClient();
const sqs = new SQSClient({ useQueueUrlAsEndpoint: false });
const sfn = new SFNClient();
const iam = new IAMClient();

export interface BusEvent {
  readonly source: string;
  readonly "detail-type": string;
  readonly detail: Partial<RunEndedEvent> & { readonly object?: { readonly key: string } };
}

export function eventually<T>(check: () => Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 240_000, interval: 500 });
}

/** The stack of one of the apps here, deployed. Its name is new each time, since an emulator may be used more than once. */
export class TestStack {
  readonly name = `FlintworkTest${Date.now().toString(36)}`;
  outputs: Outputs = {};
  recorder?: CallRecorder;
  private readonly received = new Map<string, unknown[]>();

  constructor(private readonly app = "test-app") {}

  async deploy(...args: string[]): Promise<void> {
    if (process.env.RECORD_CALLS) this.recorder ??= await startCallRecorder(String(process.env.AWS_ENDPOINT_URL));
    const context = ["-c", `stack=${this.name}`, "-c", `recorder=${this.recorder?.endpoint ?? ""}`];
    const app = ["--app", `node --import tsx localstack/${this.app}.ts`, "--output", `cdk.out/${this.app}`];
    this.outputs = await deploy(this.name, ...app, ...context, ...args);
  }

  /** Without the recorder its functions fail, and their retries would keep the emulator from serving later stacks. */
  async close(): Promise<void> {
    const client = new LambdaClient();
    const { EventSourceMappings: all = [] } = await client.send(new ListEventSourceMappingsCommand());
    for (const { UUID, FunctionArn } of all) {
      if (FunctionArn?.includes(this.name)) await client.send(new DeleteEventSourceMappingCommand({ UUID }));
    }
    await this.recorder?.close();
  }

  address(key: string): string {
    return `s3://${this.outputs.DataBucket}/${key}`;
  }

  async upload(Key: string, Body: string): Promise<void> {
    await s3.send(new PutObjectCommand({ Bucket: this.outputs.DataBucket, Key, Body }));
  }

  async submit(message: unknown): Promise<void> {
    const MessageBody = typeof message === "string" ? message : JSON.stringify(message);
    await sqs.send(new SendMessageCommand({ QueueUrl: this.outputs.FlintworkSubmitQueueUrl, MessageBody }));
  }

  /** Runs the state machine to its end. */
  async execute(input: unknown): Promise<DescribeExecutionOutput> {
    const start = { stateMachineArn: this.outputs.StateMachine, input: JSON.stringify(input) };
    const { executionArn } = await sfn.send(new StartExecutionCommand(start));
    return eventually(async () => {
      const execution = await sfn.send(new DescribeExecutionCommand({ executionArn }));
      if (execution.status === "RUNNING") throw new Error("The execution is still running");
      return execution;
    });
  }

  cli(args: string[], caller = "operator"): Promise<Exit> {
    return flintwork([...args, "--master", `aws://${this.name}`], recordedAs(caller, this.recorder?.endpoint));
  }

  /** What a command that must succeed prints with `--json`. */
  async json<T>(args: string[], caller?: string): Promise<T> {
    const { code, stdout, stderr } = await this.cli([...args, "--json"], caller);
    if (code !== 0) throw new Error(`flintwork ${args.join(" ")} exited with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  /** Waits for an event from Flintwork or S3. */
  event(wanted: (event: BusEvent) => boolean): Promise<BusEvent> {
    return this.message("EventsQueueUrl", wanted);
  }

  /** Waits for a message in the queue that an output names. */
  message<T>(output: string, wanted: (message: T) => boolean): Promise<T> {
    const QueueUrl = this.outputs[output];
    const received = this.received.get(output) ?? [];
    this.received.set(output, received);
    return eventually(async () => {
      const { Messages = [] } = await sqs.send(new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10 }));
      for (const { Body = "", ReceiptHandle } of Messages) {
        received.push(JSON.parse(Body));
        await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
      }
      const found = (received as T[]).find(wanted);
      if (!found) throw new Error(`No such message among ${JSON.stringify(received)}`);
      return found;
    });
  }

  /** A caller's synthesised policy, as CloudFormation resolved it. */
  async policyOf(caller: string): Promise<Statement[]> {
    const RoleName = this.outputs[`RoleOf${caller}`];
    const { PolicyNames = [] } = await iam.send(new ListRolePoliciesCommand({ RoleName }));
    const policies = await Promise.all(
      PolicyNames.map((PolicyName) => iam.send(new GetRolePolicyCommand({ RoleName, PolicyName }))),
    );
    // A call names a stack without the id that ends its ARN.
    const texts = policies.map(({ PolicyDocument = "" }) => decodeURIComponent(PolicyDocument));
    return texts.flatMap((text) => JSON.parse(text.replace(/(:stack\/[^/]+)\/[\w-]+/g, "$1")).Statement);
  }
}
