import { UsageError } from "../../../core/errors.ts";
import { planRetry, type RetryOptions } from "../../client/retry-plan.ts";
import { pairs } from "../arguments.ts";
import type { CommandInput } from "../command-line.ts";
import { warn } from "../output.ts";
import { runAndPrint } from "./run.ts";

export async function retry(input: CommandInput): Promise<void> {
  const { operand, second: program, options, place } = input;
  if (options["keep-work"] && options.redo) throw new UsageError("Give --keep-work or --redo, not both.");
  const asked: RetryOptions = {
    program,
    earlierWork: options.redo ? "redo" : options["keep-work"] ? "keep" : undefined,
    conf: pairs("conf", options.conf),
    assets: options.asset,
    nodeModules: options["node-module"],
  };
  await runAndPrint(await planRetry(place, operand, asked, warn), input);
}
