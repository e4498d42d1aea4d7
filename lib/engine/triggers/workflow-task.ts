import * as z from "zod";
import { asciiJson } from "../../core/ascii-json.ts";
import { type ErrorInfo, messageOf, UsageError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Platform, Queue } from "../../core/ports.ts";
import { FORMAT_VERSION, NewerFormatError } from "../../core/protocol/messages.ts";
import type { RunSummary } from "../../core/protocol/runs.ts";
import { decodeValue } from "../../data/codec/values.ts";
import { contentHash } from "../../state/records.ts";
import { RunStore } from "../../state/run-store.ts";
import type { QueuedMessage, TriggerHandler } from "./handler.ts";
import { argsSchema, parseAs } from "./parse-message.ts";
import { encodeSubmission } from "./submission.ts";

// A run as a state of Step Functions. The state sends its task token and a submission to the workflow queue. This
// function submits the run, and then sends itself a delayed message until the run has ended. The token is only ever in
// those messages, which no function that runs programs can read.
//
// - The submission is rejected, or never becomes a run: the state fails with the reason.
// - The execution is stopped, or the state times out: its heartbeat is refused, and the run is cancelled.
// - This function keeps failing: the heartbeats stop, and Step Functions fails the state.

const MAX_OUTPUT_BYTES = 256 * 1024;
/** A stored result larger than this cannot be small enough as JSON, so it is not read. */
const MAX_STORED_BYTES = 16 * MAX_OUTPUT_BYTES;
/** Escaped, this stays within the 32,768 characters of a cause. */
const MAX_MESSAGE_LENGTH = 4000;
const MAX_SUBMISSION_KIB = 200;
/** Longer than the submit queue takes to give up on a message. */
const START_PATIENCE_MS = 3 * 3_600_000;
/** Each wait is a share of the time so far, so a short run is noticed soon and a long one costs little. */
const POLL = { share: 0.1, leastSeconds: 1, mostSeconds: 15 };

/** Step Functions' side. Each call gives false if the state is no longer waiting. */
export interface TaskCallbacks {
  heartbeat(token: string): Promise<boolean>;
  succeed(token: string, output: string): Promise<boolean>;
  fail(token: string, error: string, cause: string): Promise<boolean>;
}

export interface Workflow {
  readonly callbacks: TaskCallbacks;
  readonly workflowQueue: Queue;
  readonly submitQueue: Queue;
  toJson(value: unknown): string;
}

interface Watch {
  readonly token: string;
  readonly program: string;
  readonly since: number;
}

const messageSchema = z.object({ v: z.int(), token: z.string().min(1) });
const startSchema = z.object({ program: z.string(), args: argsSchema, conf: argsSchema });

export function createWorkflowTasks(platform: Platform, workflow: Workflow): TriggerHandler {
  const { clock, monitor } = platform;
  const { callbacks, workflowQueue, submitQueue, toJson } = workflow;
  const runs = new RunStore(platform);

  async function start(token: string, message: unknown): Promise<void> {
    const submission = parseAs("a task's arguments, as an object", startSchema, message);
    const watch = { token, program: submission.program, since: clock.now() };
    const body = encodeSubmission({ ...submission, id: runIdOf(watch) });
    if (body.length > MAX_SUBMISSION_KIB * 1024) {
      throw new UsageError(`A run's arguments are limited to ${MAX_SUBMISSION_KIB} KiB. Pass a file's path instead.`);
    }
    await submitQueue.send(body);
    await lookLater(watch);
  }

  async function look(watch: Watch): Promise<void> {
    const [{ token, since }, runId] = [watch, runIdOf(watch)];
    const summary = await runs.summary(runId);
    if (summary?.endedAt !== undefined) return report(token, summary);
    if (!summary) {
      const isOverdue = clock.now() - since > START_PATIENCE_MS;
      const reason =
        (await runs.rejection(runId)) ??
        (isOverdue &&
          "No driver took the run from the submit queue. Check the driver function's errors and throttles.");
      if (reason) throw new UsageError(reason);
    }
    // A run that is not recorded yet cannot be cancelled, so the watch goes on until the run has ended.
    if (!(await callbacks.heartbeat(token)) && summary) await runs.cancel(runId, { type: "run" });
    await lookLater(watch);
  }

  function lookLater(watch: Watch): Promise<void> {
    const seconds = Math.round(((clock.now() - watch.since) / 1000) * POLL.share);
    const delay = Math.max(POLL.leastSeconds, Math.min(POLL.mostSeconds, seconds));
    return workflowQueue.send(asciiJson({ ...watch, v: FORMAT_VERSION }), delay);
  }

  async function report(token: string, { id: runId, status, error }: RunSummary): Promise<void> {
    if (status === "succeeded") await callbacks.succeed(token, await outputOf(runId));
    else await fail(token, status === "cancelled" ? "RunCancelled" : "RunFailed", known(error), runId);
  }

  async function outputOf(runId: string): Promise<string> {
    if ((await runs.resultSize(runId)) <= MAX_STORED_BYTES) {
      const output = toJson({ runId, result: decodeValue(await runs.result(runId)) ?? null });
      if (Buffer.byteLength(output) <= MAX_OUTPUT_BYTES) return output;
    }
    return toJson({ runId, resultTooLarge: true });
  }

  async function fail(
    token: string,
    kind: string,
    { name, message }: Omit<ErrorInfo, "cause">,
    runId?: string,
  ): Promise<void> {
    const cause = { runId, name: name.slice(0, 100), message: message.slice(0, MAX_MESSAGE_LENGTH) };
    await callbacks.fail(token, `Flintwork.${kind}`, JSON.stringify(cause));
  }

  async function handle({ messageId, body }: QueuedMessage): Promise<string[]> {
    const message = parseEnvelope(body);
    if (!message) {
      monitor.log("error", "Dropped a message that holds no task token", { messageId });
      return [];
    }
    const { v, token } = message;
    try {
      if (v > FORMAT_VERSION) throw new NewerFormatError(v);
      await ("since" in message ? look(message as typeof message & Watch) : start(token, message)).catch((error) => {
        if (error instanceof UsageError) return fail(token, "RunRejected", error);
        throw error;
      });
      return [];
    } catch (error) {
      // Remove the token from the message, because AWS quotes a parameter that it refuses.
      monitor.log("error", "A task will be retried", { messageId, error: messageOf(error).replaceAll(token, "…") });
      return [messageId];
    }
  }

  return async (deliveries) => (await Promise.all(deliveries.map(handle))).flat();
}

/** The id comes from the token. So a duplicate message starts no second run, and each try of a state gets its own. */
function runIdOf({ program, token }: Watch): string {
  return `${program}-${contentHash(token).slice(12)}`;
}

/** Swallows the parser's error, which would quote the text and so leak the token. */
function parseEnvelope(body: string): z.infer<typeof messageSchema> | undefined {
  try {
    return messageSchema.loose().parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}
