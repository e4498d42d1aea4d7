import { AccountRootPrincipal, Role } from "aws-cdk-lib/aws-iam";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { expect, test } from "vitest";
import { items, objects, partitions, runStream, SCHEDULER_STREAM } from "../../lib/state/layout.ts";
import { allows, type Need } from "./allows.ts";
import { longJournalNeeds } from "./journal-calls.ts";
import { ENTRY, newStack, Synthesised } from "./synthesise.ts";

function synthesisePolicies() {
  const { stack, flintwork } = newStack();
  const person = (id: string) => new Role(stack, id, { assumedBy: new AccountRootPrincipal() });
  const [reader, submitter, operator, worker] = ["Reader", "Submitter", "Operator", "Worker"].map(person);
  flintwork.grantRead(reader);
  flintwork.grantSubmit(submitter);
  flintwork.grantOperate(operator);
  flintwork.grantWork(worker);
  new Bucket(stack, "Results").grantWrite(flintwork);
  flintwork.addProgram("count", { entry: ENTRY }).onObjectCreated(new Bucket(stack, "Uploads"), { prefix: "in/" });

  const template = new Synthesised(stack);
  const { driverFunction, schedulerFunction, executorFunction } = flintwork;
  const functions = { driver: driverFunction.role, scheduler: schedulerFunction.role, executor: executorFunction.role };
  const roles = Object.entries({ ...functions, reader, submitter, operator, worker });
  return roles.map(([name, role]) => ({ name, policy: template.policyOf(role) }));
}

let synthesised: ReturnType<typeof synthesisePolicies>;
const policies = () => {
  synthesised ??= synthesisePolicies();
  return synthesised;
};
const on = (action: string, resource: string): Need => ({ action, resource });
const putItem = (pk: string): Need => ({
  ...on("dynamodb:PutItem", "Table"),
  context: { "dynamodb:LeadingKeys": [pk] },
});
const deleteItem = (pk: string): Need => ({ ...putItem(pk), action: "dynamodb:BatchWriteItem" });

// That each is allowed enough is tested in localstack/, against the calls that it really makes.
test.each([
  ["store a program", "driver operator", on("s3:PutObject", `Bucket/${objects.bundle("a")}`)],
  ["delete a program", "", on("s3:DeleteObject", `Bucket/${objects.bundle("a")}`)],
  ["name code for the driver to run", "driver scheduler operator", on("sqs:SendMessage", "DriverQueue")],
  ["start a deployed program", "submitter operator", on("sqs:SendMessage", "SubmitQueue")],
  ["change a run's record", "driver", putItem(items.spec("r").pk)],
  ["change the scheduler's state", "scheduler", putItem("cluster#journal")],
  ["assign a task", "scheduler", putItem(items.assignment("e").pk)],
  ["send a heartbeat", "executor worker", putItem(items.heartbeat(3, "e").pk)],
  ["delete a heartbeat", "scheduler executor worker", deleteItem(items.heartbeat(3, "e").pk)],
  ["delete a report", "scheduler", deleteItem(partitions.inbox(3))],
  ["leave a notice for a driver", "driver scheduler operator", putItem(partitions.notices("r"))],
  ["change a bookmark", "driver operator", putItem(items.bookmark("b").pk)],
  ["add to what a bookmark has read", "driver operator", on("s3:PutObject", `Bucket/${objects.bookmarks}b/a.seen`)],
  [
    "see what a bookmark has read",
    "driver reader submitter operator",
    on("s3:GetObject", `Bucket/${objects.bookmarks}b/a.files`),
  ],
  ["scan the table", "", on("dynamodb:Scan", "Table")],
  ["start an executor", "scheduler", on("lambda:InvokeFunction", "Executor")],
  ["use what was granted to the construct", "driver executor", on("s3:PutObject", "Results/a")],
  ["read an upload that starts a run", "driver executor", on("s3:GetObject", "Uploads/in/a.csv")],
  ["read any other upload", "", on("s3:GetObject", "Uploads/private/a.csv")],
])("those who may %s are: %s", (_, expected, need) => {
  const allowed = policies().filter(({ policy }) => allows(policy, need));
  expect(allowed.map(({ name }) => name).join(" ")).toBe(expected);
});

test("the only action on every resource is reading the account's quota", () => {
  const everywhere = policies().flatMap(({ name, policy }) =>
    policy.filter(({ Resource }) => [Resource].flat().includes("*")).map(({ Action }) => [name, Action]),
  );
  expect(everywhere).toEqual([["scheduler", "lambda:GetAccountSettings"]]);
});

test.each([
  ["driver", runStream("r")],
  ["scheduler", SCHEDULER_STREAM],
])("the %s may take snapshots and drop old entries, and a reader may follow", async (owner, stream) => {
  const { writer, reader } = await longJournalNeeds(stream);
  const denied = (role: string, needs: Need[]) =>
    needs.filter((need) => !policies().some(({ name, policy }) => name === role && allows(policy, need)));
  expect(writer.map(({ action }) => action)).toEqual(
    expect.arrayContaining(["s3:DeleteObject", "dynamodb:BatchWriteItem"]),
  );
  expect(reader.map(({ action }) => action)).toContain("s3:GetObject");
  expect([...denied(owner, writer), ...denied("reader", reader)]).toEqual([]);
});
