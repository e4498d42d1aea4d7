import { parentPort } from "node:worker_threads";
import { systemClock } from "../../core/system-clock.ts";
import type { RunReader } from "../../state/run-store.ts";
import { Channel } from "./channel.ts";
import { loadProgram } from "./loaded-program.ts";
import { connectToParent } from "./parent-process.ts";
import { captureOutput } from "./program-console.ts";
import { loadAhead, loadShipment } from "./program-modules.ts";
import { loadSql } from "./program-require.ts";
import { ProgramRunner } from "./program-runner.ts";
import type { PlacedProgram } from "./sandboxes.ts";
import { keepStandIns } from "./stand-ins.ts";
import { watchThread } from "./thread-faults.ts";

// Deep enough to reach the user's frames through a chain of fused steps.
Error.stackTraceLimit = 30;

// This is the entry of a sandbox's thread, and of its process.
const channel = new Channel(parentPort ?? connectToParent(Number(process.argv[2])));
const run = channel.remote<RunReader>("run");

async function program(): Promise<PlacedProgram> {
  const placed: PlacedProgram = await run.program();
  if (placed.code.includes("flintwork/sql")) await loadSql();
  if (placed.shipped) await loadShipment(placed.shipped.shipment, placed.shipped.cwd, channel.oneWay("loader"));
  return placed;
}

const sandbox = new ProgramRunner(
  {
    blobs: channel.remote("blobs"),
    files: channel.remote("files"),
    shared: channel.remote("shared"),
    catalogs: channel.remote("catalogs"),
    blocks: channel.remote("blocks"),
    run: Object.create(run, { program: { value: program } }),
    events: channel.oneWay("events"),
  },
  systemClock,
  loadProgram,
  watchThread(),
);
channel.serve({ sandbox });
keepStandIns();
captureOutput(sandbox.log);

const [name, importer] = parentPort ? [] : process.argv.splice(3);
if (name && importer) {
  void loadSql();
  loadAhead({ name, importer });
}
