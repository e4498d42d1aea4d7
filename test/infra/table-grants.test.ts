import { Bucket } from "aws-cdk-lib/aws-s3";
import { expect, test } from "vitest";
import { allows } from "./allows.ts";
import { newStack, Synthesised } from "./synthesise.ts";

test("a grant of tables gives each function what it needs of them, and no more", () => {
  const { stack, flintwork } = newStack();
  const bucket = new Bucket(stack, "Lake");
  flintwork.grantGlueDatabase("shop", { access: "write", bucket, prefix: "shop/" });
  flintwork.grantGlueDatabase("prices", { access: "read", bucket, prefix: "prices" });
  flintwork.grantTableBucket("ours", { access: "write" });
  flintwork.grantTableBucket("theirs", { access: "read" });
  expect(() => flintwork.grantTableBucket("other", {})).toThrow(/needs access: "read" or "write"/);
  const template = new Synthesised(stack);
  const policies = Object.entries({ driver: flintwork.driverFunction, executor: flintwork.executorFunction });
  const who = (action, name) => {
    const [service] = action.split(":");
    const resource = service === "s3" ? name : `arn:AWS::Partition:${service}:AWS::Region:AWS::AccountId:${name}`;
    return policies
      .flatMap(([caller, { role }]) => (allows(template.policyOf(role), { action, resource }) ? caller : []))
      .join(" and ");
  };
  for (const [action, resource, callers] of [
    ["glue:UpdateTable", "table/shop/orders", "driver"],
    ["glue:DeleteTable", "table/shop/orders", ""],
    ["glue:GetTable", "table/prices/list", "driver"],
    ["glue:UpdateTable", "table/prices/list", ""],
    ["glue:GetTable", "table/shopping/list", ""],
    ["s3:PutObject", "Lake/shop/orders/data/1", "driver and executor"],
    ["s3:DeleteObject", "Lake/shop/orders/data/1", "driver"],
    ["s3:GetObject", "Lake/prices/list/data/1", "driver and executor"],
    ["s3:PutObject", "Lake/prices/list/data/1", ""],
    ["s3:GetObject", "Lake/prices-secret/1", ""],
    ["s3tables:CreateTable", "bucket/ours", "driver"],
    ["s3tables:PutTableData", "bucket/ours/table/1", "driver and executor"],
    ["s3tables:UpdateTableMetadataLocation", "bucket/ours/table/1", "driver"],
    ["s3tables:GetTableData", "bucket/theirs/table/1", "driver and executor"],
    ["s3tables:PutTableData", "bucket/theirs/table/1", ""],
  ])
    expect(who(action, resource), `${action} ${resource}`).toBe(callers);
});
