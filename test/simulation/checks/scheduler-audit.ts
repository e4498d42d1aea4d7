import type { Capacity } from "../../../lib/core/ports.ts";
import type { SchedulerFact } from "../../../lib/core/protocol/facts.ts";
import type { Surroundings } from "../world/surroundings.ts";

interface SetRecord {
  readonly stageId: number;
  readonly winners: Set<number>;
  readonly size: number;
  active: boolean;
}

interface AttemptRecord {
  readonly set: SetRecord;
  readonly index: number;
  readonly partition: number;
  readonly executorId: string;
  /** What its sandbox really did. */
  ran?: "begun" | "succeeded";
  ended?: boolean;
}

export class RunRecord {
  readonly sets = new Map<string, SetRecord>();
  /** By stage. */
  readonly latestSets = new Map<number, SetRecord>();
  readonly attempts = new Map<number, AttemptRecord>();
  /** `stage partition executor` for each recorded success. */
  readonly successes = new Set<string>();
  notices = 0;
  phase: "waiting" | "admitted" | "removed" = "waiting";
}

/** Follows the scheduler's committed facts with books of its own, which share no code with the scheduler. */
export class SchedulerAudit {
  readonly runs = new Map<string, RunRecord>();
  readonly executors = new Map<string, "requested" | "live" | "removed">();
  private readonly launched = new Set<string>();
  private readonly admitted = new Set<string>();

  constructor(
    private readonly around: Surroundings,
    private readonly capacity: Capacity,
  ) {}

  follow(fact: SchedulerFact): void {
    const require = (holds: unknown, otherwise: string): void =>
      this.around.check(holds, () => `${otherwise}: ${JSON.stringify(fact).slice(0, 300)}`);
    if (fact.type === "RunQueued") {
      require(!this.runs.has(fact.runId), "a run was queued twice");
      this.runs.set(fact.runId, new RunRecord());
    } else if (fact.type === "ExecutorRequested") {
      require(!this.executors.has(fact.executorId), "an executor's id was used twice");
      this.executors.set(fact.executorId, "requested");
      require(this.launched.add(fact.executorId).size <= this.capacity.maxExecutors, "more than maxExecutors exist");
    } else if (fact.type === "ExecutorAdded") {
      const expected = fact.info.standalone ? undefined : "requested";
      require(this.executors.get(fact.executorId) === expected, "an executor was added twice, or came back");
      this.executors.set(fact.executorId, "live");
    } else if (fact.type === "ExecutorRemoved") {
      this.executors.set(fact.executorId, "removed");
      this.launched.delete(fact.executorId);
    }
    const run = "runId" in fact && fact.runId !== undefined && this.runs.get(fact.runId);
    if (run) this.followRun(run, fact, require);
  }

  private followRun(run: RunRecord, fact: SchedulerFact, require: (holds: unknown, otherwise: string) => void): void {
    const set = "taskSetId" in fact ? run.sets.get(fact.taskSetId) : undefined;
    switch (fact.type) {
      case "RunAdmitted":
        run.phase = "admitted";
        require(this.admitted.add(fact.runId).size <= this.capacity.maxActiveRuns, "too many runs are active");
        return;
      case "RunParked":
        if (fact.bookmark === undefined) this.admitted.add(fact.runId);
        else this.admitted.delete(fact.runId);
        return;
      case "RunRemoved":
        run.phase = "removed";
        this.admitted.delete(fact.runId);
        return;
      case "DriverRung":
        if (fact.withLetter) run.notices++;
        return;
      case "TaskSetAdded": {
        const { id, stageId, partitions } = fact.taskSet;
        require(!run.sets.has(id), "a task set was added twice");
        require(!run.latestSets.get(stageId)?.active, "a stage has two active sets");
        const added = { stageId, winners: new Set<number>(), size: partitions.length, active: true };
        run.sets.set(id, added);
        run.latestSets.set(stageId, added);
        return;
      }
      case "TaskSetEnded":
        require(set?.active, "a task set ended twice");
        require(fact.ending.type !== "Succeeded" || set?.winners.size === set?.size, "a set succeeded with gaps");
        if (set) set.active = false;
        return;
      case "PartitionCompleted":
        set?.winners.add(fact.index);
        return;
      case "TaskLaunched":
        require(run.phase === "admitted" && set?.active, "a task of a zombie set or an inactive run was launched");
        require(!set?.winners.has(fact.index), "a finished task was launched");
        require(!run.attempts.has(fact.taskId), "a task id was used twice");
        require(this.executors.get(fact.executorId) === "live", "a task was given to an executor that is not there");
        if (set) run.attempts.set(fact.taskId, { ...fact, set });
        return;
      case "TaskEnded": {
        const attempt = run.attempts.get(fact.taskId);
        require(attempt && !attempt.ended, "an attempt ended twice");
        if (!attempt) return;
        attempt.ended = true;
        require(!fact.counted || fact.ran || attempt.ran, "a task was charged with a failure before it began");
        if (fact.reason.type !== "Success") return;
        require(attempt.ran === "succeeded", "an attempt that did not succeed won");
        require(this.executors.get(attempt.executorId) === "live", "a lost executor's result counted");
        require(!attempt.set.winners.has(attempt.index), "a partition has two winners");
        attempt.set.winners.add(attempt.index);
        run.successes.add(`${attempt.set.stageId} ${attempt.partition} ${attempt.executorId}`);
      }
    }
  }
}
