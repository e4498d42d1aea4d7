import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { clearInterval, setInterval } from "node:timers";
import type { TaskScope } from "../../core/runtime.ts";
import type { DuckDb } from "./duckdb.ts";
import type { Calls } from "./functions/calls.ts";
import { openWithFunctions } from "./functions/register.ts";
import type { UserFunction } from "./functions/user-function.ts";
import { quoteText } from "./sql-text.ts";

/** The rest is for JavaScript, and for what DuckDB does not count. */
const MEMORY_SHARE = 0.7;
const MIN_MEMORY = 48 * 2 ** 20;
const WATCH_MS = 50;

/** What each of the clock's functions is cast to. */
const CLOCK = {
  TIMESTAMPTZ: ["now", "get_current_timestamp", "transaction_timestamp"],
  DATE: ["current_date", "today"],
  TIMESTAMP: ["current_localtimestamp"],
  TIMETZ: ["get_current_time"],
  "TIMESTAMP::TIME": ["current_localtime"],
};

/** A database that keeps to a task's cores and memory, spills to its disk, and stops when it is killed. */
export async function openForTask(
  task: TaskScope,
  functions: readonly UserFunction[],
  calls: Calls,
): Promise<{ db: DuckDb; close(): void }> {
  const db = await openWithFunctions(functions, calls);
  const { signal } = task.context;
  const spills = task.scratchFile();
  let spilled = 0;
  const watch = setInterval(() => {
    spilled = Math.max(spilled, bytesIn(spills));
    // Interrupt repeatedly, because an interrupt between two statements is lost.
    if (signal.aborted) db.connection.interrupt();
    else task.progress();
  }, WATCH_MS);

  function close(): void {
    clearInterval(watch);
    task.metrics.bytesSpilled += Math.max(spilled, bytesIn(spills));
    // A database that has spilled cannot be given another spill folder, so it is not reused.
    if (statSync(spills, { throwIfNoEntry: false })) db.isReusable = false;
    db.close();
  }

  const memory = Math.floor(Math.max(MIN_MEMORY, task.memory * MEMORY_SHARE));
  try {
    await db.configure({ memory_limit: `${memory}B`, threads: String(task.conf["task.cpus"]), temp_directory: spills });
  } catch (error) {
    close();
    throw error;
  }
  return { db, close };
}

/** SQL that depends on the time is evaluated only in tasks, which all see the same fixed `now()`. */
export function usesClock(sql: string): boolean {
  return /\b(now|today|ago|age|\w*current_\w+|localtime\w*|transaction_timestamp)\b/i.test(sql);
}

/** Every task of a query, and every attempt, must see the same `now()`. */
export async function stopClock(db: DuckDb, query: string, now: number): Promise<void> {
  if (!/now|today|current_|localtime|transaction_timestamp|\bago\b/i.test(query)) return;
  const instant = `${quoteText(new Date(now).toISOString())}::TIMESTAMPTZ`;
  const macros = Object.entries(CLOCK).flatMap(([type, names]) =>
    names.map((name) => `CREATE TEMP MACRO "${name}"() AS ${instant}::${type}`),
  );
  await db.run(macros.join("; "));
}

function bytesIn(folder: string): number {
  const sizeOf = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.size;
  try {
    return readdirSync(folder).reduce((sum, name) => sum + (sizeOf(join(folder, name)) ?? 0), 0);
  } catch {
    return 0;
  }
}
