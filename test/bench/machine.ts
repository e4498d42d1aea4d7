import { readFileSync } from "node:fs";
import { cpus, machine, release, totalmem, type } from "node:os";

if (process.platform !== "linux") throw new Error("The benchmarks need Linux, for /proc and taskset.");

/** The cores that this process may use, from a list such as `0-3,8`. */
const CORES = (readFileSync("/proc/self/status", "utf8").match(/^Cpus_allowed_list:\s+(\S+)/m)?.[1] ?? "")
  .split(",")
  .flatMap((range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });

export function pinToTwoCores(argv: readonly string[]): readonly string[] {
  return CORES.length > 2 ? ["taskset", "--cpu-list", CORES.slice(0, 2).join(), ...argv] : argv;
}

export function describeMachine(): string {
  const cores = `${Math.min(2, CORES.length)} of ${cpus().length} cores`;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cpus()[0]?.model} (${cores}), ${memory}, ${type()} ${release()} ${machine()}, Node ${process.versions.node}`;
}
