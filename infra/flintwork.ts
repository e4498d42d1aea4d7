import { Annotations, CfnOutput, Duration, Lazy, Stack, Token } from "aws-cdk-lib";
import type { Alarm, Metric, MetricOptions } from "aws-cdk-lib/aws-cloudwatch";
import type { Connections, IConnectable } from "aws-cdk-lib/aws-ec2";
import { Grant, type IGrantable, type IPrincipal, type Role } from "aws-cdk-lib/aws-iam";
import type { Function as Lambda } from "aws-cdk-lib/aws-lambda";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import { ARCHITECTURE_OUTPUT, OUTPUTS } from "../lib/backends/aws/environment.ts";
import { mergeConf, parseConf } from "../lib/core/conf/parse-conf.ts";
import { readPools } from "../lib/core/conf/pools.ts";
import { UsageError } from "../lib/core/errors.ts";
import type { Architecture } from "../lib/core/shipment.ts";
import type { DeployedProgram } from "../lib/engine/triggers/deployed-programs.ts";
import { PROGRAMS_OUTPUT } from "../lib/engine/triggers/submission.ts";
import { bundleProgramSync } from "../lib/tools/client/bundle.ts";
import { checkProgram } from "../lib/tools/lint/check-program.ts";
import { packProgram } from "../lib/tools/shipping/pack-program.ts";
import { BothRoles } from "./both-roles.ts";
import { checkProps } from "./check-props.ts";
import { checkRoomFor } from "./driver-code.ts";
import { explainAt } from "./explain-at.ts";
import { addFunctions } from "./functions.ts";
import { addAlarms, countOf } from "./monitoring.ts";
import { type Access, EXECUTOR, grantAccess, OPERATOR, READER } from "./permissions.ts";
import { type Deployment, type Program, ProgramTriggers } from "./program.ts";
import type { FlintworkProps, ProgramProps } from "./props.ts";
import { addStorage } from "./storage.ts";
import { admitRules } from "./submit-target.ts";
import { type GlueDatabaseProps, grantGlueDatabase, grantTableBucket, type TableAccessProps } from "./table-grants.ts";
import { addWorkflowQueue } from "./workflow.ts";

/** Deploys Flintwork on AWS. A grant to this construct is a grant to the programs that it runs. */
export class Flintwork extends Construct implements IGrantable, IConnectable {
  readonly grantPrincipal: IPrincipal;
  /** A message such as `{ "program": "rollup", "args": { "day": "2026-01-31" } }` starts a run. */
  readonly submitQueue: IQueue;
  /** Events and submissions that could not start a run. */
  readonly rejectedQueue: IQueue;
  readonly driverFunction: Lambda;
  readonly schedulerFunction: Lambda;
  readonly executorFunction: Lambda;
  readonly alarms: readonly Alarm[];

  private readonly architecture: Architecture;
  private readonly deployment: Deployment;
  private readonly programScope = new Construct(this, "Programs");
  private readonly programs = new Map<string, ProgramTriggers>();

  constructor(scope: Construct, id: string, props: FlintworkProps = {}) {
    super(scope, id);
    explainAt(this.node.path, () => checkProps(props));
    if (
      Stack.of(this)
        .node.findAll()
        .some((other) => other instanceof Flintwork && other !== this)
    ) {
      throw new UsageError(
        `${this.node.path}: a stack holds one Flintwork, because aws://STACK finds it by the stack's name. ` +
          "Put this one in another stack.",
      );
    }

    const retentionDays = (props.retention ?? Duration.days(30)).toDays();
    const storage = addStorage(this, retentionDays, props);
    const programs = (): DeployedProgram[] => [...this.programs.values()].map((program) => program.deployed);
    const functionsProps = { ...props, storage, retentionDays, programs };
    const { driver, scheduler, executor } = addFunctions(this, functionsProps);
    admitRules(storage);

    this.grantPrincipal = new BothRoles([driver.role as Role, executor.role as Role]);
    this.submitQueue = storage.submitQueue;
    this.rejectedQueue = storage.rejectedQueue;
    this.driverFunction = driver;
    this.schedulerFunction = scheduler;
    this.executorFunction = executor;
    this.architecture = executor.architecture.name === "x86_64" ? "x64" : "arm64";
    this.alarms = addAlarms(this, storage, props.alarmActions);
    let queue: IQueue | undefined;
    const workflowQueue = (): IQueue => (queue ??= addWorkflowQueue(this, functionsProps));
    this.deployment = { storage, grantee: this, workflowQueue, eventBus: props.eventBus };

    const outputs = {
      [OUTPUTS.table]: storage.table.tableName,
      [OUTPUTS.bucket]: storage.bucket.bucketName,
      [OUTPUTS.driverQueueUrl]: storage.driverQueue.queueUrl,
      [OUTPUTS.offersQueueUrl]: storage.offersQueue.queueUrl,
      [OUTPUTS.submitQueueUrl]: storage.submitQueue.queueUrl,
      [PROGRAMS_OUTPUT]: Lazy.uncachedString({ produce: () => JSON.stringify([...this.programs.keys()]) }),
      [ARCHITECTURE_OUTPUT]: this.architecture,
      FlintworkRejectedQueueUrl: storage.rejectedQueue.queueUrl,
    };
    for (const [key, value] of Object.entries(outputs)) new CfnOutput(this, key, { value }).overrideLogicalId(key);

    for (const [name, program] of Object.entries(props.programs ?? {})) this.addProgram(name, program);
  }

