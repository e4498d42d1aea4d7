import type { Duration, IResolvable, Size } from "aws-cdk-lib";
import type { IAlarmAction } from "aws-cdk-lib/aws-cloudwatch";
import type { WarmThroughput } from "aws-cdk-lib/aws-dynamodb";
import type { ISecurityGroup, IVpc, SubnetSelection } from "aws-cdk-lib/aws-ec2";
import type { IEventBus } from "aws-cdk-lib/aws-events";
import type { Architecture, ILayerVersion } from "aws-cdk-lib/aws-lambda";
import type { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { TaskStateBaseProps } from "aws-cdk-lib/aws-stepfunctions";

/** Settings, as `--conf` takes them. */
type Settings = Readonly<Record<string, string | number | boolean>>;

export interface FlintworkProps {
  /**
   * The programs to deploy, by name. `addProgram` adds more.
   * @default none
   */
  readonly programs?: Readonly<Record<string, ProgramProps>>;
  /**
   * An executor's memory. Each 1,769 MiB buys one vCPU, and so one task at a time, rounded to the nearest.
   * @default 2 GiB
   */
  readonly executorMemory?: Size;
  /**
   * How long an executor lives, and so the most that one task can take.
   * @default 15 minutes
   */
  readonly executorTimeout?: Duration;
  /**
   * An executor's disk, for shuffles that outgrow its memory and for output files.
   * @default 4 GiB
   */
  readonly executorDisk?: Size;
  /**
   * The memory of the function that runs programs' bodies and holds what their actions return.
   * @default 2 GiB
   */
  readonly driverMemory?: Size;
  /**
   * The most executors at once, over all runs. The account's Lambda concurrency quota may lower it.
   * @default 200
   */
  readonly maxExecutors?: number;
  /**
   * What the table is to take at once, or `false` to ask for nothing. AWS charges once for each rise, and never lowers it.
   * @default what `maxExecutors` needs, if that is over 2,000
   */
  readonly warmThroughput?: WarmThroughput | false;
  /**
   * Runs beyond this many wait their turn.
   * @default 20
   */
  readonly maxActiveRuns?: number;
  /**
   * Variables that programs read from `process.env`, in their bodies and their tasks.
   * @default none
   */
  readonly environment?: Readonly<Record<string, string>>;
  /**
   * The functions' processor. Native packages are shipped in their builds for it.
   * @default Architecture.ARM_64
   */
  readonly architecture?: Architecture;
  /**
   * Layers for the functions that run programs, such as one that holds a command-line tool.
   * @default none
   */
  readonly layers?: readonly ILayerVersion[];
  /**
   * The network that programs run in. It needs a NAT gateway, or endpoints for DynamoDB, S3, SQS and EventBridge.
   * @default none
   */
  readonly vpc?: IVpc;
  /** @default the VPC's private subnets */
  readonly vpcSubnets?: SubnetSelection;
  /** @default one new group, which `connections` manages */
  readonly securityGroups?: readonly ISecurityGroup[];
  /**
   * How long a run's status, result, history and logs are kept, in whole days.
   * @default 30 days
   */
  readonly retention?: Duration;
  /**
   * How long CloudWatch keeps the functions' own logs.
   * @default RetentionDays.ONE_MONTH
   */
  readonly logRetention?: RetentionDays;
  /**
   * The bus that gets an event when a run ends.
   * @default the account's default bus
   */
  readonly eventBus?: IEventBus;
  /**
   * What each alarm does when it goes off.
   * @default nothing
   */
  readonly alarmActions?: readonly IAlarmAction[];
}

export interface ProgramProps {
  /** The program's source file, relative to the folder that `cdk` runs in. */
  readonly entry: string;
  /**
   * Files and folders that the program opens with `new URL("./x", import.meta.url)`. Paths are relative to the folder
   * that `cdk` runs in.
   * @default none
   */
  readonly assets?: readonly string[];
  /**
   * Packages to ship as they are installed, instead of bundling them. Native and WASM packages need not be named.
   * @default none
   */
  readonly nodeModules?: readonly string[];
  /** @default none */
  readonly conf?: Settings;
}

export interface TriggerProps {
  /**
   * Arguments for every run that this trigger starts. They override the event's, and may hold CDK tokens.
   * @default none
   */
  readonly args?: Readonly<Record<string, string>>;
  /**
   * Settings that override the program's.
   * @default none
   */
  readonly conf?: Settings;
}

export interface ObjectCreatedProps extends TriggerProps {
  /** @default any key */
  readonly prefix?: string;
  /**
   * Only keys that end with this start a run. Letter case is ignored.
   * @default any key
   */
  readonly suffix?: string;
}

export interface EventProps extends TriggerProps {
  /** @default the account's default bus */
  readonly eventBus?: IEventBus;
}

export interface RunEndedProps extends TriggerProps {
  /** @default ["succeeded"] */
  readonly statuses?: readonly ("succeeded" | "failed" | "cancelled")[];
}

export interface TaskProps
  extends Pick<
    TaskStateBaseProps,
    | "stateName"
    | "comment"
    | "queryLanguage"
    | "taskTimeout"
    | "inputPath"
    | "resultSelector"
    | "resultPath"
    | "outputPath"
    | "outputs"
    | "assign"
  > {
  /**
   * The run's arguments. Each, or all as one object, may come from the state's input, as `JsonPath.stringAt("$.day")`
   * does. Values that are not strings reach the program as JSON.
   * @default none
   */
  readonly args?: Readonly<Record<string, unknown>> | string | IResolvable;
  /**
   * Settings that override the program's.
   * @default none
   */
  readonly conf?: Settings;
}
