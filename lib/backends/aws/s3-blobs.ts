import { createHash } from "node:crypto";
import { open, rm } from "node:fs/promises";
import {
  type _Object,
  CopyObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  type ObjectIdentifier,
  PutObjectCommand,
  S3Client,
  UploadPartCommand,
  UploadPartCopyCommand,
} from "@aws-sdk/client-s3";
import { FlintworkError, PermanentError } from "../../core/errors.ts";
import type { BlobInfo, BlobPage, BlobRead, Blobs, OnRequest } from "../../core/ports.ts";
import { BLOBS_PER_PAGE, checkFolder } from "../limits.ts";
import { chunk, untilDone } from "./batches.ts";
import { type Connection, clientOptions, customEndpoint } from "./client-options.ts";
import { nameOf, statusOf } from "./explain-error.ts";
import { S3Clients } from "./s3-clients.ts";
import { type Access, checkListable, explainS3, isDenied } from "./s3-errors.ts";
import { multipart, PART_BYTES, type S3Object } from "./s3-multipart.ts";

/** One request copies up to 5 GiB, but at the speed of one stream. */
const COPY_IN_PARTS_BYTES = 256 * 2 ** 20;

export function s3Client(connection: Connection = {}): S3Clients {
  return new S3Clients(
    (region = connection.region) =>
      new S3Client({
        ...clientOptions({ silenceMs: 15_000, ...connection, region }, 120_000),
        forcePathStyle: customEndpoint(connection) !== undefined,
        // A checksum on each part would have to be declared when the upload is created, which emulators do not follow.
        // The signature covers the SHA-256 of every body in any case.
        requestChecksumCalculation: "WHEN_REQUIRED",
      }),
  );
}

/** The objects of one bucket or, with no bucket, any object by its `s3://bucket/key` address. */
export class S3Blobs implements Blobs {
  constructor(
    private readonly client: S3Clients,
    private readonly bucket?: string,
  ) {}

  async get(key: string, { range, etag }: BlobRead = {}): Promise<Uint8Array | undefined> {
    // S3 ignores a range that ends before it starts, and sends the whole object.
    if (range && range.end <= range.start) return this.noBytesOf(key, etag);
    const Range = range && `bytes=${range.start}-${Number.isFinite(range.end) ? range.end - 1 : ""}`;
    const request = { ...this.locate(key), Range, IfMatch: etag };
    let bytes: Uint8Array | undefined;
    try {
      // The SDK retries only until the headers arrive. These retries cover a body that breaks off or stalls.
      await untilDone(async () => {
        const { Body } = await this.client.send(new GetObjectCommand(request));
        try {
          bytes = await Body?.transformToByteArray();
          return undefined;
        } catch (error) {
          return error as Error;
        }
      });
      return bytes;
    } catch (error) {
      if (statusOf(error) === 416) return this.noBytesOf(key, etag);
      if (statusOf(error) === 412 || nameOf(error) === "NoSuchKey") return undefined;
      if (isDenied(error) && (await this.lookUp(key)) === "missing") return undefined;
      throw this.explain(error, "read", key);
    }
  }

  async head(key: string): Promise<BlobInfo | undefined> {
    const object = this.locate(key);
    if (object.Key === "") return undefined;
    try {
      const { ContentLength = 0, ETag = "", LastModified } = await this.client.send(new HeadObjectCommand(object));
      return { key, size: ContentLength, etag: ETag, modifiedAt: inSeconds(LastModified) };
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      if (isDenied(error)) {
        const found = await this.lookUp(key);
        if (typeof found === "object") return found;
        // If `logs/` can be listed but `logs` cannot, the grant is for a folder, so the key is not a file.
        if (found === "missing" || (await this.lookUp(`${key}/`)) !== "denied") return undefined;
      }
      throw this.explain(error, "read", key);
    }
  }

