import type { Conf, PoolSpec } from "../conf/settings.ts";
import type { ErrorInfo } from "../errors.ts";
import type { BookmarkHold } from "../holdings.ts";
import type { JobProperties, RddInfo } from "./graph.ts";
import type { ExecutorInfo, Heartbeat, TaskEnd } from "./letters.ts";
import type { Contested, Interruption, LogLine, RequestId, RunEnding, RunSpec } from "./runs.ts";
import type { AccumulatorValues, Locality, LossCause, Payload, TaskSet, TaskSetEnding, TaskSuccess } from "./tasks.ts";
import type { Transfer } from "./transfers.ts";
import type { Usage } from "./usage.ts";
import type { RunWarning } from "./warnings.ts";
import type { AskedWork, DoneWork, Kept, KeptStage, WorkOutcome } from "./work.ts";

type Fact<Type extends string, Fields = unknown> = Readonly<{ type: Type } & Fields>;

export interface StageInfo {
  readonly id: number;
  /** The method that ends the stage: the shuffling transformation, or the action. */
  readonly name: string;
  readonly callSite: string;
  readonly rddId: number;
  readonly numTasks: number;
  readonly parentIds: readonly number[];
  /** The shuffle that it writes. Absent for a result stage. */
  readonly shuffleId?: number;
}

export interface JobInfo {
  readonly id: number;
  readonly name: string;
  readonly callSite: string;
  readonly properties: JobProperties;
  readonly partitions: readonly number[];
  /** Every stage of the job, skipped ones too, parents first. The last is the result stage, unless it has `measured`. */
  readonly stageIds: readonly number[];
  /** The map stages that a job ends with, if it only measures their output. */
  readonly measured?: readonly number[];
  /** How many outcomes the program had been given when it submitted the job. */
  readonly position: number;
  readonly fingerprint: string;
}

/** What a run's driver records. Replaying these rebuilds its state. */
export type RunFact =
  | Fact<"RunSubmitted", { spec: RunSpec }>
  /** `of` is the run being retried, and `keptUntil` is when that run's work expires. A history leaves `done` out. */
  | Fact<
      "RetryBegan",
      {
        of: string;
        hasNewCode: boolean;
        hasExpired: boolean;
        done?: DoneWork;
        temporaries: readonly string[];
        keptUntil?: number;
      }
    >
  | Fact<"RunStarted">
  /** The run restarted under a newer engine. The program's earlier requests are forgotten, and job ids start again. */
  | Fact<"RunRestarted", { spec: RunSpec }>
  | Fact<"RunResumed", { interruption: Interruption }>
  | Fact<"NoticesRead", { through: number }>
  | Fact<"LetterSent">
  | Fact<"TurnStarted">
  /** The program was given the outcome of `settled`, or was started, and ran until it blocked. */
  | Fact<"TurnEnded", { settled?: RequestId; fingerprint: string }>
  /** The same turn, recorded by the keys that a retry looks its work up with. */
  | Fact<
      "WorkNoted",
      {
        settled?: { request: RequestId; outcome: WorkOutcome };
        asked: readonly AskedWork[];
        history: string;
        actions?: ReadonlyMap<number, string>;
      }
    >
  /** A kept job brings the updates of its result tasks, and by shuffle those of its maps whose output is gone. */
  | Fact<
      "WorkKept",
      {
        kept: Kept;
        stages?: readonly KeptStage[];
        added?: AccumulatorValues;
        counted?: ReadonlyMap<number, ReadonlyMap<number, AccumulatorValues>>;
      }
    >
  | Fact<"ProgramLogged", { lines: readonly LogLine[] }>
  | Fact<"Warned", RunWarning>
  /** A save has begun that is to replace all of this folder. */
  | Fact<"OverwriteBegan", { folder: string }>
  /** One that `isKept` was made by an earlier run, and this retry has not made it again. */
  | Fact<"Transferred", { transfer: Transfer; isKept?: boolean }>
  | Fact<"StepRequested", { stepId: number; name: string; atomic: boolean }>
  /** The step is requested once `dueAt` has passed. */
  | Fact<
      "StepDelayed",
      {
        stepId: number;
        name: string;
        dueAt: number;
        delaySeconds: number;
        untilFree?: string | undefined;
        /** To be shown. It is absent when the same step is delayed again. */
        waitsFor?: Contested | undefined;
      }
    >
  /** The run has nothing to do but wait for this bookmark. If `bookmark` is absent, the run has resumed. */
  | Fact<"Parked", { bookmark?: string | undefined }>
  /** The program cannot see which upload started it. */
  | Fact<"InputIgnored">
  /** Only engine 2 recorded this. */
  | Fact<"BatchHeld", { hold: BookmarkHold }>
  | Fact<"BackgroundStepRequested", { stepId: number; name: string; callSite: string }>
  /** These two are of background steps alone. */
  | Fact<"StepStarted", { stepId: number }>
  | Fact<"StepEnded", { stepId: number; value?: Payload; error?: ErrorInfo }>
  | Fact<"TemporaryDeclared", { folder: string }>
  /** `rdds` and `stages` hold only what is new or changed. */
  | Fact<"JobStarted", { job: JobInfo; rdds: readonly RddInfo[]; stages: readonly StageInfo[] }>
  /** By the id of each stage that the job is waiting for, the stages that wait for it. */
  | Fact<"StagesAwaited", { jobId: number; waiters: ReadonlyMap<number, ReadonlySet<number>> }>
  | Fact<"StageSubmitted", { stageId: number; attempt: number; jobId: number; numTasks: number }>
  | Fact<"TasksSucceeded", { stageId: number; successes: readonly TaskSuccess[] }>
  /** Successes that were reported after the stage had been stopped. */
  | Fact<"TasksSalvaged", { stageId: number; successes: readonly TaskSuccess[] }>
  | Fact<"StageCompleted", { stageId: number; attempt: number; failure?: string }>
  | Fact<"FetchFailureTallied", { stageId: number; shuffleId: number; mapIndex?: number }>
  | Fact<"MapOutputLost", { shuffleId: number; mapIndex: number }>
  | Fact<"CacheDropped", { executorId?: string; rddId?: number }>
  | Fact<"GroupClosed", { group: string }>
  | Fact<"JobEnded", { jobId: number; error?: ErrorInfo; cancelled?: boolean; kept?: boolean }>
  /** The run will end this way once nothing is left that must finish first. */
  | Fact<"EndingChosen", { ending: RunEnding }>
  /** The driver asked the scheduler to stop the run's tasks and forget it, and then heard that it had. */
  | Fact<"RemovalRequested">
  | Fact<"RemovalConfirmed">
  | Fact<"UsageRecorded", { usage: Usage }>
  /** With `keptUntil`, its scratch data is left for a retry. */
  | Fact<"RunEnded", { ending: RunEnding; keptUntil?: number }>;

