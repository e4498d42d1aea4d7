import { type Context, defineProgram } from "../../../lib/api/index.ts";
import type { JobGraph } from "../../../lib/core/protocol/graph.ts";
import { emptyMetrics, type TaskEndReason } from "../../../lib/core/protocol/tasks.ts";
import type { Sandbox } from "../../../lib/engine/replay/sandbox.ts";
import { type InThreadOptions, runInThread } from "../../../lib/tools/run-in-thread.ts";

/** `memory` is in bytes, and may be far below what the setting allows, so that small inputs spill. */
type Options = Pick<InThreadOptions, "memory" | "conf" | "blobs"> & {
  around?(request: object, runTask: () => Promise<TaskResult>): Promise<TaskResult>;
};
type TaskResult = Awaited<ReturnType<Sandbox["runTask"]>>;

/** The body's result, with the jobs that it ran what their tasks counted, and why any failed. The body is replayed. */
export async function observe<R>(body: (sc: Context) => R | Promise<R>, options: Options = {}) {
  const jobs: JobGraph[] = [];
  const failures: TaskEndReason[] = [];
  const warnings = new Set<string>();
  const metrics = emptyMetrics();
  const watch = (sandbox: Sandbox): Sandbox => ({
    async turn(request) {
      const turn = await sandbox.turn(request);
      for (const each of turn.requests) if (each.type === "job") jobs.push(each.graph);
      for (const each of turn.requests) if (each.type === "warning") warnings.add(each.message);
      return turn;
    },
    runStep: (request) => sandbox.runStep(request),
    async runTask(request) {
      const runTask = () => sandbox.runTask({ ...request, memory: options.memory ?? request.memory });
      const result = await (options.around?.(request, runTask) ?? runTask());
      for (const [name, amount] of Object.entries(result.metrics ?? {})) metrics[name] += amount;
      for (const { message } of result.output?.warnings ?? []) warnings.add(message);
      if (result.reason.type !== "Success") failures.push(result.reason);
      return result;
    },
    interrupt: () => sandbox.interrupt(),
    close: () => sandbox.close(),
  });
  // A queue saves a round of the scheduler for each task.
  const conf = { "default.parallelism": 3, "task.queueTime": "2s", ...options.conf };
  const result = (await runInThread(defineProgram(body), { ...options, conf, watch })) as R;
  const edges = jobs.flatMap((job) => job.rdds.flatMap((rdd) => rdd.dependencies));
  const shuffles = new Set(edges.flatMap((edge) => (edge.type === "shuffle" ? [edge.shuffleId] : []))).size;
  return { result, jobs, shuffles, metrics, failures, warnings: [...warnings] };
}

export async function run<R>(body: (sc: Context) => R | Promise<R>, options?: Options) {
  return (await observe(body, options)).result;
}

export function upTo(length: number) {
  return Array.from({ length }, (_, index) => index);
}
