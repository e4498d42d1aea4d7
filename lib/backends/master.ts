import { availableParallelism } from "node:os";
import { UsageError } from "../core/errors.ts";

export interface LocalMaster {
  readonly type: "local";
  readonly cores: number;
  readonly maxFailures: number;
}

export interface LocalClusterMaster {
  readonly type: "local-cluster";
  readonly executors: number;
  readonly cores: number;
  readonly memoryMb: number;
}

export interface AwsMaster {
  readonly type: "aws";
  readonly stack: string;
}

export type Master = LocalMaster | LocalClusterMaster | AwsMaster;

export const DEFAULT_MASTER = "local[*]";

const FORMS = "local, local[N], local[*], local[N,maxFailures], local-cluster[executors,cores,MiB] or aws://STACK";

/** Each core is a thread and each executor a process, so a typo could stall the machine. */
export const MAX_LOCAL_CORES = 1024;

/** Lambda's smallest function. */
const MIN_MEMORY_MB = 128;

export function parseMaster(url: string = DEFAULT_MASTER): Master {
  const refuse = (why: string): never => {
    throw new UsageError(`Cannot use the master ${JSON.stringify(url)}: ${why}.`);
  };
  const within = (what: string, text: string | undefined, min: number, max = Infinity): number => {
    if (Number(text) < min) refuse(`${what} must be at least ${min}`);
    if (Number(text) > max) refuse(`${what} must be at most ${max}`);
    return Number(text);
  };

  const local = /^local(?:\[\s*(\d+|\*)\s*(?:,\s*(\d+)\s*)?\])?$/.exec(url);
  if (local) {
    const [, cores = "1", maxFailures = "1"] = local;
    return {
      type: "local",
      cores: cores === "*" ? availableParallelism() : within("cores", cores, 1, MAX_LOCAL_CORES),
      maxFailures: within("maxFailures", maxFailures, 1),
    };
  }

  const cluster = /^local-cluster\[\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*\]$/.exec(url);
  if (cluster) {
    return {
      type: "local-cluster",
      executors: within("executors", cluster[1], 1, MAX_LOCAL_CORES),
      cores: within("cores", cluster[2], 1, MAX_LOCAL_CORES),
      memoryMb: within("MiB", cluster[3], MIN_MEMORY_MB),
    };
  }

  if (url.startsWith("aws://")) {
    const stack = /^aws:\/\/([A-Za-z][A-Za-z0-9-]{0,127})\/?$/.exec(url)?.[1];
    return { type: "aws", stack: stack ?? refuse("aws:// must be followed by the name of a CloudFormation stack") };
  }

  const manager = /^(?:(spark|mesos|simr|k8s):\/\/|(yarn)(?:$|-))/.exec(url);
  if (manager) {
    const name = manager[1] ?? manager[2];
    refuse(`${name} manages JVM executors. Use aws://STACK, which other machines join with "flintwork worker"`);
  }
  return refuse(`use ${FORMS}`);
}

export function urlOf(master: Master): string {
  switch (master.type) {
    case "local":
      return `local[${master.cores}${master.maxFailures > 1 ? `,${master.maxFailures}` : ""}]`;
    case "local-cluster":
      return `local-cluster[${master.executors},${master.cores},${master.memoryMb}]`;
    case "aws":
      return `aws://${master.stack}`;
  }
}

/** The settings that a master implies. They go beneath the user's own. */
export function masterConf(master: Master): Record<string, string> {
  switch (master.type) {
    case "local":
      return { "default.parallelism": String(master.cores), "task.maxFailures": String(master.maxFailures) };
    case "local-cluster":
      return { "default.parallelism": String(Math.max(2, master.executors * master.cores)) };
    case "aws":
      return {};
  }
}