  /** The security groups of programs. Throws unless there is a `vpc`. */
  get connections(): Connections {
    return this.executorFunction.connections;
  }

  /** Bundles a program, which can then be started by this name. */
  addProgram(name: string, { entry, conf, assets, nodeModules }: ProgramProps): Program {
    const deployed = explainAt(`${this.node.path}: program ${JSON.stringify(name)}`, (): DeployedProgram => {
      if (!/^[A-Za-z0-9][\w-]{0,63}$/.test(name)) {
        throw new UsageError('A name is up to 64 letters, digits, "_" and "-", starting with a letter or digit');
      }
      if (this.programs.has(name)) throw new UsageError("This name is taken by another program. Choose another.");
      const written = mergeConf(conf);
      if (Object.values(written).some((value) => Token.isUnresolved(value))) {
        throw new UsageError("Settings must be known at synthesis, so they cannot hold tokens");
      }
      const warn = (message: string): void => Annotations.of(this).addWarningV2("flintwork:pools", message);
      const pools = readPools(parseConf(written), process.cwd(), warn);
      const bundle = bundleProgramSync(entry, process.cwd(), { assets, nodeModules });
      for (const message of bundle.unlisted) Annotations.of(this).addWarningV2("flintwork:assets", message);
      checkProgram(bundle.inputs, process.cwd());
      const packed = packProgram(bundle, this.architecture);
      checkRoomFor([packed, ...[...this.programs.values()].map((program) => program.deployed)]);
      return { name, ...packed, conf: written, pools };
    });
    const program = new ProgramTriggers(this.programScope, deployed, this.deployment);
    this.programs.set(name, program);
    return program;
  }

  /** A program that has been added, so that it can be given triggers. */
  program(name: string): Program {
    const program = this.programs.get(name);
    if (!program) throw new UsageError(`${this.node.path} has no program named ${JSON.stringify(name)}`);
    return program;
  }

  /** Allows `ls`, `status`, `result`, `logs` and `ui`. */
  grantRead(grantee: IGrantable): Grant {
    return this.grantClient(grantee, READER);
  }

  /** Allows reading runs, and starting deployed programs. */
  grantSubmit(grantee: IGrantable): Grant {
    return this.grantClient(grantee, { ...READER, sendsTo: ["submitQueue"] });
  }

  /** Also allows cancelling runs and running any local file. That file gets every permission granted to programs. */
  grantOperate(grantee: IGrantable): Grant {
    return this.grantClient(grantee, OPERATOR);
  }

  /** Allows `flintwork worker`. Grant the worker your own buckets as well. */
  grantWork(grantee: IGrantable): Grant {
    return this.grantClient(grantee, EXECUTOR);
  }

  /** Lets programs use the Iceberg tables `glue://DATABASE/*`, in this account and region, and their files. */
  grantGlueDatabase(database: string, props: GlueDatabaseProps): Grant {
    return grantGlueDatabase({ driver: this.driverFunction, programs: this }, database, props);
  }

  /** Lets programs use the Iceberg tables `s3tables://NAME/*`, in this account and region. */
  grantTableBucket(name: string, props: TableAccessProps): Grant {
    return grantTableBucket({ driver: this.driverFunction, programs: this }, name, props);
  }

  metricRunsSucceeded(options?: MetricOptions): Metric {
    return countOf(this, "RunsSucceeded", options);
  }

  metricRunsFailed(options?: MetricOptions): Metric {
    return countOf(this, "RunsFailed", options);
  }

  metricRunsCancelled(options?: MetricOptions): Metric {
    return countOf(this, "RunsCancelled", options);
  }

  metricExecutorsLost(options?: MetricOptions): Metric {
    return countOf(this, "ExecutorsLost", options);
  }

  private grantClient(grantee: IGrantable, access: Access): Grant {
    const resourceArns = [Stack.of(this).stackId];
    return Grant.addToPrincipal({ grantee, actions: ["cloudformation:DescribeStacks"], resourceArns }).combine(
      grantAccess(grantee, access, this.deployment.storage),
    );
  }
}
