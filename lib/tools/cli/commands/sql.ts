import { text } from "node:stream/consumers";
import { FlintworkError } from "../../../core/errors.ts";
import type { CommandInput } from "../command-line.ts";
import { catchInterrupts } from "../interrupts.ts";
import { asker } from "../prompt/ask.ts";
import { openPrompt } from "../prompt/prompt.ts";
import { splitStatements } from "../prompt/statements.ts";

export async function sql(input: CommandInput): Promise<void> {
  const ask = asker(input);
  if (!input.operand && process.stdin.isTTY) return openPrompt(ask, catchInterrupts().first);
  const { statements, rest } = splitStatements(input.operand || (await text(process.stdin)));
  const interrupts = catchInterrupts();
  for (const statement of rest ? [...statements, rest.trim()] : statements) {
    if (interrupts.first.aborted) throw new FlintworkError("Interrupted");
    await ask(statement, interrupts).catch((error) => {
      // Ctrl-C reaches esbuild too, which then fails in its own words.
      throw interrupts.first.aborted && !(error instanceof FlintworkError) ? new FlintworkError("Interrupted") : error;
    });
  }
}
