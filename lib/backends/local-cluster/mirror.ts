import type { IncomingMessage, ServerResponse } from "node:http";
import { inParallel } from "../../core/in-parallel.ts";
import type { Platform } from "../../core/ports.ts";
import { listKeys, requireBlob } from "../../state/records.ts";
import { type Attributes, fromAttributes, type WriteRequest } from "../aws/dynamo-attributes.ts";
import type { RunFolder } from "../local/run-folder.ts";
import type { Fauxqs } from "./emulators.ts";

type BucketRequest = Readonly<Record<"method" | "params" | "query" | "body", unknown>>;

/**
 * Copies every write to the emulators into the run's folder, before the writer has its reply. So a `local-cluster` run
 * is read, cancelled and resumed just as a `local[N]` run is, though the emulators keep nothing.
 */
export class Mirror {
  constructor(
    private readonly folder: RunFolder,
    private readonly names: { readonly table: string; readonly bucket: string },
    private readonly onError: (error: unknown) => void,
  ) {}

  /** Fills fresh emulators with what an earlier process left. */
  async restore({ table, blobs }: Platform): Promise<void> {
    await inParallel(this.folder.table.items(), (item) => table.put(item));
    for (const key of await listKeys(this.folder.blobs, ""))
      await blobs.put(key, await requireBlob(this.folder.blobs, key));
  }

  watchTable(request: IncomingMessage, response: ServerResponse): void {
    if (!/\.(PutItem|BatchWriteItem)$/.test(String(request.headers["x-amz-target"]))) return;
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    // Wraps `end` instead of listening for an event. No event fires if the caller has been killed, though the write
    // still happened.
    const end = response.end.bind(response);
    response.end = (reply?: unknown): ServerResponse => {
      try {
        if (response.statusCode === 200) this.copyTableWrite(JSON.parse(Buffer.concat(chunks).toString()));
      } catch (error) {
        this.onError(error);
      }
      return end(reply);
    };
  }

  watchBucket(fauxqs: Fauxqs): void {
    const held = new WeakSet<object>();
    fauxqs.addHook(
      "onSend",
      (request: BucketRequest, reply: { statusCode: number }, _: unknown, release: () => void) => {
        // When a handler ends with its reply still held here, Fastify sends an empty one, which must not overtake it.
        if (held.has(request)) return;
        held.add(request);
        const copying = reply.statusCode < 300 ? this.copyBucketWrite(fauxqs, request) : Promise.resolve();
        copying.catch(this.onError).then(() => release());
      },
    );
  }

  private async copyBucketWrite(fauxqs: Fauxqs, { method, params, query, body }: BucketRequest): Promise<void> {
    const { bucket, "*": key } = params as Record<string, string | undefined>;
    if (bucket !== this.names.bucket) return;
    const has = (parameter: string): boolean => parameter in (query as object);
    if (method === "POST" && has("delete")) {
      // Flintwork's own keys hold nothing that XML escapes.
      await this.folder.blobs.delete(String(body).match(/(?<=<Key>)[^<]+/g) ?? []);
    } else if (key && method === (has("uploadId") ? "POST" : "PUT")) {
      const object = await fauxqs.inject(encodeURI(`/${bucket}/${key}`));
      if (object.statusCode === 200) await this.folder.blobs.put(key, object.rawPayload);
    }
  }

  private copyTableWrite({ TableName, Item, RequestItems }: WriteRequest): void {
    if (Item && TableName === this.names.table) {
      const body: Attributes = { body: { B: Buffer.from(String(Item.body?.B ?? ""), "base64") } };
      this.folder.table.apply(fromAttributes({ ...Item, ...body }));
    }
    for (const { DeleteRequest } of RequestItems?.[this.names.table] ?? []) {
      const { pk, sk } = fromAttributes(DeleteRequest?.Key ?? {});
      this.folder.table.apply({ pk, sk });
    }
  }
}