  list(prefix: string, after?: string, shallow = false): Promise<BlobPage> {
    return this.attempt("read", prefix, async () => {
      const { Bucket, Key: Prefix, RequestPayer } = this.locate(prefix);
      checkListable(Bucket);
      const StartAfter = (after && this.locate(after).Key) || undefined;
      const root = this.bucket === undefined ? `s3://${Bucket}/` : "";
      // A page may be empty and yet not be the last.
      for (let ContinuationToken: string | undefined; ; ) {
        const page = await this.client.send(
          new ListObjectsV2Command({
            Bucket,
            RequestPayer,
            Prefix,
            StartAfter,
            ContinuationToken,
            Delimiter: shallow ? "/" : undefined,
          }),
        );
        const blobs = (page.Contents ?? []).map((listed) => infoOf(root + listed.Key, listed));
        const folders = (page.CommonPrefixes ?? []).map((common) => root + common.Prefix);
        const more = page.IsTruncated === true;
        if (folders.length > 0) return { blobs, folders, more };
        if (blobs.length > 0 || !more) return { blobs, more };
        ContinuationToken = page.NextContinuationToken;
      }
    });
  }

  put(key: string, bytes: Uint8Array, onRequest?: OnRequest): Promise<void> {
    return this.write(key, bytes.length, onRequest, async (start, end) => bytes.subarray(start, end));
  }

  putIfAbsent(key: string, Body: Uint8Array): Promise<boolean> {
    const ContentMD5 = createHash("md5").update(Body).digest("base64");
    return this.attempt("write", key, async () => {
      try {
        await this.client.send(new PutObjectCommand({ ...this.locate(key), Body, ContentMD5, IfNoneMatch: "*" }));
        return true;
      } catch (error) {
        // 409 is for two writes that overlap.
        if (statusOf(error) === 412 || statusOf(error) === 409) return false;
        throw error;
      }
    });
  }

