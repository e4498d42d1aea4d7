import { App, Stack } from "aws-cdk-lib";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Flintwork } from "flintwork/cdk";

const app = new App({ outdir: "cdk.out" });
const stack = new Stack(app, "Counts");
const flintwork = new Flintwork(stack, "Flintwork");
flintwork.addProgram("count", { entry: "count.ts" }).onObjectCreated(new Bucket(stack, "Data"), { suffix: ".txt" });
app.synth();
