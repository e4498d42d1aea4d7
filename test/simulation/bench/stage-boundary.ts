import { type Figure, play, quantile } from "./workload.ts";

const STAGES = 200;

/** The time from the end of a stage's last task to the start of the next stage's tasks, on 8 warm executors. */
export async function stageBoundary(): Promise<Figure[]> {
  const starts: number[][] = Array.from({ length: STAGES }, () => []);
  const lastEnds: number[] = [];
  await play({
    scene: "deep",
    size: STAGES,
    executors: 8,
    taskMs: 200,
    watch: ({ onTask, around: { timeline } }) =>
      onTask.push((_, { task }, result) => {
        const stage = Number.parseInt(task.taskSetId, 10);
        if (result) lastEnds[stage] = timeline.now;
        else starts[stage]?.push(timeline.now);
      }),
  });
  const figure = (name: string, pick: (...times: number[]) => number): Figure => {
    const gaps = starts.slice(1).map((times, stage) => pick(...times) - (lastEnds[stage] ?? NaN));
    return [name, `${quantile(gaps, 0.5).toFixed(0)} ms median, ${quantile(gaps, 0.95).toFixed(0)} ms at 95%`];
  };
  return [figure("To the next stage's first task", Math.min), figure("To its last task", Math.max)];
}
