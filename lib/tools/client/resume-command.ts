import { shownArgs } from "../../core/credentials.ts";
import type { RunSpec } from "../../core/protocol/runs.ts";

/** The command that resumes an interrupted run, in the folder that it was started from. */
export function resumeCommand({ id, program, entry = program, args, retries }: RunSpec): string {
  const given = Object.entries(shownArgs(args)).flatMap(([name, value]) => ["--arg", `${name}=${value}`]);
  const words = retries === undefined ? ["run", entry, "--id", id, ...given] : ["retry", retries];
  return ["flintwork", ...words].map(forShell).join(" ");
}

/** A run that died before it stored its spec has nothing to resume, and its id is free to start it afresh. */
export function wasInterrupted(id: string, spec: RunSpec | undefined): string {
  return `Run ${id} was interrupted. To resume it: ${spec ? resumeCommand(spec) : `run its program again with --id ${id}`}`;
}

function forShell(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
