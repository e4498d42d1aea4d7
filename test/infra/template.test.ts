import { Duration, Size } from "aws-cdk-lib";
import { SnsAction } from "aws-cdk-lib/aws-cloudwatch-actions";
import { Vpc } from "aws-cdk-lib/aws-ec2";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Flintwork } from "flintwork/cdk";
import { describe, expect, test } from "vitest";
import { CloudWatchMonitor } from "../../lib/backends/aws/cloudwatch-monitor.ts";
import { toAttributes } from "../../lib/backends/aws/dynamo-attributes.ts";
import { parseConf } from "../../lib/core/conf/parse-conf.ts";
import { objects, runStream, SCHEDULER_STREAM } from "../../lib/state/layout.ts";
import { newStack, Synthesised } from "./synthesise.ts";

let defaults: Synthesised;
const all = (type: string) => {
  defaults ??= new Synthesised(newStack().stack);
  return defaults.all(type);
};

describe("by default", () => {
  test("every function may loop, and fits a new account", () => {
    const functions = all("Lambda::Function");
    expect(Object.keys(functions).sort()).toEqual(["Driver", "Executor", "Offers"]);
    for (const lambda of Object.values(functions)) {
      expect(lambda).toMatchObject({ RecursiveLoop: "Allow", Runtime: "nodejs24.x", Architectures: ["arm64"] });
      expect(lambda).not.toHaveProperty("ReservedConcurrentExecutions");
      expect(lambda.MemorySize).toBeLessThanOrEqual(3008);
    }
  });

  test("each run can have a driver to itself", () => {
    const triggers = Object.values(all("Lambda::EventSourceMapping"));
    const sizes = triggers.map(({ BatchSize, ScalingConfig }) => `${ScalingConfig.MaximumConcurrency} of ${BatchSize}`);
    expect(sizes.sort()).toEqual(["2 of 10", "2 of 10", "40 of 1"]);
  });

  test("Lambda neither retries a launch nor keeps it for long", () => {
    expect(Object.values(all("Lambda::EventInvokeConfig"))).toMatchObject([
      { FunctionName: "Executor", MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 },
    ]);
  });

  test("the driver outlasts the default driver.timeout", () => {
    expect(all("Lambda::Function").Driver.Timeout * 1000).toBeGreaterThan(parseConf({})["driver.timeout"]);
  });

  test.each([
    ["DriverQueue", "Driver", "DeadLetterQueue"],
    ["OffersQueue", "Offers", "DeadLetterQueue"],
    ["SubmitQueue", "Driver", "RejectedQueue"],
  ])("%s feeds the %s at once, hides a message for one timeout, and gives up into %s", (name, consumer, dead) => {
    const triggers = Object.values(all("Lambda::EventSourceMapping")).filter((each) => each.EventSourceArn === name);
    expect(triggers).toMatchObject([{ FunctionName: consumer, FunctionResponseTypes: ["ReportBatchItemFailures"] }]);
    expect(triggers[0]).not.toHaveProperty("MaximumBatchingWindowInSeconds");

    const queues = all("SQS::Queue");
    expect(queues[name].VisibilityTimeout).toBe(all("Lambda::Function")[consumer].Timeout);
    expect(queues[name].RedrivePolicy).toEqual({ deadLetterTargetArn: dead, maxReceiveCount: 60 });
    expect(queues[dead].MessageRetentionPeriod).toBeGreaterThan(queues[name].MessageRetentionPeriod);
  });

  test("the table is on demand, and expires items by the attribute that they are written with", () => {
    const { BillingMode, TimeToLiveSpecification } = all("DynamoDB::Table").Table;
    expect([BillingMode, TimeToLiveSpecification.Enabled]).toEqual(["PAY_PER_REQUEST", true]);
    const written = toAttributes({ pk: "a", sk: "b", body: new Uint8Array(), expiresAt: 5000 });
    expect(written[TimeToLiveSpecification.AttributeName]).toEqual({ N: "5" });
  });

  test("the bucket and the queues are private, encrypted, and refuse plain HTTP", () => {
    const { BucketEncryption, PublicAccessBlockConfiguration } = all("S3::Bucket").Bucket;
    expect(JSON.stringify(BucketEncryption)).toContain("AES256");
    expect(Object.values(PublicAccessBlockConfiguration)).toEqual([true, true, true, true]);
    expect(Object.values(all("SQS::Queue")).map((queue) => queue.SqsManagedSseEnabled)).toEqual(Array(5).fill(true));

    const tlsOnly = Object.values({ ...all("S3::BucketPolicy"), ...all("SQS::QueuePolicy") })
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
      .filter(({ Effect, Condition }) => Effect === "Deny" && Condition.Bool["aws:SecureTransport"] === "false");
    expect(tlsOnly.flatMap(({ Resource }) => Resource).sort()).toEqual(
      ["Bucket", "Bucket/*", ...Object.keys(all("SQS::Queue"))].sort(),
    );
  });

  test("nothing is scheduled", () => {
    expect([all("Events::Rule"), all("Scheduler::Schedule")]).toEqual([{}, {}]);
  });

  test.each([
    ["FailedRunsAlarm", "RunsFailed"],
    ["LostExecutorsAlarm", "ExecutorsLost"],
  ] as const)("%s watches the metric that the functions write", (alarm, metric) => {
    let line = "";
    new CloudWatchMonitor("Test", undefined, (written) => {
      line = written;
    }).count(metric);
    const record = JSON.parse(line);
    const [{ Namespace, Dimensions, Metrics }] = record._aws.CloudWatchMetrics;
    expect(all("CloudWatch::Alarm")[alarm]).toMatchObject({
      Namespace,
      MetricName: Metrics[0].Name,
      Dimensions: Dimensions[0].map((Name: string) => ({ Name, Value: record[Name] })),
    });
  });

  test("every queue has an alarm, which an idle stack does not set off", () => {
    const alarms = Object.values(all("CloudWatch::Alarm"));
    const watched = alarms.filter(({ Namespace }) => Namespace === "AWS/SQS").map((each) => each.Dimensions[0].Value);
    expect(watched.sort()).toEqual(Object.keys(all("SQS::Queue")).sort());
    expect(new Set(alarms.map((alarm) => alarm.TreatMissingData))).toEqual(new Set(["notBreaching"]));
  });
});

