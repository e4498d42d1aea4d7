import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PYTHON_BIN } from "./python-tools.ts";

const LOG = "cdk.out/ministack.log";

export interface Emulator {
  readonly endpoint: string;
  stop(): Promise<void>;
}

export async function startMiniStack(): Promise<Emulator> {
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const scratch = mkdtempSync(join(tmpdir(), "flintwork-ministack-"));
  mkdirSync(dirname(LOG), { recursive: true });
  const log = openSync(LOG, "w");
  // The pipe closes however this process ends, and then the server's whole group goes, its functions included.
  const untilPipeCloses = '(read -r _ <&3; kill -KILL 0) & exec "$0" -m ministack';
  const server = spawn("sh", ["-c", untilPipeCloses, `${PYTHON_BIN}/python`], {
    detached: true,
    stdio: ["ignore", log, log, "pipe"],
    env: {
      ...process.env,
      PATH: [PYTHON_BIN, dirname(process.execPath), process.env.PATH].join(delimiter),
      TMPDIR: scratch,
      AWS_ENDPOINT_URL: endpoint,
      GATEWAY_PORT: String(port),
      BIND_HOST: "127.0.0.1",
      MINISTACK_HOST: "127.0.0.1",
      SFTP_ENABLED: "0",
      IOT_MTLS_ENABLED: "0",
      LAMBDA_EXECUTOR: "local",
      // Given a Docker daemon, it would remove the containers of any other MiniStack.
      DOCKER_HOST: `unix://${scratch}/no-docker`,
      // The quota of a new account.
      LAMBDA_ACCOUNT_CONCURRENCY: "10",
    },
  });
  await once(server, "spawn");

  const running = (): boolean => server.exitCode === null && server.signalCode === null;
  const exited = once(server, "exit");
  const stop = async (): Promise<void> => {
    server.stdio[3]?.destroy();
    await exited;
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  };

  const deadline = Date.now() + 120_000;
  while (running() && Date.now() < deadline) {
    const health = await fetch(`${endpoint}/_localstack/health`).catch(() => undefined);
    if (health?.ok) return { endpoint, stop };
    await sleep(250);
  }
  await stop();
  throw new Error(`MiniStack did not start. See ${LOG}`);
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
