import type { Throughput } from "../../../lib/backends/aws/table-throughput.ts";
import { addUsage, noUsage } from "../../../lib/core/protocol/usage.ts";
import { type CostLine, costOf } from "../../../lib/tools/history/cost.ts";
import { FUNCTIONS } from "../world/deployment.ts";
import { dollars, type Figure, percent, play } from "./workload.ts";

/** One stage, with `tasksEach` tasks for each executor. */
export async function throughput(
  maxExecutors: number,
  taskMs: number,
  tasksEach: number,
  throughput?: Throughput,
): Promise<Figure[]> {
  const tasks = maxExecutors * tasksEach;
  const warnings: string[] = [];
  let [cpuMs, endedAt] = [0, 0];
  const { around, table, blobs, executors, account } = await play({
    scene: maxExecutors > 1000 || throughput ? "alike" : "wide",
    size: tasks,
    executors: maxExecutors,
    taskMs,
    throughput,
    onSchedulerCpu: (ms) => {
      cpuMs += ms;
    },
    watch: (cloud, audit) => {
      cloud.onRunEnded.push(() => {
        endedAt = cloud.around.timeline.now;
      });
      audit.onFact.push((fact) => fact.type === "Warned" && warnings.push(fact.message));
    },
  });
  const usage = Object.values(around.usage).reduce((sum, each) => addUsage(sum, each), noUsage());
  const { lines } = costOf(usage);
  const sum = (chosen: (line: CostLine) => boolean): number =>
    lines.filter(chosen).reduce((total, line) => total + line.dollars, 0);
  const onExecutors = sum(({ item }) => item === "executor GB-seconds");
  const onControl = sum(() => true) - onExecutors;
  const slotSeconds = usage.executorGbSeconds / (FUNCTIONS.executor.memoryMb / 1024);
  const limits = Object.entries({
    ...table.limits,
    bucketReads: blobs.limits.reads,
    bucketWrites: blobs.limits.writes,
  });

  return [
    ["From submission to the end", `${(endedAt / 1000).toFixed(1)} s`],
    ["Executors at the peak", String(executors.peak)],
    ["Billed executor time spent in tasks", percent((tasks * taskMs) / 1000 / slotSeconds)],
    ["Executors' cost", dollars(onExecutors)],
    ["All other cost", `${dollars(onControl)}, ${percent(onControl / onExecutors)} of that`],
    ...lines.slice(1).map((line): Figure => [`  ${line.service} ${line.item}`, dollars(line.dollars)]),
    ["The scheduler's CPU time", `${(cpuMs / 1000).toFixed(1)} s`],
    ...limits.map(
      ([name, { peak, limit, refusals }]): Figure => [
        `Peak ${name} a second`,
        `${peak} of ${limit}, ${refusals} refused`,
      ],
    ),
    ["Invocations throttled", String(account.throttles)],
    ["Largest item", `${(table.largestItem / 1024).toFixed(0)} KB`],
    ...warnings.map((message): Figure => ["Warning", message]),
  ];
}
