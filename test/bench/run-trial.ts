import { checkAnswer, summariseLines } from "./answers.ts";
import type { Engine } from "./engines.ts";
import { type Measurement, measure, withScratch } from "./measure.ts";
import { megabytes, seconds } from "./report.ts";
import type { Workload } from "./workloads.ts";

/** Runs a workload once. Saved output is read after the clock has stopped. */
export function runTrial(engine: Engine, workload: Workload, input: string): Promise<[Measurement, answer: unknown]> {
  return withScratch(async (scratch) => {
    const output = `${scratch}/output`;
    const measurement = await measure(engine.command({ workload, input, output, scratch }), scratch);
    return [measurement, workload.saves ? await summariseLines(output) : JSON.parse(measurement.stdout)];
  });
}

/** Runs a workload once and prints how it went. A failure or a wrong answer gives no figure, and exit status 1. */
export async function checkedTrial(
  engine: Engine,
  workload: Workload,
  input: string,
  expected: unknown,
): Promise<Measurement | undefined> {
  const label = `${workload.name} (${workload.size.toLocaleString("en")}) on ${engine.name}`;
  try {
    const [measurement, answer] = await runTrial(engine, workload, input);
    checkAnswer(answer, expected);
    const work = measurement.workSeconds ? ` (${seconds(measurement.workSeconds)} without start-up)` : "";
    console.error(`${label}: ${seconds(measurement.seconds)}${work}, ${megabytes(measurement.peakBytes)}`);
    return measurement;
  } catch (error) {
    console.error(`${label} FAILED: ${(error as Error).message}`);
    process.exitCode = 1;
    return undefined;
  }
}
