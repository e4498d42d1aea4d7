import { PermanentError } from "flintwork";
import pg from "pg";

/** What Postgres answers when a snapshot is gone, before and since version 17. */
const NO_SUCH_SNAPSHOT = ["22023", "42704"];

/** Connects as PGHOST, PGUSER and the other PG variables say. On a stack, fetch the password from a secret here. */
export async function connect(): Promise<pg.Client> {
  const client = new pg.Client({ connectionTimeoutMillis: 30_000 });
  // A lost connection fails the next query. Without a listener, it would also end the process.
  client.on("error", () => {});
  await client.connect();
  return client;
}

/** A connection that sees the database as it was when the snapshot was exported. */
export async function connectAt(snapshot: string): Promise<pg.Client> {
  const client = await connect();
  try {
    await client.query("begin isolation level repeatable read read only");
    await client.query(`set transaction snapshot ${client.escapeLiteral(snapshot)}`);
    return client;
  } catch (error) {
    await client.end();
    if (error instanceof pg.DatabaseError && NO_SUCH_SNAPSHOT.includes(error.code ?? "")) {
      throw new PermanentError(`The snapshot ${snapshot} is no longer open. Run start.ts again, to take a new one.`);
    }
    throw error;
  }
}
