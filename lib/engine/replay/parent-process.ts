import { writeSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { MIB } from "../../core/machine.ts";
import type { Port } from "./channel.ts";

/** The watchdog has its own thread, because the main one may be busy or stuck in native code. */
const WATCHDOG = `
  const { parent, limit } = require("node:worker_threads").workerData;
  setInterval(() => {
    if (process.ppid === parent && process.memoryUsage.rss() <= limit) return;
    process.kill(process.platform === "win32" ? process.pid : -process.pid, "SIGKILL");
  }, 20);`;

/** Sets up a sandbox's own process, which ends when it takes too much memory or its parent dies. */
export function connectToParent(memoryLimitMb: number): Port {
  const workerData = { parent: process.ppid, limit: memoryLimitMb * MIB };
  new Worker(WATCHDOG, { eval: true, execArgv: [], workerData }).unref();
  process.on("disconnect", () => process.exit());
  process.on("uncaughtException", (error) => {
    writeSync(process.stderr.fd, `a callback threw ${String(error)}\n`);
    process.exit(1);
  });
  const send = process.send?.bind(process);
  // Hide the channel, because some packages send messages to any parent process that they find.
  process.send = undefined;
  return {
    postMessage: (message) => send?.(message),
    on: (event, listener) => process.on(event, listener as NodeJS.MessageListener),
  };
}
