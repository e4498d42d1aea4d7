import { unescape as decodeLeniently } from "node:querystring";
import * as z from "zod";
import { PermanentError } from "../../core/errors.ts";
import type { Blobs } from "../../core/ports.ts";
import { EVENT_SOURCE } from "../../core/protocol/runs.ts";
import { isFeederFile } from "../../data/tables/folder/feeding/feeders.ts";
import { REWRITES } from "../../data/tables/folder/feeding/rewrites.ts";
import { parseMark } from "../../data/tables/folder/publishing/marks.ts";
import { type Causes, STAGED_FILE } from "./causes.ts";
import { argsSchema, type BusEvent, parseAs } from "./parse-message.ts";
import type { KeyFilter } from "./submission.ts";

/** What an event says happened. */
export interface Occurrence {
  /** The same for a repeat of the event, whatever its id. */
  readonly identity: readonly unknown[];
  readonly args: Readonly<Record<string, string>>;
  /** The run whose output or ending this is. */
  readonly cause?: string;
  readonly isUpload?: true;
}

export interface EventContext {
  readonly stackName: string;
  readonly files: Blobs;
  readonly causes: Causes;
}

const objectCreatedSchema = z.object({
  bucket: z.object({ name: z.string().min(1) }),
  object: z.object({ key: z.string().min(1), etag: z.string().optional(), sequencer: z.string().optional() }),
});

const runEndedSchema = z.looseObject({ stack: z.string(), runId: z.string(), args: argsSchema.default({}) });

/** Gives `undefined` for an event that should start nothing. */
export async function readEvent(
  event: BusEvent,
  keys: KeyFilter,
  context: EventContext,
): Promise<Occurrence | undefined> {
  if (event.source === "aws.s3" && event["detail-type"] === "Object Created") {
    return readObjectCreated(event, keys, context);
  }
  if (event.source === "aws.events" && event["detail-type"] === "Scheduled Event") {
    return { identity: [event.resources, event.time], args: { time: event.time } };
  }
  if (event.source === EVENT_SOURCE) {
    const { args, ...ending } = parseAs("a run's ending", runEndedSchema, event.detail);
    // An earlier link of the chain may have passed its own `error` down.
    const { error: _, ...inherited } = args;
    return {
      identity: [ending.stack, ending.runId],
      args: { ...inherited, ...argsSchema.parse(ending) },
      cause: ending.stack === context.stackName ? ending.runId : undefined,
    };
  }
  return { identity: [event.id], args: argsSchema.parse(event.detail) };
}

async function readObjectCreated(
  event: BusEvent,
  { prefix, suffix }: KeyFilter,
  { files, causes }: EventContext,
): Promise<Occurrence | undefined> {
  const { bucket, object } = parseAs("an S3 event", objectCreatedSchema, event.detail);
  const written = `s3://${bucket.name}/${object.key}`;
  const input = await findObject(files, written, object.etag);
  const isMarker = input.endsWith("/") || (input.endsWith("/_SUCCESS") && suffix === "");
  const matches =
    input.startsWith(`s3://${bucket.name}/${prefix}`) && input.toLowerCase().endsWith(suffix.toLowerCase());
  if (!matches || isMarker || STAGED_FILE.test(input) || isOwnNote(input)) return undefined;
  // Two uploads of the same bytes to one key differ only in their sequencers.
  return {
    identity: [written, object.sequencer ?? event.id],
    args: { input },
    cause: await causes.writerOf(input),
    isUpload: true,
  };
}

/** The hidden files that saves keep beside a table's data. */
function isOwnNote(key: string): boolean {
  return parseMark(key) !== undefined || isFeederFile(key) || key.endsWith(`/${REWRITES}`);
}

/**
 * S3 form-encodes keys in its own notifications, and does not say whether it does so for EventBridge.
 * A key is taken as written, unless only its decoded form names the object that the event describes.
 */
async function findObject(files: Blobs, written: string, etag: string | undefined): Promise<string> {
  const decoded = decodeLeniently(written.replaceAll("+", " "));
  if (decoded === written) return written;
  const [asWritten, asDecoded] = await Promise.all([etagOf(files, written), etagOf(files, decoded)]);
  if (asDecoded === undefined || asWritten === etag) return written;
  return asWritten === undefined || asDecoded === etag ? decoded : written;
}

async function etagOf(files: Blobs, address: string): Promise<string | undefined> {
  try {
    return (await files.head(address))?.etag.replaceAll('"', "");
  } catch (error) {
    // Access is denied. If the run needs the object, it fails and says what to grant.
    if (error instanceof PermanentError) return undefined;
    throw error;
  }
}
