import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { S3Blobs, s3Client } from "../../lib/backends/aws/s3-blobs.ts";
import { startEmulators } from "../../lib/backends/local-cluster/emulators.ts";
import { CLI, CLUSTER, LOCAL, program, project, ROOT } from "./harness.ts";

// The user's own account, which is not where `local-cluster` keeps its state.
const account = await startEmulators();
afterAll(() => account.close());
await Promise.all([account.createBucket("shop"), account.createTable("orders")]);
const files = new S3Blobs(s3Client(account.connection));
await files.put("s3://shop/in/a.txt", Buffer.from("one\ntwo\n"));

const user = project({
  "main.ts": program(
    `const lines = sc.textFile("s3://shop/in");
    await lines.coalesce(1).saveAsTextFile(args.output);
    const ask = async () => {
      const client = new DynamoDBClient();
      await atTheTop.send(new ListTablesCommand());
      const { TableNames } = await client.send(new ListTablesCommand());
      return [TableNames, (await client.config.credentials()).accessKeyId];
    };
    return { inDriver: await sc.once("ask", ask), inTask: await lines.mapAsync(ask).first() };`,
    `import { DynamoDBClient, ListTablesCommand } from ${JSON.stringify(join(ROOT, "node_modules/@aws-sdk/client-dynamodb"))};
    const atTheTop = new DynamoDBClient();`,
  ),
});

test.each([
  ["local", LOCAL],
  ["cluster", CLUSTER],
])("on %s, the user's buckets and clients use the user's endpoint and credentials", async (name, master) => {
  const args = [CLI, "run", "main.ts", "--master", master, "--arg", `output=s3://shop/${name}`, "--json"];
  const env = { AWS_ENDPOINT_URL: account.connection.endpoint, AWS_ACCESS_KEY_ID: "users-key" };
  const seen = [["orders"], "users-key"];
  expect(await user.spawn(process.execPath, args, env).json()).toEqual({ inDriver: seen, inTask: seen });
  expect(new TextDecoder().decode(await files.get(`s3://shop/${name}/part-00000`))).toBe("one\ntwo\n");
});
