import { type ErrorInfo, FlintworkError } from "../../core/errors.ts";
import type { Blobs, CatalogService, SharedStore } from "../../core/ports.ts";
import type { CancelTarget, JobGraph } from "../../core/protocol/graph.ts";
import type { AssignedTask, TaskEnd } from "../../core/protocol/letters.ts";
import type { Contested, LogLine, Outcome, RequestId } from "../../core/protocol/runs.ts";
import type { AccumulatorValues, Payload } from "../../core/protocol/tasks.ts";
import type { Transfer } from "../../core/protocol/transfers.ts";
import type { BlockStore, Mention } from "../../core/runtime.ts";
import type { RunReader } from "../../state/run-store.ts";

/** Where one run's code is executed: a turn or a task at a time. Calls reject with `SandboxDiedError` once it is gone. */
export interface Sandbox {
  /** In the driver: settles one request, and runs the body until it blocks again. */
  turn(request: TurnRequest): Promise<Turn>;
  /** In the driver, begun between turns: runs a background step, while turns and other steps go on. */
  runStep(request: StepRequest): Promise<StepEnd>;
  /** In an executor. */
  runTask(request: TaskRequest): Promise<TaskResult>;
  /** Aborts the running task's signal. */
  interrupt(): void;
  /** Stops it at once, even in a busy loop. */
  close(): void;
}

/** The thread ran out of memory, was ended by the user's code, or was closed. */
export class SandboxDiedError extends FlintworkError {
  override name = "SandboxDiedError";

  constructor(
    message: string,
    readonly why: "memory" | "crash" | "closed",
  ) {
    super(message);
  }
}

export type SandboxFactory = (host: SandboxHost, heapMb: number) => Sandbox;

/** What the function around a sandbox does for it. */
export interface SandboxHost {
  readonly blobs: Blobs;
  readonly files: Blobs;
  /** These two are the driver's alone. */
  readonly shared?: SharedStore;
  readonly catalogs?: CatalogService;
  readonly blocks: BlockStore;
  readonly run: RunReader;
  readonly events: {
    log(line: LogLine): void;
    progress(recordsRead: number): void;
    /** Called at once, because a task that crashes cannot report later what it was reading. */
    reading?(inputFile: string | undefined): void;
  };
}

/** What the driver knows of a request that can now end. A step with no `value` or `error` is run to find out. */
export interface Settlement {
  readonly request: RequestId;
  /** A job's, which are still to be merged. */
  readonly results?: readonly Payload[];
  /** A background step's. */
  readonly value?: Payload;
  readonly error?: ErrorInfo;
}

/** In a retry, the outcome that an earlier run had. Unless it is kept, the request is settled anew. */
export interface Earlier {
  readonly outcome: Outcome;
  readonly keep: boolean;
}

export interface TurnRequest {
  /** How many outcomes are already recorded, and what the program had asked for by then. */
  readonly position: number;
  readonly fingerprint?: string;
  /** Absent on the first turn. */
  readonly settle?: Settlement;
  readonly earlier?: Earlier;
  readonly accumulators: AccumulatorValues;
  readonly now: number;
  /** Unique to this turn: where it stores large values. */
  readonly blobPrefix: string;
}

export interface StepRequest extends Pick<TurnRequest, "position" | "fingerprint" | "blobPrefix"> {
  readonly stepId: number;
}

export type StepEnd = ({ readonly value: Payload } | { readonly error: ErrorInfo }) & {
  readonly logs: readonly LogLine[];
};

/** `action` is absent for what the body asks for itself. */
export type ProgramRequest = Request & { readonly action?: number | undefined };

type Request =
  | { readonly type: "job"; readonly id: number; readonly graph: JobGraph; readonly fingerprint: string }
  | { readonly type: "step"; readonly id: number; readonly name: string; readonly atomic: boolean }
  | {
      readonly type: "delayedStep";
      readonly id: number;
      readonly name: string;
      readonly delaySeconds: number;
      readonly untilFree?: string | undefined;
      readonly waitsFor?: Contested | undefined;
    }
  | {
      readonly type: "backgroundStep";
      readonly id: number;
      readonly name: string;
      readonly callSite: string;
      /** How it ended under an older engine. It then does not run. */
      readonly carried?: Outcome["result"] | undefined;
    }
  /** An older engine made the save, and its tasks added this. */
  | { readonly type: "keptSave"; readonly callSite: string; readonly added: AccumulatorValues }
  | { readonly type: "overwrite"; readonly folder: string }
  /** `about` is a hash. */
  | (Mention & { readonly type: "mention"; readonly about?: string })
  | { readonly type: "cancel"; readonly target: CancelTarget }
  | { readonly type: "unpersist"; readonly rddId: number }
  | { readonly type: "warning"; readonly topic: string; readonly message: string }
  | { readonly type: "transfer"; readonly transfer: Transfer }
  | { readonly type: "temporary"; readonly folder: string };

export interface Turn {
  readonly outcome?: Outcome;
  /** Whether that is the outcome that an earlier run had. */
  readonly isAsBefore?: boolean;
  /** On the first turn of a run that an upload asked for: whether the program cannot see which upload that was. */
  readonly ignoresInput?: boolean;
  readonly requests: readonly ProgramRequest[];
  readonly fingerprint: string;
  readonly logs: readonly LogLine[];
  /** Present on the turn in which the program returned or threw. */
  readonly exit?: { readonly result: Payload } | { readonly error: ErrorInfo };
}

export interface TaskRequest {
  readonly task: AssignedTask;
  readonly executorId: string;
  readonly host: string;
  readonly memory: number;
  /** How many of the run's tasks can be running at once, at most. */
  readonly slots: number;
  /** A folder for this attempt alone, which need not exist yet. */
  readonly scratchDir: string;
}

export type TaskResult = Pick<TaskEnd, "reason" | "metrics" | "output">;
