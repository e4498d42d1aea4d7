import { Duration } from "aws-cdk-lib";
import { DefinitionBody, JsonPath, QueryLanguage, StateMachine, Timeout } from "aws-cdk-lib/aws-stepfunctions";
import { AwsSolutionsChecks } from "cdk-nag";
import { expect, test } from "vitest";
import { allows } from "./allows.ts";
import { ENTRY, newStack, Synthesised } from "./synthesise.ts";

test("asTask adds one queue and one function, which alone can read a token, and passes cdk-nag", () => {
  const { stack, flintwork } = newStack();
  const program = flintwork.addProgram("count", { entry: ENTRY });
  const taskTimeout = Timeout.duration(Duration.minutes(5));
  const definition = program
    .asTask(stack, "Some", { args: { day: JsonPath.stringAt("$.day"), fixed: "a" }, conf: { speculation: true } })
    .next(program.asTask(stack, "All", { args: JsonPath.objectAt("$.result"), taskTimeout }))
    .next(program.asTask(stack, "Jsonata", { queryLanguage: QueryLanguage.JSONATA, args: "{% $states.input %}" }));
  const machine = new StateMachine(stack, "Machine", { definitionBody: DefinitionBody.fromChainable(definition) });
  expect(() => program.asTask(stack, "Bad", { conf: { speculaton: true } })).toThrow('Did you mean "speculation"');
  const template = new Synthesised(stack);

  const { Some, All, Jsonata } = JSON.parse(
    template.all("StepFunctions::StateMachine").Machine.DefinitionString,
  ).States;
  expect(Some).toMatchObject({
    Resource: expect.stringMatching(/sqs:sendMessage.waitForTaskToken$/),
    HeartbeatSeconds: 3600,
  });
  expect(Some.Parameters.MessageBody).toEqual({
    v: 3,
    "token.$": "$$.Task.Token",
    program: "count",
    args: { "day.$": "$.day", fixed: "a" },
    conf: { speculation: "true" },
  });
  expect([All.Parameters.MessageBody["args.$"], All.TimeoutSeconds, All.HeartbeatSeconds]).toEqual([
    "$.result",
    300,
    undefined,
  ]);
  expect(Jsonata.Arguments.MessageBody).toMatchObject({
    token: "{% $states.context.Task.Token %}",
    args: "{% $states.input %}",
  });

  const workflow = flintwork.node.findChild("Workflow");
  const holders = { workflow, machine, driver: flintwork.driverFunction, executor: flintwork.executorFunction };
  const whoMay = (action, resource, context) =>
    Object.keys(holders).filter((name) => allows(template.policyOf(holders[name].role), { action, resource, context }));
  expect(whoMay("sqs:ReceiveMessage", "WorkflowQueue")).toEqual(["workflow"]);
  expect(whoMay("sqs:SendMessage", "WorkflowQueue")).toEqual(["workflow", "machine"]);
  expect(whoMay("states:SendTaskSuccess", "*")).toEqual(["workflow"]);
  expect(whoMay("s3:PutObject", "Bucket/programs/a.cjs")).toEqual(["driver"]);
  expect(whoMay("dynamodb:PutItem", "Table", { "dynamodb:LeadingKeys": ["run#a"] })).toEqual(["driver"]);
  expect(template.policyOf(machine.role)).toHaveLength(1);

  const found = new AwsSolutionsChecks()
    .validateScope(stack.node.root)
    .violations.flatMap((each) => each.violatingResources);
  expect([...new Set(found.map(({ constructPath }) => constructPath))]).toEqual(["Test/Machine/Resource"]);
});
