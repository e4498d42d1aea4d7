import type { StageInfo } from "../../core/protocol/facts.ts";
import { emptyMetrics, type Skipped, type TaskMetrics } from "../../core/protocol/tasks.ts";
import { noTasks, type StageAttemptView, type StageStatus, type TaskView } from "./views.ts";

/** A stage over all its attempts. It has no name until the driver's word of it arrives. */
export class StageView {
  name = "";
  callSite = "";
  numTasks = 0;
  parentIds: readonly number[] = [];
  rddId?: number;
  /** Absent for a result stage. */
  shuffleId?: number;
  pool?: string;
  status: StageStatus = "pending";
  readonly attempts: StageAttemptView[] = [];
  readonly tasks: TaskView[] = [];
  readonly counts = noTasks();
  /** The attempt whose output counts, by partition. */
  readonly winners = new Map<number, TaskView>();
  /** The winners' totals, so that a retry's rows are not counted twice. */
  readonly metrics = emptyMetrics();
  /** The tasks that a retry took from an earlier run, and the input that those left out. */
  reused: { readonly tasks: number; readonly skipped?: Skipped | undefined } = { tasks: 0 };
  /** The attempt whose failure failed the stage. */
  fatalTask?: TaskView;
  /** What the newest task set has yet to compute. */
  #missing?: Set<number>;
  readonly #tried = new Set<number>();

  constructor(readonly id: number) {}

  /** Partitions that need no more work, out of `numTasks`. */
  get done(): number {
    if (this.status === "succeeded") return this.numTasks;
    return this.#missing ? this.numTasks - this.#missing.size : this.reused.tasks;
  }

  describe(info: StageInfo): void {
    this.name = info.name;
    this.callSite = info.callSite;
    this.numTasks = info.numTasks;
    this.parentIds = info.parentIds;
    this.rddId = info.rddId;
    this.shuffleId = info.shuffleId;
  }

  reuse(reused: StageView["reused"]): void {
    this.reused = reused;
    if (reused.tasks >= this.numTasks) this.status = "reused";
  }

  expect(partitions: readonly number[]): void {
    this.#missing = new Set(partitions);
    this.numTasks = Math.max(this.numTasks, partitions.length);
  }

  hasTried(partition: number): boolean {
    return this.#tried.has(partition);
  }

  taskEnded(task: TaskView): void {
    if (task.status !== "returned") this.#tried.add(task.partition);
    if (task.status !== "succeeded" || !this.#missing?.delete(task.partition)) return;
    this.#count(this.winners.get(task.partition), -1);
    this.#count(task, 1);
    this.winners.set(task.partition, task);
  }

  #count(task: TaskView | undefined, sign: 1 | -1): void {
    const metrics = task?.metrics ?? {};
    for (const key in metrics)
      this.metrics[key as keyof TaskMetrics] += sign * (metrics[key as keyof TaskMetrics] ?? 0);
  }
}
