import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { pinToTwoCores } from "./machine.ts";
import { ProcessTree } from "./process-tree.ts";

export interface Command {
  readonly argv: readonly string[];
  readonly env?: Record<string, string>;
}

export interface Measurement {
  readonly seconds: number;
  /** What a Spark program reports of the time between its context being ready and its answer. */
  readonly workSeconds?: number;
  readonly peakBytes: number;
  readonly stdout: string;
}

const WORK_LINE = /^seconds of work: (\S+)$/m;
const SAMPLE_MS = 100;
const TIMEOUT_MS = 30 * 60_000;

/** Lends a folder for one run's state, spills and output. It is beside the inputs, as `/tmp` may be in memory. */
export async function withScratch<T>(use: (scratch: string) => Promise<T>): Promise<T> {
  const scratch = mkdtempSync(resolve(".bench/run-"));
  try {
    return await use(scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Runs a command on two cores, from its start to its exit. Rejects if it fails. */
export async function measure({ argv, env }: Command, scratch: string): Promise<Measurement> {
  const [program = "", ...args] = pinToTwoCores(argv);
  // Files, so that reading the output takes no time from the command.
  const files = ["stdout", "stderr"].map((name) => `${scratch}/${name}`);
  const descriptors = files.map((file) => openSync(file, "w"));

  const start = performance.now();
  const child = spawn(program, args, {
    env: { ...process.env, ...env },
    stdio: ["ignore", ...descriptors],
    timeout: TIMEOUT_MS,
  });
  const tree = new ProcessTree(child.pid ?? -1);
  const sampler = setInterval(() => tree.sample(), SAMPLE_MS);
  const [status, signal] = await once(child, "exit").finally(() => clearInterval(sampler));
  const seconds = (performance.now() - start) / 1000;

  for (const descriptor of descriptors) closeSync(descriptor);
  const [stdout = "", stderr = ""] = files.map((file) => readFileSync(file, "utf8"));
  if (status !== 0) throw new Error(`${argv.join(" ")} ended with ${signal ?? status}:\n${stderr.slice(-2000)}`);
  // spark-submit sends Python's standard error to standard output, where the answer follows this line.
  const work = `${stderr}\n${stdout}`.match(WORK_LINE);
  const answer = stdout.split(WORK_LINE).at(-1) ?? "";
  return { seconds, workSeconds: work ? Number(work[1]) : undefined, peakBytes: tree.peakBytes, stdout: answer };
}
