import { cdk } from "./commands.ts";
import { startMiniStack } from "./ministack.ts";
import { installPythonTools } from "./python-tools.ts";

/** Points every client, the CDK included, at the emulator, and bootstraps it. The tests inherit this environment. */
export default async function setup(): Promise<() => Promise<void>> {
  installPythonTools();
  delete process.env.AWS_PROFILE;
  delete process.env.AWS_SESSION_TOKEN;
  Object.assign(process.env, {
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_REGION: "us-east-1",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    CDK_S3_FORCE_PATH_STYLE: "1",
    CDK_DISABLE_CLI_TELEMETRY: "true",
    CDK_DISABLE_VERSION_CHECK: "true",
  });

  const given = process.env.AWS_ENDPOINT_URL;
  const { endpoint, stop } = given ? { endpoint: given, stop: async () => {} } : await startMiniStack();
  Object.assign(process.env, { AWS_ENDPOINT_URL: endpoint, AWS_ENDPOINT_URL_S3: endpoint });
  // Only functions on this machine can reach the recorder. LocalStack's are in containers.
  if (!given) process.env.RECORD_CALLS = "true";

  // Naming the account spares it a synthesis.
  await cdk(["bootstrap", "aws://000000000000/us-east-1", "--app", ""]);
  return stop;
}
