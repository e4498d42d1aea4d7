import { STATUS_CODES } from "node:http";
import { ArchivedFileError, FlintworkError, messageOf, PermanentError } from "../../core/errors.ts";
import { explainSetup, nameOf, statusOf } from "./explain-error.ts";
import type { S3Object } from "./s3-multipart.ts";

export type Access = "read" | "write";

const GRANTS = {
  read: "s3:GetObject and s3:ListBucket (in the CDK, bucket.grantRead(flintwork))",
  write: "s3:GetObject, s3:ListBucket, s3:PutObject and s3:DeleteObject (in the CDK, bucket.grantReadWrite(flintwork))",
};

/** S3 keeps these endings for the directory buckets of S3 Express One Zone, and for their access points. */
const DIRECTORY_BUCKET = /--xa?-s3$/;

/** Refuses directory buckets, which list keys in no order. Paging and skipping folders both rely on key order. */
export function checkListable(bucket: string): void {
  if (!DIRECTORY_BUCKET.test(bucket)) return;
  throw new PermanentError(
    `${bucket} is a directory bucket, which does not list its keys in order. Flintwork can read only the files in it that you name one by one, given s3express:CreateSession. For a folder, a glob or a save, use a general purpose bucket.`,
  );
}

export function isDenied(error: unknown): boolean {
  // A reply to HEAD has no body to name the error.
  return (
    nameOf(error) === "AccessDenied" || (statusOf(error) === 403 && /^(403|Unknown|Forbidden)/.test(nameOf(error)))
  );
}

/** Names the object, and says what to do where that is known. `isOwn`: the bucket is Flintwork's, not a user's. */
export function explainS3(error: unknown, access: Access, object: S3Object, isOwn: boolean): unknown {
  const { Bucket, Key, RequestPayer } = object;
  const status = statusOf(error);
  const setup = explainSetup(error);
  const cannot = `Cannot ${access} s3://${Bucket}/${Key}${status ? ` (status ${status})` : ""}.`;
  if (setup)
    return new (setup instanceof PermanentError ? PermanentError : FlintworkError)(`${setup.message} ${cannot}`);
  if (nameOf(error) === "NoSuchBucket") return new PermanentError(`The bucket ${Bucket} does not exist. ${cannot}`);
  if (nameOf(error) === "InvalidObjectState") {
    return new ArchivedFileError(
      `s3://${Bucket}/${Key} is archived, so it cannot be read. Restore it, or leave it out.`,
    );
  }
  const said = [nameOf(error), messageOf(error)].filter((words) => !/^(Error|Unknown|UnknownError|\d*)$/.test(words));
  if (isDenied(error)) {
    const reason = /^(Access ?Denied|Forbidden|Unknown(Error)?|\d*)$/i.test(messageOf(error))
      ? ""
      : ` S3 said: ${messageOf(error)}`;
    const grant = isOwn ? GRANTS[access].replace(/ \(.*/, "") : GRANTS[access];
    // S3 does not say when this is the reason.
    const pay = `If it is a Requester Pays bucket, agree to pay with FLINTWORK_REQUESTER_PAYS=${Bucket} in the environment.`;
    return new PermanentError(
      `Access denied (status 403): cannot ${access} s3://${Bucket}/${Key}. Grant ${grant}, and the use of the bucket's KMS key if it has one.${isOwn || RequestPayer ? "" : ` ${pay}`}${reason}`,
    );
  }
  if (error instanceof FlintworkError) return error;
  // A reply with no body has "UnknownError" as its whole message. It is not a FlintworkError, so it is tried again.
  const answer = status ? `S3 answered ${status} ${STATUS_CODES[status] ?? ""}`.trim() : "the request failed";
  const detail = said.length > 0 ? ` (${[...new Set(said)].join(": ")})` : "";
  const message = `Cannot ${access} s3://${Bucket}/${Key}: ${answer}${detail}`;
  return Object.assign(new Error(message, { cause: error }), { name: "StorageError" });
}
