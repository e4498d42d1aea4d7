import { devNull } from "node:os";
import { S3Client } from "@aws-sdk/client-s3";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { CloudWatchMonitor } from "../../../lib/backends/aws/cloudwatch-monitor.ts";
import { DynamoTable } from "../../../lib/backends/aws/dynamo-table.ts";
import { OUTPUTS } from "../../../lib/backends/aws/environment.ts";
import { eventPublisher } from "../../../lib/backends/aws/event-publisher.ts";
import { LambdaLauncher } from "../../../lib/backends/aws/lambda-launcher.ts";
import { S3Blobs, s3Client } from "../../../lib/backends/aws/s3-blobs.ts";
import { SqsQueue, sqsClient } from "../../../lib/backends/aws/sqs-queue.ts";
import { readStack } from "../../../lib/backends/aws/stack-backend.ts";
import { bytes, text } from "../contracts.ts";
import { json, type Reply, s3Error, stubService, xml } from "./stub-service.ts";

const SETTINGS = { stackName: "Jobs", table: "table", bucket: "bucket", executorFunction: "executor" };
const KEY = { pk: "p", sk: "s" };

const silence: Reply = () => {};
const stalledBody: Reply = (response) => response.writeHead(200, { "content-length": 100 }).write("{");
const brokenBody: Reply = (response) =>
  response.writeHead(200, { "content-length": 100 }).write("{", () => response.destroy());

describe("DynamoDB", () => {
  const open = async (...replies: Reply[]) => {
    const { connection, seen } = await stubService(...replies);
    const requests = () => seen.map(({ body }) => JSON.parse(body));
    return { table: new DynamoTable("table", { ...connection, silenceMs: 300 }), requests };
  };

  test.each([
    ["silence", silence],
    ["a body that stalls", stalledBody],
    ["a body that breaks off", brokenBody],
    ["throttling", json({ __type: "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException" }, 400)],
  ])("A request that meets %s is made again", async (_, fault) => {
    const { table } = await open(fault, json({ Item: { pk: { S: "p" }, sk: { S: "s" } } }));
    expect(await table.get(KEY)).toMatchObject(KEY);
  });

  test("Reads are consistent, and the TTL is in seconds", async () => {
    const { table, requests } = await open(json({}));
    await table.get(KEY);
    await table.query("p");
    await table.put({ ...KEY, body: bytes("x"), expiresAt: 1_800_000_000_001 });
    expect(requests()).toMatchObject([
      { ConsistentRead: true },
      { ConsistentRead: true },
      { Item: { expiresAt: { N: "1800000001" } } },
    ]);
  });

  test("Deletes that a batch left unprocessed are sent again, a bounded number of times", async () => {
    const left = { table: [{ DeleteRequest: { Key: { pk: { S: "p" }, sk: { S: "s" } } } }] };
    const { table, requests } = await open(
      json({ UnprocessedItems: left }),
      json({}),
      json({ UnprocessedItems: left }),
    );
    await table.delete([KEY, { pk: "p", sk: "other" }]);
    expect(requests().at(-1).RequestItems).toEqual(left);
    await expect(table.delete([KEY])).rejects.toThrow("1 deletes unprocessed");
  });
});

