import { Duration, RemovalPolicy } from "aws-cdk-lib";
import { AttributeType, BillingMode, Table } from "aws-cdk-lib/aws-dynamodb";
import { BlockPublicAccess, Bucket, BucketEncryption, type LifecycleRule } from "aws-cdk-lib/aws-s3";
import { Queue, QueueEncryption, type QueueProps } from "aws-cdk-lib/aws-sqs";
import type { Construct } from "constructs";
import { MAX_RECEIVE_COUNT, TIMEOUT_SECONDS } from "../lib/backends/aws/environment.ts";
import { throughputFor } from "../lib/backends/aws/table-throughput.ts";
import { MAX_KEEP_FOR_RETRY_DAYS } from "../lib/core/conf/value-types.ts";
import { objects } from "../lib/state/layout.ts";
import { acknowledge } from "./acknowledge.ts";
import type { FlintworkProps } from "./props.ts";

export const TIMEOUTS = {
  driver: Duration.seconds(TIMEOUT_SECONDS.driver),
  scheduler: Duration.seconds(TIMEOUT_SECONDS.scheduler),
};

/** A run may wait for a day and then run for a day. */
const LONGEST_RUN_DAYS = 2;

export interface Storage {
  readonly table: Table;
  readonly bucket: Bucket;
  readonly driverQueue: Queue;
  readonly offersQueue: Queue;
  readonly submitQueue: Queue;
  readonly rejectedQueue: Queue;
  readonly deadLetterQueue: Queue;
}

export function addStorage(
  scope: Construct,
  retentionDays: number,
  { maxExecutors = 0, warmThroughput }: FlintworkProps,
): Storage {
  const table = new Table(scope, "Table", {
    partitionKey: { name: "pk", type: AttributeType.STRING },
    sortKey: { name: "sk", type: AttributeType.STRING },
    billingMode: BillingMode.PAY_PER_REQUEST,
    warmThroughput: warmThroughput === false ? undefined : (warmThroughput ?? throughputFor(maxExecutors)),
    timeToLiveAttribute: "expiresAt",
    removalPolicy: RemovalPolicy.DESTROY,
  });
  acknowledge(table, "DDB3", "An earlier scheduler state would not match the queues and the bucket.");

  const bucket = new Bucket(scope, "Bucket", {
    encryption: BucketEncryption.S3_MANAGED,
    blockPublicAccess: BlockPublicAccess.BLOCK_ALL,
    enforceSSL: true,
    lifecycleRules: lifecycleRules(retentionDays),
    // CloudFormation cannot delete a bucket that holds objects.
    removalPolicy: RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
  });
  acknowledge(bucket, "S1", "A shuffle makes millions of reads, and logging each would cost more than the run.");

  const queue = (id: string, props?: QueueProps): Queue =>
    new Queue(scope, id, {
      encryption: QueueEncryption.SQS_MANAGED,
      enforceSSL: true,
      retentionPeriod: Duration.days(14),
      ...props,
    });
  const consumedQueue = (id: string, timeout: Duration, deadLetters: Queue): Queue =>
    queue(id, {
      // AWS advises six times the function's timeout, to avoid duplicate messages. Duplicates are harmless here, and a
      // longer wait for redelivery would stall runs.
      visibilityTimeout: timeout,
      // A message keeps its age in the dead-letter queue, which holds it until it is 14 days old. This leaves ten days
      // to look at it.
      retentionPeriod: Duration.days(4),
      deadLetterQueue: { queue: deadLetters, maxReceiveCount: MAX_RECEIVE_COUNT },
    });
  const deadLetterQueue = queue("DeadLetterQueue");
  const rejectedQueue = queue("RejectedQueue");

  return {
    table,
    bucket,
    deadLetterQueue,
    rejectedQueue,
    driverQueue: consumedQueue("DriverQueue", TIMEOUTS.driver, deadLetterQueue),
    offersQueue: consumedQueue("OffersQueue", TIMEOUTS.scheduler, deadLetterQueue),
    submitQueue: consumedQueue("SubmitQueue", TIMEOUTS.driver, rejectedQueue),
  };
}

/** Each rule is limited to one folder, so that none can delete the scheduler's snapshots. */
function lifecycleRules(retentionDays: number): LifecycleRule[] {
  const expire = (days: number, ...keys: string[]): LifecycleRule[] =>
    keys.map((key) => ({ prefix: key.slice(0, key.indexOf("/") + 1), expiration: Duration.days(days) }));
  // A run's first object must outlast the item that is written when it ends, which has a margin of its own.
  const keptDays = LONGEST_RUN_DAYS + retentionDays + LONGEST_RUN_DAYS;
  return [
    { abortIncompleteMultipartUploadAfter: Duration.days(1) },
    ...expire(LONGEST_RUN_DAYS + 1, objects.reports),
    // A run's first shuffle may be read at the end of a retry that began at the last moment.
    ...expire(LONGEST_RUN_DAYS + MAX_KEEP_FOR_RETRY_DAYS + LONGEST_RUN_DAYS, objects.scratch("*")),
    ...expire(keptDays, objects.bundle("*"), objects.values("*"), objects.taskLogs("*")),
  ];
}
