import { DEFAULT_CONF } from "../conf/parse-conf.ts";
import { emptyLedger } from "./work.ts";

/** A stored object. It has the shape of the format that wrote it, so today's types do not describe it. */
type Stored = Record<string, unknown>;

/** What a reader says that it is reading. A letter is a list of `news`, and an archive a list of `historyEntry`. */
export type RecordKind =
  | "spec"
  | "summary"
  | "outcome"
  | "taskSetRecord"
  | "entry"
  | "historyEntry"
  | "news"
  | "message"
  | "runState"
  | "schedulerState";

/** A record, or an object that records hold. Each is named for its type. */
type Part =
  | RecordKind
  | "conf"
  | "fact"
  | "command"
  | "activeJob"
  | "stage"
  | "shuffle"
  | "scheduledRun"
  | "taskSetManager"
  | "taskState"
  | "taskInfo"
  | "executorState";

/** The fields that hold other parts: one, a list or a map of them. Fields have the names of the current format. */
const HOLDS: { readonly [P in Part]?: Readonly<Record<string, Part>> } = {
  spec: { conf: "conf" },
  entry: { facts: "fact", commands: "command" },
  historyEntry: { events: "fact" },
  fact: { spec: "spec", conf: "conf" },
  command: { submission: "news", notice: "news", outcome: "outcome" },
  news: { conf: "conf" },
  runState: { spec: "spec", jobs: "activeJob", stages: "stage", shuffles: "shuffle" },
  schedulerState: { runs: "scheduledRun", executors: "executorState" },
  scheduledRun: { conf: "conf", taskSets: "taskSetManager", attempts: "taskInfo" },
  taskSetManager: { tasks: "taskState" },
};

/**
 * For each part that changed, the fields to set, given the part as it was. It applies wherever that part is stored:
 *
 *     runState: () => ({ warnings: [] }),
 *     fact: ({ type }) => (type === "JobEnded" ? { skipped: 0 } : {}),
 */
type Upgrade = { readonly [P in Part]?: (old: Stored) => Stored };

/** Keyed by the format that each upgrades from. Never change one that has been released. */
const UPGRADES: Readonly<Record<number, Upgrade>> = {
  1: {
    stage: () => ({ fetchFailures: new Map() }),
    spec: () => ({ engine: 1 }),
    runState: () => ({
      ledger: emptyLedger(),
      backgroundSteps: new Map(),
      delayedSteps: new Map(),
      warnings: [],
    }),
  },
  2: {
    taskSetRecord: () => ({ engine: 2 }),
    runState: ({ ledger }) => ({ ledger: { ...(ledger as Stored), actions: new Map() }, batches: undefined }),
  },
};

/** Brings a value that has just been read, in format `version`, to the current format. It changes it in place. */
export function upgrade(value: unknown, kind: RecordKind, version: number): void {
  const due: Upgrade[] = [];
  for (let from = version, next = UPGRADES[from]; next; next = UPGRADES[++from]) due.push(next);
  upgradeAll(value, kind, due);
}

/** An item that only points to its record, with `$object`, is left as it is. */
function upgradeAll(value: unknown, part: Part, due: readonly Upgrade[]): void {
  if (Array.isArray(value) || value instanceof Map) {
    for (const each of value.values()) upgradeAll(each, part, due);
  } else if (typeof value === "object" && value !== null && !("$object" in value)) {
    const stored = value as Stored;
    for (const step of due) Object.assign(stored, step[part]?.(stored));
    // Settings are stored parsed, so a run lacks those that are newer than it is.
    if (part === "conf") Object.assign(stored, { ...DEFAULT_CONF, ...stored });
    const held = HOLDS[part];
    for (const field in held) upgradeAll(stored[field], held[field] as Part, due);
  }
}