test("with the shortest retention, objects outlive the longest run, and the cluster's never expire", () => {
  const { stack } = newStack(() => ({ retention: Duration.days(1) }));
  const { Rules } = new Synthesised(stack).all("S3::Bucket").Bucket.LifecycleConfiguration;
  const lifetime = (key: string) =>
    Math.min(...Rules.filter(({ Prefix = "" }) => key.startsWith(Prefix)).map((r) => r.ExpirationInDays ?? Infinity));

  expect(() => parseConf({ "run.timeout": "25h" })).toThrow();
  expect([objects.scratch("r"), objects.reports].map(lifetime)).toEqual([7, 3]);
  expect(lifetime(objects.leftovers)).toBe(Infinity);
  const kept = [objects.bundle("b"), objects.values("r"), objects.notices("r"), objects.taskLogs("r")];
  expect([...kept, runStream("r").folder, objects.history("r", SCHEDULER_STREAM)].map(lifetime)).toEqual(
    Array(6).fill(5),
  );
  expect(lifetime(SCHEDULER_STREAM.folder)).toBe(Infinity);
  expect(Rules).toContainEqual({ AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 }, Status: "Enabled" });
});

test("props reach the functions that they are for", () => {
  const { stack } = newStack((stack) => ({
    executorMemory: Size.mebibytes(7076),
    executorTimeout: Duration.minutes(5),
    executorDisk: Size.gibibytes(10),
    driverMemory: Size.gibibytes(1),
    maxExecutors: 500,
    maxActiveRuns: 3,
    environment: { REGION_NAME: "north" },
    vpc: new Vpc(stack, "Vpc"),
    retention: Duration.days(7),
    logRetention: RetentionDays.ONE_WEEK,
    alarmActions: [new SnsAction(new Topic(stack, "Pager"))],
  }));
  const template = new Synthesised(stack);
  const { Driver, Offers, Executor } = template.all("Lambda::Function");
  const shared = { REGION_NAME: "north", FLINTWORK_RETENTION_DAYS: "7" };

  expect(Executor).toMatchObject({ MemorySize: 7076, Timeout: 300, EphemeralStorage: { Size: 10_240 } });
  expect(Executor.Environment.Variables).toMatchObject({ ...shared, FLINTWORK_EXECUTOR_CORES: "4" });
  expect(Driver).toMatchObject({ MemorySize: 1024, Environment: { Variables: shared } });
  expect(Offers.Environment.Variables).toMatchObject({
    FLINTWORK_EXECUTOR_CORES: "4",
    FLINTWORK_MAX_EXECUTORS: "500",
    FLINTWORK_MAX_ACTIVE_RUNS: "3",
  });
  expect(Offers.Environment.Variables).not.toHaveProperty("REGION_NAME");
  expect(Executor.VpcConfig.SecurityGroupIds).toEqual(["SecurityGroup"]);
  expect([Driver.VpcConfig, Offers.VpcConfig]).toEqual([Executor.VpcConfig, undefined]);
  expect(Object.values(template.all("Logs::LogGroup"))).toEqual(Array(3).fill({ RetentionInDays: 7 }));
  expect(Object.values(template.all("CloudWatch::Alarm")).flatMap((alarm) => alarm.AlarmActions)).toEqual(
    Array(7).fill("Pager"),
  );
});

test.each([
  [{ maxExecutors: 2000 }, undefined],
  [{ maxExecutors: 10_000 }, { ReadUnitsPerSecond: 30_000, WriteUnitsPerSecond: 20_000 }],
  [{ maxExecutors: 10_000, warmThroughput: false }, undefined],
])("with %j, the table's warm throughput is %j", (props, expected) => {
  const { Table } = new Synthesised(newStack(() => props).stack).all("DynamoDB::Table");
  expect(Table.WarmThroughput).toEqual(expected);
});

test.each([
  [{ executorMemory: Size.gibibytes(11) }, "executorMemory must be a whole number of MiB from 512 to 10240, not 11264"],
  [{ executorTimeout: Duration.minutes(16) }, "executorTimeout must be"],
  [{ retention: Duration.hours(36) }, "retention must be a whole number of days"],
  [{ maxExecutors: 0 }, "maxExecutors must be"],
  [{ securityGroups: [] }, "need a vpc"],
  [{ environment: { FLINTWORK_TABLE: "mine" } }, "cannot set FLINTWORK_TABLE"],
])("a prop that could not work is refused at synthesis (%#)", (props, message) => {
  expect(() => newStack(() => props)).toThrow(message);
});

test("a stack refuses a second Flintwork", () => {
  expect(() => new Flintwork(newStack().stack, "Second")).toThrow("a stack holds one Flintwork");
});
