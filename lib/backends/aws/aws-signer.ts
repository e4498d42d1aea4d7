import { FlintworkError } from "../../core/errors.ts";
import type { CatalogReply, CatalogRequest, CatalogService } from "../../core/ports.ts";
import { explainSetup } from "./explain-error.ts";
import { sqsClient } from "./sqs-queue.ts";

type Caller = Awaited<ReturnType<CatalogService["caller"]>>;

/**
 * Signs requests to services whose SDK clients would add megabytes for five calls. It borrows the SQS client's
 * credentials.
 */
export class AwsSigner {
  private readonly config = sqsClient({}).config;
  private known: Caller | undefined;

  constructor(private readonly send: (request: CatalogRequest) => Promise<CatalogReply>) {}

  async sign(service: string, { method, url: path, headers, body }: CatalogRequest): Promise<CatalogRequest> {
    try {
      const region = await this.config.region();
      const { env } = process;
      const own = `https://${service}.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
      const endpoint = env[`AWS_ENDPOINT_URL_${service.toUpperCase()}`] || env.AWS_ENDPOINT_URL || own;
      const url = new URL(endpoint.replace(/\/+$/, "") + path);
      const request = { method, protocol: url.protocol, hostname: url.hostname, path: url.pathname, body };
      const signed = await (await this.config.signer()).sign(
        { ...request, headers: { ...headers, host: url.host } },
        { signingService: service, signingRegion: region },
      );
      return { method, url: url.href, headers: signed.headers, body };
    } catch (error) {
      throw explainSetup(error) ?? error;
    }
  }

  /** STS answers this for any caller, with no permission needed. */
  async caller(): Promise<Caller> {
    if (this.known) return this.known;
    const headers = { "content-type": "application/x-www-form-urlencoded" };
    const body = "Action=GetCallerIdentity&Version=2011-06-15";
    const reply = await this.send(await this.sign("sts", { method: "POST", url: "/", headers, body }));
    const [, partition, account] = (reply.status === 200 && /arn:([\w-]+):\w+::(\d+):/.exec(reply.body)) || [];
    if (!partition || !account)
      throw new FlintworkError(`Cannot find the AWS account of the credentials. STS said: ${reply.body.slice(0, 500)}`);
    this.known = { partition, account, region: await this.config.region() };
    return this.known;
  }
}