export type Bottleneck = "table" | "scheduler";
/** What holds a run to fewer executors than it could use. */
export type Limit = Bottleneck | "quota";

export type RemovalCause = LossCause | "idle" | "left" | "excluded" | "restart";

type OfRun<Type extends string, Fields = unknown> = Fact<Type, { runId: string } & Fields>;
type OfSet<Type extends string, Fields = unknown> = OfRun<Type, { taskSetId: string } & Fields>;
type OfExecutor<Type extends string, Fields = unknown> = Fact<Type, { runId?: string; executorId: string } & Fields>;

/** What the scheduler records. Replaying these rebuilds its state. */
export type SchedulerFact =
  | Fact<"LettersRead", { through: ReadonlyMap<string, number> }>
  | Fact<"SendersForgotten", { senders: readonly string[] }>
  | Fact<"TimerSet", { dueAt?: number }>
  | Fact<"WatchEnded", { creditMs: number }>
  | Fact<"AccountCrowded", { maxExecutors: number }>
  /** `maxExecutors` is infinite until the overload has lasted. */
  | Fact<"Overloaded", { bottleneck: Bottleneck; maxExecutors: number }>
  | OfRun<"RunQueued", { conf: Conf; pools?: readonly PoolSpec[]; group?: string | undefined }>
  | OfRun<"RunAdmitted">
  | OfRun<"RunParked", { bookmark?: string | undefined }>
  | OfRun<"RunHalted">
  | OfRun<"RunRemoved">
  /** The run's driver was woken: to read a new letter, or in case it had died. */
  | OfRun<"DriverRung", { withLetter: boolean }>
  | OfRun<"DriverUsageNoted", { usage: Usage }>
  | OfRun<"UsageRecorded", { usage: Usage }>
  | OfRun<"Warned", { topic: "starvation" | "pool" | "concurrency" | Limit; message: string }>
  | OfRun<"PoolCreated", { pool: PoolSpec }>
  | OfRun<"RddUnpersisted", { rddId: number }>
  | OfRun<"TaskSetAdded", { taskSet: TaskSet }>
  /** The set is now a zombie, as Spark calls it: it launches no more tasks, though some may still be running. */
  | OfSet<"TaskSetEnded", { ending: TaskSetEnding }>
  | OfSet<"TaskSetRemoved">
  | OfSet<"TaskSetStuck", { since?: number }>
  | OfSet<"LocalityChanged", { levels: readonly Locality[]; level: Locality; since: number }>
  | OfSet<"PartitionCompleted", { index: number }>
  | OfSet<"TaskSpeculatable", { index: number }>
  | OfSet<
      "TaskLaunched",
      {
        taskId: number;
        index: number;
        partition: number;
        attempt: number;
        executorId: string;
        locality: Locality;
        speculative: boolean;
      }
    >
  | OfRun<"TaskStarted", { taskId: number; startedAt: number }>
  | OfRun<"TaskStopRequested", { taskId: number; stop: "kill" | "recall"; why: string }>
  /** `counted` says that it counts toward `task.maxFailures`. */
  | OfRun<"TaskEnded", TaskEnd & { counted: boolean }>
  | OfExecutor<"ExecutorRequested", { shard: number }>
  | OfExecutor<"ExecutorAdded", { info: ExecutorInfo }>
  /** A registered executor begins to serve a run. `ExecutorAdded` with a `runId` says the same. */
  | OfRun<"ExecutorBound", { executorId: string; info: ExecutorInfo }>
  | OfRun<"ExecutorUnbound", { executorId: string }>
  | OfExecutor<"ExecutorDraining">
  | OfExecutor<"ExecutorRemoved", { cause: RemovalCause }>
  | Fact<"HeartbeatsSeen", { runId?: string; heartbeats: readonly Heartbeat[] }>;

/** A run's history is its driver's facts and the scheduler's facts about it, without the bulk of tasks' outputs. */
export type HistoryEvent = (RunFact | SchedulerFact) & { readonly at: number };
