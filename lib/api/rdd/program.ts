import type { StandardSchemaV1 } from "@standard-schema/spec";
import { checkFunctions } from "../../core/checks.ts";
import { UsageError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { throwIfUnheard } from "./action-result.ts";
import { Context } from "./context.ts";
import { ignoresArg } from "./ignored-args.ts";
import { ProgramState } from "./program-state.ts";
import type { Views } from "./views.ts";

/** A program's arguments as they were given. */
export type Args = Readonly<Record<string, string>>;

/** What `defineProgram` returns, for a file to export as its default. */
export interface Program<R = unknown> {
  readonly kind: "flintwork.program";
  run(sc: Context, args: Args): Promise<R>;
  /** @internal */
  ignores?(args: Args, name: string): boolean;
}

/** Defines a program. What `body` returns is the run's result. */
export function defineProgram<R>(body: (sc: Context, args: Args) => R | Promise<R>): Program<R>;
/** Defines a program whose arguments are validated and typed by a Standard Schema, such as zod's. */
export function defineProgram<S extends StandardSchemaV1, R>(
  options: { readonly args: S },
  body: (sc: Context, args: StandardSchemaV1.InferOutput<S>) => R | Promise<R>,
): Program<R>;
export function defineProgram(first: unknown, second?: unknown): Program {
  const body = (second ?? first) as (sc: Context, args: unknown) => unknown;
  checkFunctions("defineProgram", body);
  const schema = (first as { args?: StandardSchemaV1 } | undefined)?.args;
  if (second !== undefined && !("~standard" in Object(schema))) {
    throw new UsageError("defineProgram({ args }, body) needs args to be a Standard Schema, such as z.object({ … })");
  }
  return {
    kind: "flintwork.program",
    run: async (sc, args) => body(sc, schema ? await validate(schema, args) : args),
    ignores: (args, name) => ignoresArg(body, schema, args, name),
  };
}

/** Runs a program's body against a runtime, with state that no other execution shares. */
export async function startProgram(
  defaultExport: unknown,
  runtime: Runtime,
  views: Views,
  args: Args,
): Promise<unknown> {
  const program = defaultExport as Program | undefined;
  if (program?.kind !== "flintwork.program") {
    throw new UsageError(
      "The file's default export is not a program. Write: export default defineProgram(async (sc) => …)",
    );
  }
  const state = new ProgramState(runtime, views);
  const result = await program.run(new Context(state), { ...args });
  throwIfUnheard(state.failures);
  state.hasReturnedClean = state.failures.length === 0;
  return result;
}

async function validate(schema: StandardSchemaV1, args: Args): Promise<unknown> {
  const result = await schema["~standard"].validate(args);
  if (!result.issues) return result.value;
  const problems = result.issues.map(({ path = [], message }) => {
    const name = path.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
    if (name === "") return message;
    return Object.hasOwn(args, name) || path.length > 1 ? `${name}: ${message}` : `${name} is missing`;
  });
  throw new UsageError(`The program's arguments are not valid: ${problems.join("; ")}`);
}
