// Exports a snapshot of the database, and keeps it open while totals.ts runs. This is a plain script, not a program:
// a program's body is replayed and does not stay alive, so it cannot hold a connection.
//   PGHOST=127.0.0.1 PGDATABASE=shop npx tsx examples/postgres/start.ts [MASTER] [PROGRAM]
import { fileURLToPath } from "node:url";
import { FlintworkClient } from "flintwork/client";
import { connect } from "./connect.ts";

const [master, program = fileURLToPath(new URL("./totals.ts", import.meta.url))] = process.argv.slice(2);

const holder = await connect();
try {
  // The transaction is idle for the whole run, which a server may be set to forbid.
  await holder.query("set idle_in_transaction_session_timeout = 0");
  await holder.query("begin isolation level repeatable read read only");
  const { rows } = await holder.query('select pg_export_snapshot() as snapshot, to_json(clock_timestamp()) as "asOf"');
  // Each task that runs takes one connection.
  const conf = { "dynamicAllocation.maxExecutors": 8, "task.maxFailures": 4 };
  console.log(await new FlintworkClient({ master }).run(program, { args: rows[0], conf }));
} finally {
  await holder.end();
}
