import { Stack } from "aws-cdk-lib";
import type { IRuleTarget } from "aws-cdk-lib/aws-events";
import { PolicyStatement, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { UsageError } from "../lib/core/errors.ts";
import { encodeSubmission, type Trigger } from "../lib/engine/triggers/submission.ts";
import { withoutTokens } from "./function-limits.ts";
import type { Storage } from "./storage.ts";

/** EventBridge's limit on a target's `InputTemplate`. */
const MAX_TEMPLATE_CHARS = 8192;

/**
 * Adds one policy statement for all rules. The CDK's own target adds one per rule, and a queue's policy holds only
 * about twenty.
 */
export function admitRules({ submitQueue, rejectedQueue }: Storage): void {
  const anyRule = Stack.of(submitQueue).formatArn({ service: "events", resource: "rule", resourceName: "*" });
  for (const queue of [submitQueue, rejectedQueue]) {
    queue.addToResourcePolicy(
      new PolicyStatement({
        principals: [new ServicePrincipal("events.amazonaws.com")],
        actions: ["sqs:SendMessage"],
        resources: [queue.queueArn],
        conditions: { ArnLike: { "aws:SourceArn": anyRule } },
      }),
    );
  }
}

/** Sends the submit queue a submission that holds the whole event. */
export function submitTarget({ submitQueue, rejectedQueue }: Storage, trigger: Trigger): IRuleTarget {
  // EventBridge would take an angle bracket in an argument for the start of a variable.
  const fields = encodeSubmission(trigger).slice(1, -1).replaceAll("<", "\\u003c").replaceAll(">", "\\u003e");
  const inputTemplate = `{${fields},"event":<aws.events.event.json>}`;
  const { length } = [...withoutTokens(inputTemplate)];
  if (length > MAX_TEMPLATE_CHARS) {
    throw new UsageError(
      `EventBridge allows a trigger ${MAX_TEMPLATE_CHARS} characters, and with its args and conf this one takes ` +
        `${length}. Keep long values in a file, and pass its path.`,
    );
  }
  return {
    bind: () => ({
      arn: submitQueue.queueArn,
      deadLetterConfig: { arn: rejectedQueue.queueArn },
      input: { bind: () => ({ inputTemplate }) },
    }),
  };
}
