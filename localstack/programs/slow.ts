import { setTimeout as sleep } from "node:timers/promises";
import { defineProgram } from "flintwork";

/** A task's first `attempts` take `seconds` each, or with `crash` take their executor down. Returns the winners. */
export default defineProgram((sc, { tasks = "1", seconds = "0", attempts = "1", crash }) =>
  sc
    .range(0, Number(tasks), 1, Number(tasks))
    .mapAsync(async () => {
      const { attemptNumber, executorId, signal } = sc.taskContext();
      console.log(`attempt ${attemptNumber} on ${executorId}`);
      if (attemptNumber < Number(attempts)) {
        if (crash) process.kill(process.pid, "SIGKILL");
        await sleep(Number(seconds) * 1000, undefined, { signal });
      }
      return { attemptNumber, executorId, machine: process.env.MACHINE ?? "lambda" };
    })
    .collect(),
);
