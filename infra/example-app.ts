import { App } from "aws-cdk-lib";
import { ExampleStack } from "./example-stack.ts";

new ExampleStack(new App(), "Flintwork");
