import { App, CfnOutput, Stack } from "aws-cdk-lib";
import { CfnDatabase } from "aws-cdk-lib/aws-glue";
import { Architecture } from "aws-cdk-lib/aws-lambda";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Flintwork } from "flintwork/cdk";
import { recordedAs } from "./call-recorder.ts";

const app = new App();
const stack = new Stack(app, app.node.getContext("stack"));
const flintwork = new Flintwork(stack, "Flintwork", {
  // An emulator's functions run on this machine.
  architecture: process.arch === "x64" ? Architecture.X86_64 : Architecture.ARM_64,
});
const data = new Bucket(stack, "Data");
const database = stack.stackName.toLowerCase();
new CfnDatabase(stack, "Shop", {
  catalogId: stack.account,
  databaseInput: { name: database, locationUri: data.s3UrlForObject("shop") },
});
flintwork.grantGlueDatabase(database, { access: "write", bucket: data, prefix: "shop" });
data.grantRead(flintwork, "inbox*");
const load = flintwork.addProgram("load", { entry: "localstack/programs/load-orders.ts" });
load.onObjectCreated(data, {
  prefix: "inbox/",
  args: { inbox: data.s3UrlForObject("inbox"), table: `glue://${database}/orders` },
});
flintwork.addProgram("follow", { entry: "examples/follow-table.ts" }).onRunEnded(load);

new CfnOutput(stack, "DataBucket", { value: data.bucketName });
for (const [caller, lambda] of Object.entries({
  driver: flintwork.driverFunction,
  executor: flintwork.executorFunction,
})) {
  new CfnOutput(stack, `RoleOf${caller}`, { value: String(lambda.role?.roleName) });
  for (const [name, value] of Object.entries(recordedAs(caller, app.node.tryGetContext("recorder"))))
    lambda.addEnvironment(name, value);
}
