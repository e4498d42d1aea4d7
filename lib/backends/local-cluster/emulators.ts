/// <reference path="./dynalite.d.ts" />
import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import dynalite from "dynalite";
import { buildApp } from "fauxqs";
import type { Connection } from "../aws/client-options.ts";
import { createBucket, createQueue, createTable } from "../aws/create-resources.ts";
import { emulatorConnection } from "../aws/environment.ts";

export type Fauxqs = ReturnType<typeof buildApp>;

export interface EmulatorOptions {
  /** Serves Lambda's API. */
  readonly lambda?: RequestListener;
  /** Sees each DynamoDB request before dynalite does. */
  readonly onDynamoRequest?: RequestListener;
  /** Adds hooks to S3 and SQS. */
  readonly extend?: (fauxqs: Fauxqs) => void;
}

/** DynamoDB (dynalite), S3 and SQS (fauxqs), in memory, behind one loopback endpoint. */
export interface Emulators {
  readonly connection: Required<Pick<Connection, "endpoint" | "region" | "credentials">>;
  createTable(name: string): Promise<void>;
  createBucket(name: string): Promise<void>;
  /** Returns its URL. */
  createQueue(name: string): Promise<string>;
  close(): Promise<void>;
}

export async function startEmulators({ lambda, onDynamoRequest, extend }: EmulatorOptions = {}): Promise<Emulators> {
  const dynamo = dynalite({ createTableMs: 0 });
  const fauxqs = buildApp({ logger: false });
  extend?.(fauxqs);
  await fauxqs.ready();

  // fauxqs ignores `If-None-Match`, so conditional writes are checked here, one at a time.
  let lastCreation = Promise.resolve();
  const putIfAbsent = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const { statusCode } = await fauxqs.inject({ method: "HEAD", url: String(request.url) });
    if (statusCode === 200) response.writeHead(412).end("<Error><Code>PreconditionFailed</Code></Error>");
    else fauxqs.routing(request, response);
    if (!response.closed) await once(response, "close");
  };

  const route = (request: IncomingMessage, response: ServerResponse): void => {
    if (String(request.headers["x-amz-target"]).startsWith("DynamoDB")) {
      onDynamoRequest?.(request, response);
      dynamo.emit("request", request, response);
      // dynalite's own listener would throw, and end this process, when a caller is killed in mid-request.
      request.removeAllListeners("error");
    } else if (lambda && request.headers.authorization?.includes("/lambda/aws4_request")) {
      lambda(request, response);
    } else if (request.method === "PUT" && request.headers["if-none-match"] === "*") {
      lastCreation = lastCreation.then(() => putIfAbsent(request, response)).catch(() => void response.destroy());
    } else {
      fauxqs.routing(request, response);
    }
  };
  // Idle connections are kept, since closing one races with the request that is about to reuse it.
  const server = createServer({ keepAliveTimeout: 0 }, route);
  await once(server.listen(0, "127.0.0.1"), "listening");

  const connection = emulatorConnection(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  return {
    connection,
    createTable: (name) => createTable(connection, name),
    createBucket: (name) => createBucket(connection, name),
    createQueue: (name) => createQueue(connection, name),
    async close() {
      server.close().closeAllConnections();
      await Promise.all([once(server, "close"), fauxqs.close()]);
    },
  };
}
