import { writeSync } from "node:fs";
import { isMainThread } from "node:worker_threads";
import type { DuckDb } from "../duckdb.ts";

/**
 * An exiting process waits for DuckDB's threads, and one of those may be waiting for JavaScript. That would hang, so an
 * exit in the middle of a query is turned into a signal.
 */
export function guardExit(db: DuckDb): void {
  const stop = (code: number): void => {
    if (code === 0 && db.running === 0) return;
    writeSync(2, `The process exited with code ${code} while a query was calling the program's functions.\n`);
    process.removeAllListeners("SIGTERM").kill(process.pid, "SIGTERM");
  };
  if (isMainThread) process.on("exit", stop);
  db.onClose = () => process.off("exit", stop);
}
