import { once } from "node:events";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface RecordedCall {
  readonly caller: string;
  readonly service: string;
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingMessage["headers"];
  readonly body: string;
}

export interface CallRecorder {
  readonly endpoint: string;
  readonly calls: readonly RecordedCall[];
  close(): void;
}

/** The variables that send a process's AWS calls through the recorder, if there is one, under the name `caller`. */
export function recordedAs(caller: string, recorder: string | undefined): Record<string, string> {
  return recorder ? { AWS_ENDPOINT_URL: recorder, AWS_ENDPOINT_URL_S3: recorder, AWS_SDK_UA_APP_ID: caller } : {};
}

/** Passes requests on to the emulator, and keeps each as it was on the wire. */
export async function startCallRecorder(emulator: string): Promise<CallRecorder> {
  const { hostname, port } = new URL(emulator);
  const calls: RecordedCall[] = [];
  const server = createServer(async (incoming, reply) => {
    const { method = "", url: path = "", headers } = incoming;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    calls.push({
      caller: /\bapp\/(\S+)/.exec(headers["user-agent"] ?? "")?.[1] ?? "unknown",
      service: /\/([\w-]+)\/aws4_request/.exec(headers.authorization ?? "")?.[1] ?? "unknown",
      method,
      url: new URL(path, emulator),
      headers,
      body: method === "PUT" ? "" : body.toString(),
    });
    const { expect: _, ...forwarded } = headers;
    request({ hostname, port, method, path, headers: forwarded, agent: false }, (response) => {
      const { connection: _, ...returned } = response.headers;
      response.pipe(reply.writeHead(response.statusCode ?? 502, returned));
    })
      .on("error", () => reply.destroy())
      .end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls,
    close: () => server.close().closeAllConnections(),
  };
}
