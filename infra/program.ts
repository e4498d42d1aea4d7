import { Stack, Token } from "aws-cdk-lib";
import { type EventPattern, Match, Rule, type RuleProps, type Schedule } from "aws-cdk-lib/aws-events";
import type { IGrantable } from "aws-cdk-lib/aws-iam";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import type { TaskStateBase } from "aws-cdk-lib/aws-stepfunctions";
import { Construct } from "constructs";
import { EVENT_DETAIL_TYPES } from "../lib/backends/aws/environment.ts";
import { mergeConf, parseConf } from "../lib/core/conf/parse-conf.ts";
import { EVENT_SOURCE } from "../lib/core/protocol/runs.ts";
import type { DeployedProgram } from "../lib/engine/triggers/deployed-programs.ts";
import { checkOverrides, type KeyFilter } from "../lib/engine/triggers/submission.ts";
import { explainAt } from "./explain-at.ts";
import type { EventProps, ObjectCreatedProps, RunEndedProps, TaskProps, TriggerProps } from "./props.ts";
import type { Storage } from "./storage.ts";
import { submitTarget } from "./submit-target.ts";
import { runTask } from "./workflow.ts";

/** A deployed program. Each `on…` method adds a trigger, and returns its EventBridge rule. */
export interface Program {
  readonly programName: string;
  /** Runs for each new object, with its `s3://` address as `args.input`. Grants programs the right to read it. */
  onObjectCreated(bucket: IBucket, props?: ObjectCreatedProps): Rule;
  /** Runs on a schedule, with the time that was due, in ISO 8601, as `args.time`. */
  onSchedule(schedule: Schedule, props?: TriggerProps): Rule;
  /**
   * Runs for each matching event, with the fields of its `detail` as `args`. Fields that are not strings are passed as
   * JSON.
   */
  onEvent(pattern: EventPattern, props?: EventProps): Rule;
  /** Runs after each run of another program, with that run's `args`, and its `runId`, `status` and `error`. */
  onRunEnded(earlier: Program, props?: RunEndedProps): Rule;
  /** A state for Step Functions that starts a run, waits, and gives `{ runId, result }` or fails with the run's error. */
  asTask(scope: Construct, id: string, props?: TaskProps): TaskStateBase;
}

export interface Deployment {
  readonly storage: Storage;
  readonly grantee: IGrantable;
  /** Adds it to the stack when it is first needed. */
  workflowQueue(): IQueue;
  readonly eventBus: EventProps["eventBus"];
}

export class ProgramTriggers extends Construct implements Program {
  readonly programName: string;

  constructor(
    scope: Construct,
    readonly deployed: DeployedProgram,
    private readonly deployment: Deployment,
  ) {
    super(scope, deployed.name);
    this.programName = deployed.name;
  }

  onObjectCreated(bucket: IBucket, props: ObjectCreatedProps = {}): Rule {
    const { prefix = "", suffix = "" } = props;
    this.checkHearsFrom(bucket);
    bucket.enableEventBridgeNotification();
    bucket.grantRead(this.deployment.grantee, `${prefix}*`);
    // The driver checks both the prefix and the suffix, so this rule only saves it work. The rule checks one of them,
    // because checking both takes a wildcard and a bus allows few. It uses only characters that URL encoding leaves
    // alone, in case the event encodes the key.
    const [start, end] = [prefix.match(/^[\w./-]+/)?.[0], suffix.match(/[\w./-]+$/)?.[0]];
    const key = start ? Match.prefix(start) : end && Match.suffixEqualsIgnoreCase(end);
    const eventPattern = {
      source: ["aws.s3"],
      detailType: ["Object Created"],
      detail: { bucket: { name: [bucket.bucketName] }, ...(key && { object: { key } }) },
    };
    return this.addRule("ObjectCreated", { eventPattern }, props, { prefix, suffix });
  }

  onSchedule(schedule: Schedule, props: TriggerProps = {}): Rule {
    return this.addRule("Schedule", { schedule }, props);
  }

  onEvent(eventPattern: EventPattern, props: EventProps = {}): Rule {
    return this.addRule("Event", { eventPattern, eventBus: props.eventBus }, props);
  }

  onRunEnded(earlier: Program, props: RunEndedProps = {}): Rule {
    if (earlier === this) throw new Error(`${this.node.path}: a program cannot follow itself. Loop inside it instead.`);
    const source = earlier as ProgramTriggers;
    const eventPattern = {
      source: [EVENT_SOURCE],
      detailType: (props.statuses ?? ["succeeded"]).map((status) => EVENT_DETAIL_TYPES[status]),
      detail: { stack: [Stack.of(source).stackName], program: [source.programName] },
    };
    return this.addRule("RunEnded", { eventPattern, eventBus: source.deployment.eventBus }, props);
  }

  asTask(scope: Construct, id: string, props: TaskProps = {}): TaskStateBase {
    const conf = this.overridesOf(props.conf);
    return runTask(
      scope,
      id,
      { ...props, conf },
      { queue: this.deployment.workflowQueue(), program: this.programName },
    );
  }

  /** S3 sends its events only to the default bus of the bucket's own region and account. */
  private checkHearsFrom(bucket: IBucket): void {
    for (const place of ["region", "account"] as const) {
      const [there, here] = [bucket.env[place], Stack.of(this)[place]];
      if (there === here || Token.isUnresolved(there) || Token.isUnresolved(here)) continue;
      throw new Error(
        `${this.node.path}: the bucket ${bucket.node.path} is in the ${place} ${there}, so its events do not reach this stack, in ${here}. ` +
          "Deploy Flintwork beside the bucket. Or forward its events to this stack's default bus, and import it with Bucket.fromBucketName.",
      );
    }
  }

  private overridesOf(conf: TriggerProps["conf"]): Record<string, string> {
    return explainAt(this.node.path, () => {
      const written = mergeConf(conf);
      checkOverrides(written);
      parseConf({ ...this.deployed.conf, ...written });
      return written;
    });
  }

  private addRule(kind: string, when: RuleProps, { args, conf }: TriggerProps, keys?: KeyFilter): Rule {
    const overrides = this.overridesOf(conf);
    const number = this.node.children.filter(({ node }) => node.id.startsWith(kind)).length + 1;
    const trigger = { program: this.programName, args, conf: overrides, keys };
    const target = explainAt(this.node.path, () => submitTarget(this.deployment.storage, trigger));
    return new Rule(this, `${kind}${number}`, { ...when, targets: [target] });
  }
}
