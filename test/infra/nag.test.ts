import type { App } from "aws-cdk-lib";
import { Vpc } from "aws-cdk-lib/aws-ec2";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { AwsSolutionsChecks } from "cdk-nag";
import { expect, test } from "vitest";
import { ExampleStack } from "../../infra/example-stack.ts";
import { newApp, newStack } from "./synthesise.ts";

function findings(app: App) {
  app.synth();
  return new AwsSolutionsChecks()
    .validateScope(app)
    .violations.flatMap(({ ruleName, violatingResources }) =>
      violatingResources.map(({ constructPath }) => `${constructPath}: ${ruleName}`),
    );
}

test("cdk-nag finds nothing in the example stack", () => {
  const app = newApp();
  new ExampleStack(app, "Flintwork");
  expect(findings(app)).toEqual([]);
});

test("the construct passes cdk-nag in a VPC, and hides nothing in the user's own resources", () => {
  const { stack } = newStack((stack) => ({ vpc: new Vpc(stack, "Vpc") }));
  new Bucket(stack, "Mine", { enforceSSL: true });
  expect(findings(stack.node.root as App).sort()).toEqual([
    "Test/Mine/Resource: AwsSolutions-S1",
    "Test/Vpc/Resource: AwsSolutions-VPC7",
  ]);
});
