import { PermanentError } from "../core/errors.ts";
import type { BlobInfo, BlobPage, BlobRead, Blobs, OnRequest } from "../core/ports.ts";

/** Users' inputs and outputs: `s3://` addresses go to S3, which is loaded on first use, and paths to the disk. */
export class Files implements Blobs {
  private s3?: Promise<Blobs>;

  constructor(
    private readonly openS3: () => Promise<Blobs>,
    private readonly disk?: Blobs,
  ) {}

  async get(key: string, read?: BlobRead): Promise<Uint8Array | undefined> {
    return (await this.storeOf(key)).get(key, read);
  }

  async head(key: string): Promise<BlobInfo | undefined> {
    return (await this.storeOf(key)).head(key);
  }

  async list(prefix: string, after?: string, shallow?: boolean): Promise<BlobPage> {
    return (await this.storeOf(prefix)).list(prefix, after, shallow);
  }

  async put(key: string, bytes: Uint8Array, onRequest?: OnRequest): Promise<void> {
    return (await this.storeOf(key)).put(key, bytes, onRequest);
  }

  async putIfAbsent(key: string, bytes: Uint8Array): Promise<boolean> {
    return (await this.storeOf(key)).putIfAbsent(key, bytes);
  }

  async upload(key: string, file: string, onRequest?: OnRequest): Promise<void> {
    return (await this.storeOf(key)).upload(key, file, onRequest);
  }

  async move(from: string, to: string, onRequest?: OnRequest): Promise<void> {
    if (isS3(from) !== isS3(to)) throw new PermanentError(`Cannot move ${from} to ${to}: only one of them is in S3`);
    return (await this.storeOf(from)).move(from, to, onRequest);
  }

  async delete(keys: readonly string[], etags?: readonly string[]): Promise<void> {
    for (const inS3 of [true, false]) {
      const isHere = (_: string, index: number): boolean => isS3(keys[index] as string) === inS3;
      const group = keys.filter(isHere);
      if (group[0] !== undefined) await (await this.storeOf(group[0])).delete(group, etags?.filter(isHere));
    }
  }

  async deleteFolder(prefix: string, onRequest?: OnRequest): Promise<void> {
    return (await this.storeOf(prefix)).deleteFolder(prefix, onRequest);
  }

  private async storeOf(key: string): Promise<Blobs> {
    if (isS3(key)) {
      this.s3 ??= this.openS3();
      return this.s3;
    }
    if (!this.disk) throw new PermanentError(`${key} is a local path, and this run is on AWS. Use s3://bucket/key.`);
    return this.disk;
  }
}

function isS3(key: string): boolean {
  return key.startsWith("s3://");
}