  async upload(key: string, file: string, onRequest?: OnRequest): Promise<void> {
    const handle = await open(file);
    try {
      await this.write(key, (await handle.stat()).size, onRequest, async (start, end) => {
        const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(end - start), 0, end - start, start);
        if (bytesRead < buffer.length) throw new Error(`${file} shrank while it was being uploaded`);
        return buffer;
      });
    } finally {
      await handle.close();
    }
    await rm(file);
  }

  async move(from: string, to: string, onRequest?: OnRequest): Promise<void> {
    const head = (key: string): Promise<BlobInfo | undefined> => {
      onRequest?.("blobReads");
      return this.head(key);
    };
    const source = await head(from);
    try {
      if (!source) throw new FlintworkError(`Cannot move ${from}: it does not exist`);
      await this.attempt("write", to, () => this.copy(source, to, onRequest));
    } catch (error) {
      // Someone else may have made the same move, before this one or during it.
      if ((source && (await head(from))) || !(await head(to))) throw error;
      return;
    }
    if (from !== to) await this.delete([from]);
  }

  async delete(keys: readonly string[], etags?: readonly string[]): Promise<void> {
    const etagOf = new Map(etags?.map((etag, index) => [keys[index], etag]));
    for (const Bucket of new Set(keys.map((key) => this.locate(key).Bucket))) {
      const inBucket = keys.filter((key) => this.locate(key).Bucket === Bucket);
      for (const batch of chunk(inBucket, BLOBS_PER_PAGE)) {
        const objects = batch.map((key) => ({ Key: this.locate(key).Key, ETag: etagOf.get(key) }));
        await this.attempt("write", String(batch[0]), () => this.deleteBatch(this.locate(String(batch[0])), objects));
      }
    }
  }

  async deleteFolder(prefix: string, onRequest?: OnRequest): Promise<void> {
    checkFolder(prefix);
    for (let more = true; more; ) {
      const page = await this.list(prefix);
      await this.delete(page.blobs.map(({ key }) => key));
      more = page.more;
      if (more) onRequest?.("blobWrites");
    }
  }

  /**
   * S3 also answers "access denied" for a key that is only missing. That happens if the key is outside the grant, as
   * `logs` is outside `logs/*`, or if only part of the bucket may be listed. A listing tells the two apart.
   */
  private async lookUp(key: string): Promise<BlobInfo | "missing" | "denied"> {
    const { Key, ...bucket } = this.locate(key);
    checkListable(bucket.Bucket);
    try {
      const { Contents, IsTruncated } = await this.client.send(
        new ListObjectsV2Command({ ...bucket, Prefix: Key, MaxKeys: 1 }),
      );
      if (Contents?.[0]?.Key === Key) return infoOf(key, Contents[0]);
      // An empty page that is not the last proves nothing.
      return Contents?.length || !IsTruncated ? "missing" : "denied";
    } catch (error) {
      if (isDenied(error)) return "denied";
      throw this.explain(error, "read", key);
    }
  }

  private async noBytesOf(key: string, etag: string | undefined): Promise<Uint8Array | undefined> {
    const info = await this.head(key);
    return info && (etag ?? info.etag) === info.etag ? new Uint8Array() : undefined;
  }

  /** Bodies are always buffers: the SDK cannot send a stream a second time. */
  private write(
    key: string,
    size: number,
    onRequest: OnRequest | undefined,
    read: (start: number, end: number) => Promise<Uint8Array>,
  ): Promise<void> {
    const body = async (start: number, end: number): Promise<{ Body: Uint8Array; ContentMD5?: string }> => {
      const Body = await read(start, end);
      // A bucket with Object Lock refuses writes without a checksum. Flintwork's own bucket has no lock, so it skips
      // the checksum.
      return this.bucket === undefined
        ? { Body, ContentMD5: createHash("md5").update(Body).digest("base64") }
        : { Body };
    };
    return this.attempt("write", key, async () => {
      if (size <= PART_BYTES) {
        await this.client.send(new PutObjectCommand({ ...this.locate(key), ...(await body(0, size)) }));
        return;
      }
      await multipart(this.client, this.locate(key), { size, width: 4, onRequest }, async ({ request, start, end }) => {
        return (await this.client.send(new UploadPartCommand({ ...request, ...(await body(start, end)) }))).ETag;
      });
    });
  }

  private async copy({ key, size }: BlobInfo, to: string, onRequest: OnRequest | undefined): Promise<void> {
    const { Bucket, Key } = this.locate(key);
    const CopySource = `${Bucket}/${Key.split("/").map(encodeURIComponent).join("/")}`;
    if (size <= COPY_IN_PARTS_BYTES) {
      await this.client.send(new CopyObjectCommand({ ...this.locate(to), CopySource }));
      return;
    }
    await multipart(this.client, this.locate(to), { size, width: 16, onRequest }, async ({ request, start, end }) => {
      const copyPart = new UploadPartCopyCommand({
        ...request,
        CopySource,
        CopySourceRange: `bytes=${start}-${end - 1}`,
      });
      return (await this.client.send(copyPart)).CopyPartResult?.ETag;
    });
  }

  private deleteBatch({ Bucket, RequestPayer }: S3Object, Objects: ObjectIdentifier[]): Promise<void> {
    return untilDone(async () => {
      const reply = await this.client.send(
        new DeleteObjectsCommand({ Bucket, RequestPayer, Delete: { Objects, Quiet: true } }),
      );
      // These are what a deletion with an ETag gets when the object has changed or gone.
      const Errors = (reply.Errors ?? []).filter(({ Code }) => Code !== "PreconditionFailed" && Code !== "NoSuchKey");
      if (!Errors[0]) return undefined;
      const { Key, Code, Message } = Errors[0];
      const error = Object.assign(new Error(`Cannot delete s3://${Bucket}/${Key}: ${Message}`), { name: Code });
      if (Code === "AccessDenied") throw error;
      const failed = new Set(Errors.map((each) => each.Key));
      Objects = Objects.filter((object) => failed.has(object.Key));
      return error;
    });
  }

  private locate(key: string): S3Object {
    if (this.bucket !== undefined) return { Bucket: this.bucket, Key: key };
    const [, Bucket, Key = ""] = /^s3:\/\/([^/]+)(?:\/(.*))?$/s.exec(key) ?? [];
    if (!Bucket) throw new PermanentError(`${key} names no bucket. Write s3://bucket/key.`);
    const paysFor = process.env.FLINTWORK_REQUESTER_PAYS?.split(/[\s,]+/);
    return { Bucket, Key, ...(paysFor?.includes(Bucket) && { RequestPayer: "requester" }) };
  }

  private async attempt<T>(access: Access, key: string, action: () => Promise<T>): Promise<T> {
    try {
      return await action();
    } catch (error) {
      throw this.explain(error, access, key);
    }
  }

  private explain(error: unknown, access: Access, key: string): unknown {
    return explainS3(error, access, this.locate(key), this.bucket !== undefined);
  }
}

function infoOf(key: string, { Size = 0, ETag = "", LastModified }: _Object): BlobInfo {
  return { key, size: Size, etag: ETag, modifiedAt: inSeconds(LastModified) };
}

/** `HEAD` gives whole seconds, so a listing must agree. */
function inSeconds(time: Date | undefined): number | undefined {
  return time && time.getTime() - time.getMilliseconds();
}
