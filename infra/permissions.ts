import { Grant, type IGrantable } from "aws-cdk-lib/aws-iam";
import { items, objects, partitions, runStream, SCHEDULER_STREAM } from "../lib/state/layout.ts";
import type { Storage } from "./storage.ts";

/** Patterns of partition keys or object keys, for each thing that may be done to them. */
interface Keys {
  readonly read: readonly string[];
  readonly write?: readonly string[];
  readonly delete?: readonly string[];
}

export interface Access {
  readonly items: Keys;
  readonly objects: Keys;
  readonly sendsTo: readonly ("driverQueue" | "offersQueue" | "submitQueue" | "rejectedQueue")[];
}

const RUN = runStream("*");
/** This pattern covers a run's journal and outcomes too. */
const RUN_ITEMS = `${items.spec("").pk}*`;
const SCHEDULER_ITEMS = [SCHEDULER_STREAM.entries, SCHEDULER_STREAM.head];
const INBOXES = anyShard(partitions.inbox);
const HEARTBEATS = anyShard(partitions.heartbeats);
const ASSIGNMENTS = items.assignment("*").pk;
const NOTICES = partitions.notices("*");
const OUTPUT_WRITERS = items.outputWriter("*").pk;
const UPLOAD_GROUPS = items.groupTrait("*").pk;

/** Bundles, and the archives that go with them. */
const BUNDLES = objects.bundle("*").replace(".cjs", "");
const BOOKMARK_FILES = under(objects.bookmarks);
const SCHEDULER_OBJECTS = under(SCHEDULER_STREAM.folder);
const VALUES = under(objects.values("*"));
const LARGE_NOTICES = under(objects.notices("*"));
const SCRATCH = under(objects.scratch("*"));
const LEFTOVERS = under(objects.leftovers);
const REPORTS = under(objects.reports);
const TASK_LOGS = under(objects.taskLogs("*"));
const RUN_JOURNALS = under(RUN.folder);
const RUN_HISTORY = under(objects.history("*", RUN));
const SCHEDULER_HISTORY = under(objects.history("*", SCHEDULER_STREAM));

export const DRIVER: Access = {
  items: {
    read: [RUN_ITEMS, partitions.runs, NOTICES, OUTPUT_WRITERS, UPLOAD_GROUPS, partitions.bookmarks],
    write: [
      RUN_ITEMS,
      partitions.runs,
      partitions.arrivals,
      partitions.inbox(0),
      NOTICES,
      OUTPUT_WRITERS,
      UPLOAD_GROUPS,
      partitions.bookmarks,
    ],
    delete: [RUN_ITEMS, NOTICES],
  },
  objects: {
    read: [BUNDLES, VALUES, RUN_JOURNALS, RUN_HISTORY, LARGE_NOTICES, SCRATCH, LEFTOVERS, BOOKMARK_FILES],
    write: [BUNDLES, VALUES, RUN_JOURNALS, RUN_HISTORY, LARGE_NOTICES, LEFTOVERS, BOOKMARK_FILES],
    delete: [RUN_JOURNALS, SCRATCH, LEFTOVERS, BOOKMARK_FILES],
  },
  sendsTo: ["driverQueue", "offersQueue", "rejectedQueue"],
};

export const SCHEDULER: Access = {
  items: {
    read: [...SCHEDULER_ITEMS, INBOXES, HEARTBEATS, NOTICES],
    write: [...SCHEDULER_ITEMS, NOTICES, ASSIGNMENTS],
    delete: [...SCHEDULER_ITEMS, INBOXES, HEARTBEATS],
  },
  objects: {
    read: [SCHEDULER_OBJECTS, VALUES, REPORTS],
    write: [SCHEDULER_OBJECTS, LARGE_NOTICES, SCHEDULER_HISTORY],
    delete: [SCHEDULER_OBJECTS],
  },
  sendsTo: ["driverQueue", "offersQueue"],
};

/** Executors and standalone workers. They cannot write a bundle, or reach the queue that takes one. */
export const EXECUTOR: Access = {
  items: { read: [RUN_ITEMS, ASSIGNMENTS, SCHEDULER_STREAM.head], write: [INBOXES, HEARTBEATS], delete: [HEARTBEATS] },
  objects: { read: [BUNDLES, VALUES, SCRATCH], write: [SCRATCH, REPORTS, TASK_LOGS] },
  sendsTo: ["offersQueue"],
};

/** The link to Step Functions. It starts deployed programs, reads how they end, and cancels them. */
export const WORKFLOW: Access = {
  items: { read: [RUN_ITEMS, partitions.runs], write: [NOTICES] },
  objects: { read: [VALUES] },
  sendsTo: ["driverQueue", "offersQueue", "submitQueue"],
};

/** A client that looks at runs. */
export const READER: Access = {
  items: { read: [RUN_ITEMS, partitions.runs, partitions.arrivals, partitions.bookmarks, ...SCHEDULER_ITEMS] },
  objects: {
    read: [VALUES, RUN_JOURNALS, RUN_HISTORY, SCHEDULER_HISTORY, SCHEDULER_OBJECTS, TASK_LOGS, BOOKMARK_FILES],
  },
  sendsTo: [],
};

/** A client that also starts and cancels them, repairs bookmarks, and may bring its own code. */
export const OPERATOR: Access = {
  items: { ...READER.items, write: [NOTICES, partitions.bookmarks] },
  objects: { ...READER.objects, write: [BUNDLES, BOOKMARK_FILES], delete: [BOOKMARK_FILES] },
  sendsTo: ["driverQueue", "offersQueue", "submitQueue"],
};

export function grantAccess(grantee: IGrantable, access: Access, storage: Storage): Grant {
  const { table, bucket } = storage;
  const allow = (actions: string[], resourceArns: string[], keys?: readonly string[]): Grant =>
    Grant.addToPrincipal({
      grantee,
      actions,
      resourceArns,
      conditions: keys && { "ForAllValues:StringLike": { "dynamodb:LeadingKeys": keys } },
    });
  const onItems = (keys: Keys["write"], ...actions: string[]): Grant[] =>
    keys ? [allow(actions, [table.tableArn], keys)] : [];
  const onObjects = (keys: Keys["write"], ...actions: string[]): Grant[] => {
    const arns = keys?.map((key) => bucket.arnForObjects(key));
    return arns ? [allow(actions, arns)] : [];
  };

  return [
    // Without this, S3 answers "access denied" for a missing object, instead of "not found".
    allow(["s3:ListBucket"], [bucket.bucketArn]),
    ...onObjects(access.objects.read, "s3:GetObject"),
    ...onObjects(access.objects.write, "s3:PutObject", "s3:AbortMultipartUpload"),
    ...onObjects(access.objects.delete, "s3:DeleteObject"),
    ...onItems(access.items.read, "dynamodb:GetItem", "dynamodb:Query"),
    ...onItems(access.items.write, "dynamodb:PutItem"),
    ...onItems(access.items.delete, "dynamodb:BatchWriteItem"),
    ...access.sendsTo.map((queue) => allow(["sqs:SendMessage"], [storage[queue].queueArn])),
  ].reduce((all, grant) => all.combine(grant));
}

function under(folder: string): string {
  return `${folder}*`;
}

function anyShard(partition: (shard: number) => string): string {
  return partition(0).replace("0", "*");
}
