import { backoffMs } from "../core/backoff.ts";
import { messageOf } from "../core/errors.ts";
import type { CatalogReply, CatalogRequest, CatalogService } from "../core/ports.ts";
import { systemClock } from "../core/system-clock.ts";
import type { AwsSigner } from "./aws/aws-signer.ts";

const ATTEMPTS = 3;
const TIMEOUT_MS = 15_000;

/** Iceberg catalogs over HTTP. The AWS SDK is loaded when a request is first to be signed. */
export function catalogClient(): CatalogService {
  let signer: Promise<AwsSigner> | undefined;
  const aws = (): Promise<AwsSigner> => {
    signer ??= import("./aws/aws-signer.ts").then(({ AwsSigner }) => new AwsSigner(send));
    return signer;
  };
  return {
    send: async (request) => send(request.service ? await (await aws()).sign(request.service, request) : request),
    caller: async () => (await aws()).caller(),
  };
}

async function send({ url, method, headers, body }: CatalogRequest): Promise<CatalogReply> {
  for (let attempt = 1; ; attempt++) {
    let fault: string;
    try {
      // A redirect could take a token, or a signature, to another host.
      const response = await fetch(url, {
        method,
        headers,
        body,
        redirect: "manual",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const reply = { status: response.status, body: await response.text() };
      const isThrottled =
        reply.status === 429 ||
        (reply.status === 400 && /Throttling|OperationTimeout|InternalService/.test(reply.body));
      if (reply.status < 500 && !isThrottled) return reply;
      fault = `status ${reply.status}`;
    } catch (error) {
      fault = messageOf((error as Error).cause ?? error);
    }
    // A plain Error, because the step is retried only for errors that are not a FlintworkError.
    if (attempt === ATTEMPTS) throw new Error(`The catalog at ${new URL(url).origin} did not answer (${fault}).`);
    await systemClock.sleep(backoffMs(attempt, { first: 200, longest: 5000 }, Math.random()));
  }
}