describe("S3", () => {
  const open = async (...replies: Reply[]) => {
    const { connection, seen } = await stubService(...replies);
    return { files: new S3Blobs(s3Client({ ...connection, silenceMs: 300 })), seen };
  };

  test.each([
    ["silence", silence],
    ["a body that stalls", stalledBody],
    ["a body that breaks off", brokenBody],
    ["SlowDown", s3Error("SlowDown", 503)],
  ])("A read that meets %s is made again", async (_, fault) => {
    const { files } = await open(fault, (response) => response.end("whole"));
    expect(text(await files.get("s3://data/key"))).toBe("whole");
  });

  test("Denied access says what to grant, and is never taken for a missing object", async () => {
    const { files } = await open(s3Error("AccessDenied", 403));
    const toRead = /cannot read s3:\/\/data\/in.*s3:GetObject and s3:ListBucket.*grantRead\(/;
    await expect(files.get("s3://data/in")).rejects.toThrow(toRead);
    await expect(files.head("s3://data/in")).rejects.toThrow(toRead);
    await expect(files.list("s3://data/in")).rejects.toThrow(toRead);
    await expect(files.put("s3://data/out", bytes(""))).rejects.toThrow(/s3:PutObject.*grantReadWrite\(/);
  });

  test("A missing bucket, expired credentials and an address with no bucket are each named", async () => {
    const { files } = await open(s3Error("NoSuchBucket", 404), s3Error("ExpiredToken", 400));
    await expect(files.get("s3://data/key")).rejects.toThrow("The bucket data does not exist");
    await expect(files.get("s3://data/key")).rejects.toThrow("Sign in again");
    await expect(files.get("s3:///key")).rejects.toThrow("names no bucket");
  });

  test("Any other failure names the object and the status, even if the reply has no body", async () => {
    const { connection } = await stubService((response) => response.writeHead(503).end());
    const files = new S3Blobs(new S3Client({ ...connection, forcePathStyle: true, maxAttempts: 1 }));
    const calls = [
      ["read", () => files.head("s3://data/a/b")],
      ["read", () => files.get("s3://data/a/b")],
      ["read", () => files.list("s3://data/a/b")],
      ["write", () => files.put("s3://data/a/b", bytes(""))],
      ["write", () => files.delete(["s3://data/a/b"])],
    ] as const;
    for (const [access, call] of calls) {
      await expect(call()).rejects.toThrow(`Cannot ${access} s3://data/a/b: S3 answered 503 Service Unavailable`);
    }
  });

  test("A listing reads on past an empty page", async () => {
    const page = (inner: string) => xml(`<ListBucketResult>${inner}</ListBucketResult>`);
    const { files, seen } = await open(
      page("<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>"),
      page("<IsTruncated>false</IsTruncated><Contents><Key>in/a</Key><Size>1</Size><ETag>e</ETag></Contents>"),
    );
    expect(await files.list("s3://data/in/")).toEqual({
      blobs: [{ key: "s3://data/in/a", size: 1, etag: "e" }],
      more: false,
    });
    expect(seen[1]?.url).toContain("continuation-token=next");
  });

  test("A delete by ETag is conditional, and an object that has changed is no error", async () => {
    const changed = xml("<DeleteResult><Error><Key>b</Key><Code>PreconditionFailed</Code></Error></DeleteResult>");
    const { files, seen } = await open(changed);
    await files.delete(["s3://data/a", "s3://data/b"], ["one", "two"]);
    expect(seen.map(({ body }) => body.match(/(?<=<ETag>)\w+/g))).toEqual([["one", "two"]]);
  });

  test("Keys that a bulk delete failed on are tried again, unless they were denied", async () => {
    const failed = (code: string) =>
      xml(`<DeleteResult><Error><Key>b</Key><Code>${code}</Code></Error></DeleteResult>`);
    const { files, seen } = await open(failed("InternalError"), xml("<DeleteResult/>"), failed("AccessDenied"));
    await files.delete(["s3://data/a", "s3://data/b"]);
    expect(seen.map(({ body }) => body.match(/(?<=<Key>)\w+/g))).toEqual([["a", "b"], ["b"]]);
    await expect(files.delete(["s3://data/b"])).rejects.toThrow("s3:DeleteObject");
  });

  test("An upload in parts that fails is aborted", async () => {
    const { files, seen } = await open(xml("<Result><UploadId>u</UploadId></Result>"), s3Error("InvalidRequest", 400));
    await expect(files.put("s3://data/big", new Uint8Array(9 * 2 ** 20))).rejects.toThrow("InvalidRequest");
    expect(seen.map(({ method }) => method)).toEqual(["POST", "PUT", "PUT", "DELETE"]);
  });

  test("A large object is moved in parts that cover it exactly", async () => {
    const size = 260 * 2 ** 20 + 1;
    const { files, seen } = await open(
      (response) => response.writeHead(200, { "content-length": size }).end(),
      xml("<Result><UploadId>u</UploadId><ETag>e</ETag></Result>"),
    );
    await files.move("s3://data/a b+c", "s3://data/to");
    const copies = seen.filter(({ method }) => method === "PUT").map(({ headers }) => headers);
    const expected = Array.from(
      { length: 33 },
      (_, i) => `bytes=${i * 2 ** 23}-${Math.min(size, (i + 1) * 2 ** 23) - 1}`,
    );
    expect(copies.map((headers) => headers["x-amz-copy-source-range"]).sort()).toEqual(expected.sort());
    expect(copies[0]?.["x-amz-copy-source"]).toBe("data/a%20b%2Bc");
    expect(seen.at(-1)?.body).toContain("<Key>a b+c</Key>");
  });
});

test("A queue's delay is a whole number of seconds, up to 900", async () => {
  const { connection, seen } = await stubService(json({ MD5OfMessageBody: "9dd4e461268c8034f5c8564e155c67a6" }));
  const queue = new SqsQueue(sqsClient(connection), () => `${connection.endpoint}/0/queue`);
  for (const delay of [undefined, -1, 0.2, 5000]) await queue.send("x", delay);
  expect(seen.map(({ body }) => JSON.parse(body).DelaySeconds)).toEqual([0, 0, 1, 900]);
});

describe("Lambda", () => {
  const open = async (reply: Reply, more = {}) => {
    const [{ connection, seen }, logged] = [await stubService(reply), [] as string[]];
    const monitor = new CloudWatchMonitor("Jobs", undefined, (line) => logged.push(line));
    return { launcher: new LambdaLauncher({ ...SETTINGS, ...more }, monitor, connection), seen, logged };
  };

  test.each([
    [1, 1],
    [10, 4],
    [50, 41],
    [1000, 200],
  ])("A quota of %i leaves room for %i executors, and is asked for once", async (quota, maxExecutors) => {
    const { launcher, seen } = await open(json({ AccountLimit: { UnreservedConcurrentExecutions: quota } }));
    await launcher.capacity();
    expect([(await launcher.capacity()).maxExecutors, seen.length]).toEqual([maxExecutors, 1]);
  });

  test("A quota that cannot be read is taken to be the smallest, and that is logged", async () => {
    const { launcher, logged } = await open(json({ message: "denied" }, 403));
    expect((await launcher.capacity()).maxExecutors).toBe(4);
    expect(logged.join()).toContain("concurrency quota");
  });

  test.each([
    [10, "10", 4],
    [1000, "7", 7],
    [1000, "1000", 956],
  ])("Under a quota of %i, a limit of %s comes to %i", async (quota, maxExecutors, expected) => {
    const reply = json({ AccountLimit: { UnreservedConcurrentExecutions: quota } });
    expect(await (await open(reply, { maxExecutors })).launcher.capacity()).toMatchObject({ maxExecutors: expected });
  });

  test("A configured limit stands if the quota cannot be read", async () => {
    const { launcher } = await open(json({ message: "denied" }, 403), { maxExecutors: "70" });
    expect((await launcher.capacity()).maxExecutors).toBe(70);
  });

  test("Executors are invoked asynchronously", async () => {
    const { launcher, seen } = await open(json({}, 202));
    await launcher.launch("{}");
    expect(seen.map(({ headers }) => headers["x-amz-invocation-type"])).toEqual(["Event"]);
  });
});

describe("Monitoring", () => {
  test("A count is written in CloudWatch's embedded format", () => {
    const lines: string[] = [];
    new CloudWatchMonitor("Jobs", undefined, (line) => lines.push(line)).count("RunsFailed");
    const CloudWatchMetrics = [
      { Namespace: "Flintwork", Dimensions: [["Stack"]], Metrics: [{ Name: "RunsFailed", Unit: "Count" }] },
    ];
    expect(lines.map((line) => JSON.parse(line))).toEqual([
      { _aws: { Timestamp: expect.any(Number), CloudWatchMetrics }, Stack: "Jobs", RunsFailed: 1 },
    ]);
  });

  test("An ending that EventBridge refuses with HTTP 200 is sent again, and stays small", async () => {
    const refused = json({ FailedEntryCount: 1, Entries: [{ ErrorCode: "InternalFailure" }] });
    const { connection, seen } = await stubService(refused, json({ FailedEntryCount: 0 }));
    const ending = { runId: "r", program: "p", status: "failed", args: { input: "s3://a/b" } } as const;
    await eventPublisher({ ...SETTINGS, eventBus: "bus" }, connection)?.({ ...ending, error: "x".repeat(2 ** 21) });
    const [entry] = JSON.parse(String(seen[1]?.body)).Entries;
    expect(entry).toMatchObject({ EventBusName: "bus", Source: "flintwork", DetailType: "Run Failed" });
    expect(JSON.parse(entry.Detail)).toEqual({ ...ending, stack: "Jobs", error: "x".repeat(4000) });
  });
});

describe("Looking up a stack", () => {
  const stack = (keys: string[]) => {
    const outputs = keys.map(
      (key) => `<member><OutputKey>${key}</OutputKey><OutputValue>my${key}</OutputValue></member>`,
    );
    const stacks = `<Stacks><member><StackStatus>CREATE_COMPLETE</StackStatus><Outputs>${outputs.join("")}</Outputs></member></Stacks>`;
    return xml(
      `<DescribeStacksResponse><DescribeStacksResult>${stacks}</DescribeStacksResult></DescribeStacksResponse>`,
    );
  };
  const refusal = (code: string, message: string) =>
    xml(`<ErrorResponse><Error><Code>${code}</Code><Message>${message}</Message></Error></ErrorResponse>`, 400);

  test("Its outputs name its table, bucket and queues", async () => {
    const { connection } = await stubService(stack(Object.values(OUTPUTS)));
    expect(await readStack("Jobs", connection)).toMatchObject({
      table: "myFlintworkTable",
      bucket: "myFlintworkBucket",
    });
  });

  test.each([
    [/no stack named Jobs in eu-west-1.*cdk deploy/, refusal("ValidationError", "Stack with id Jobs does not exist")],
    [/Grant cloudformation:DescribeStacks/, refusal("AccessDenied", "not authorized")],
    [/Sign in again/, refusal("ExpiredToken", "expired")],
    [/no output FlintworkTable.*Flintwork construct/, stack(["Other"])],
  ])("A failure says %s", async (message, reply) => {
    await expect(readStack("Jobs", (await stubService(reply)).connection)).rejects.toThrow(message);
  });

  test.each([
    [/no AWS credentials.*AWS_PROFILE/, "credentials", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]],
    [/Set AWS_REGION/, "region", ["AWS_REGION", "AWS_DEFAULT_REGION"]],
  ])("A machine that is not set up is told %s", async (message, missing, variables) => {
    const { connection } = await stubService(stack([]));
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const name of [...variables, "AWS_PROFILE"]) vi.stubEnv(name, undefined);
    for (const name of Object.keys(process.env)) if (/^AWS_(CONTAINER|WEB)/.test(name)) vi.stubEnv(name, undefined);
    for (const name of ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]) vi.stubEnv(name, devNull);
    vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
    await expect(readStack("Jobs", { ...connection, [missing]: undefined })).rejects.toThrow(message);
  });
});
