import { RetryStrategy } from "./retry-strategy.ts";

/** Where the clients connect. Left empty, the SDK decides, from `AWS_PROFILE`, `AWS_REGION` and `AWS_ENDPOINT_URL`. */
export interface Connection {
  readonly endpoint?: string;
  readonly region?: string;
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string };
  /** How long a request may be silent before it is tried again. */
  readonly silenceMs?: number;
}

export interface SdkOptions extends Omit<Connection, "silenceMs"> {
  readonly defaultsMode: "standard";
  readonly retryStrategy: RetryStrategy;
  readonly requestHandler: Readonly<Record<string, unknown>>;
}

// On Node 20 the SDK warns, in eight lines, about versions of itself that are not the one installed.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

export const SILENCE_MS = 5000;

/** Well within Lambda's 1,024 descriptors, even for every client at once. */
const MAX_SOCKETS = 128;

/** Sets timeouts, because by default the SDK waits for ever for a reply or a stalled body. */
export function clientOptions({ silenceMs = SILENCE_MS, ...connection }: Connection, requestMs = 10_000): SdkOptions {
  return {
    ...connection,
    defaultsMode: "standard",
    retryStrategy: new RetryStrategy(),
    requestHandler: {
      connectionTimeout: silenceMs,
      socketTimeout: silenceMs,
      requestTimeout: requestMs,
      throwOnRequestTimeout: true,
      httpAgent: { maxSockets: MAX_SOCKETS },
      httpsAgent: { maxSockets: MAX_SOCKETS },
    },
  };
}

/** The endpoint that stands in for AWS, if any. */
export function customEndpoint({ endpoint }: Connection): string | undefined {
  return endpoint ?? (process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL || undefined);
}
