import { setTimeout as sleep } from "node:timers/promises";
import { defineProgram } from "flintwork";

/** Each task's first attempt takes `seconds`. Returns where the winning attempts ran. */
export default defineProgram((sc, { tasks = "1", seconds = "0" }) =>
  sc
    .range(0, Number(tasks), 1, Number(tasks))
    .mapAsync(async () => {
      const { attemptNumber, executorId, signal } = sc.taskContext();
      console.log(`attempt ${attemptNumber} on ${executorId}`);
      if (attemptNumber === 0) await sleep(Number(seconds) * 1000, undefined, { signal });
      return { attemptNumber, executorId, machine: process.env.MACHINE ?? "lambda" };
    })
    .collect(),
);
