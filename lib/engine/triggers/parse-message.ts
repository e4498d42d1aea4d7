import * as z from "zod";
import { messageOf, UsageError } from "../../core/errors.ts";
import { FORMAT_VERSION, NewerFormatError } from "../../core/protocol/messages.ts";

/** People write `"limit": 10`. A program's arguments are strings wherever they come from. */
export const argsSchema = z
  .record(z.string(), z.unknown())
  .transform((fields) =>
    Object.fromEntries(
      Object.entries(fields).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
    ),
  );

const eventSchema = z.object({
  id: z.string().min(1),
  source: z.string(),
  "detail-type": z.string(),
  time: z.string(),
  resources: z.array(z.string()).default([]),
  detail: z.record(z.string(), z.unknown()).default({}),
});

/** Strict, so that a misspelt field is not dropped in silence, and so that `bundle` or `cwd` is refused. */
const messageSchema = z.strictObject({
  v: z.int().optional(),
  program: z.string(),
  id: z.string().optional(),
  retries: z.string().optional(),
  earlierWork: z.enum(["keep", "redo"]).optional(),
  args: argsSchema.default({}),
  conf: argsSchema.default({}),
  keys: z.strictObject({ prefix: z.string().default(""), suffix: z.string().default("") }).prefault({}),
  event: eventSchema.optional(),
});

export type BusEvent = z.infer<typeof eventSchema>;
export type SubmitMessage = z.infer<typeof messageSchema>;

/** Reads a message of the submit queue, which anyone may have written. */
export function parseMessage(body: string): SubmitMessage {
  let json: { v?: unknown } | null;
  try {
    json = JSON.parse(body);
  } catch (error) {
    throw new UsageError(`The message is not JSON: ${messageOf(error)}`);
  }
  if (typeof json?.v === "number" && json.v > FORMAT_VERSION) throw new NewerFormatError(json.v);
  return parseAs('a submission, such as {"program":"rollup","args":{}}', messageSchema, json);
}

export function parseAs<T>(expected: string, schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const faults = error.issues.map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message));
  throw new UsageError(`This is not ${expected}. ${faults.join("; ")}`);
}
