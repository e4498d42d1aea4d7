import { App, CfnOutput, Stack } from "aws-cdk-lib";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Flintwork } from "flintwork/cdk";

const app = new App();
const stack = new Stack(app, app.node.getContext("stack"));
const flintwork = new Flintwork(stack, "Flintwork", { programs: { holds: { entry: "localstack/programs/holds.ts" } } });
const data = new Bucket(stack, "Data");
data.grantReadWrite(flintwork);
new CfnOutput(stack, "DataBucket", { value: data.bucketName });
