import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { vi } from "vitest";

/** Debian keeps the server's programs off the path. */
const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65534;

/** A new Postgres on loopback. */
export async function startPostgres() {
  const bin = existsSync(DEBIAN) ? join(DEBIAN, String(Math.max(...readdirSync(DEBIAN).map(Number))), "bin") : "";
  const folder = mkdtempSync(join(tmpdir(), "flintwork-postgres-"));
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(folder, NOBODY, NOBODY);
  const options = { ...user, cwd: folder, stdio: "ignore" } as const;
  execFileSync(join(bin, "initdb"), ["-D", folder, "-U", "test", "-A", "trust", "--no-sync", "--no-locale"], options);

  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  const server = spawn(
    join(bin, "postgres"),
    ["-D", folder, "-h", "127.0.0.1", "-p", `${port}`, "-k", "", "-F"],
    options,
  );
  const exited = once(server, "exit");

  const env = { PGHOST: "127.0.0.1", PGPORT: `${port}`, PGUSER: "test", PGDATABASE: "postgres", PGSSLMODE: "disable" };
  let client: pg.Client;
  const connect = async () => {
    client = new pg.Client({ host: env.PGHOST, port, user: env.PGUSER, database: env.PGDATABASE, ssl: false });
    await client.connect();
  };
  await vi.waitFor(connect, { timeout: 60_000 });
  return {
    env,
    /** Always on the same connection. */
    query: async (text: string) => (await client.query({ text, rowMode: "array" })).rows,
    async stop() {
      await client.end();
      server.kill("SIGINT");
      await exited;
      rmSync(folder, { recursive: true });
    },
  };
}
