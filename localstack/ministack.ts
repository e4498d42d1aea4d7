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
  stop(): void;
}

export async function startMiniStack(): Promise<Emulator> {
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const scratch = mkdtempSync(join(tmpdir(), "flintwork-ministack-"));
  mkdirSync(dirname(LOG), { recursive: true });
  const log = openSync(LOG, "w");
  const server = spawn(`${PYTHON_BIN}/python`, ["-m", "ministack"], {
    // A process group of its own, so that its functions stop with it.
    detached: true,
    stdio: ["ignore", log, log],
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
  const stop = (): void => {
    process.off("exit", stop);
    if (server.pid && running()) process.kill(-server.pid, "SIGKILL");
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  };
  process.on("exit", stop);

  const deadline = Date.now() + 120_000;
  while (running() && Date.now() < deadline) {
    const health = await fetch(`${endpoint}/_localstack/health`).catch(() => undefined);
    if (health?.ok) return { endpoint, stop };
    await sleep(250);
  }
  stop();
  throw new Error(`MiniStack did not start. See ${LOG}`);
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
