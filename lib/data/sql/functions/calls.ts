// DuckDB calls a function with up to 2,048 rows at a time, on JavaScript's thread, and waits for their results.
import { AsyncResource } from "node:async_hooks";
import { isDeepStrictEqual } from "node:util";
import type * as Api from "@duckdb/node-api";
import { messageOf, PermanentError, UsageError } from "../../../core/errors.ts";
import { preview } from "../../../core/preview.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import { nullableConverter } from "../js-values.ts";
import { resultConverter, WrongResult } from "./result-values.ts";
import type { UserFunction } from "./user-function.ts";

/** As the function declares them. A vector's own type does not tell JSON from text. */
export interface DeclaredTypes {
  readonly parameterTypes: readonly Api.DuckDBType[];
  readonly returnType: Api.DuckDBType;
}

export type Batch = (input: Api.DuckDBDataChunk, output: Api.DuckDBVector, types: DeclaredTypes) => void;

/** One task's calls of the program's functions. DuckDB passes on only an error's text, so the errors are kept here. */
export class Calls {
  /** Set if a function broke the rules. A `try` in the query must not hide that. */
  misuse: Error | undefined;
  #thrown: Error | undefined;

  /** The driver has no task. It calls a function only where DuckDB needs a value in order to bind a query. */
  constructor(private readonly task?: Pick<TaskScope, "isRecount">) {}

  /** What a function threw, if that is why DuckDB failed. */
  causeOf(error: unknown): unknown {
    const isOurs = this.#thrown && / threw for \(/.test(messageOf(error));
    return this.misuse ?? (isOurs ? this.#thrown : error);
  }

  batchOf(each: UserFunction): Batch {
    return AsyncResource.bind((input, output, types) => {
      try {
        this.#run(each, input, output, types);
      } catch (error) {
        if (error === this.#thrown) throw error;
        const problem = error instanceof WrongResult ? `returned ${error.message}` : `failed: ${messageOf(error)}`;
        this.misuse ??= at(each, new PermanentError(`${title(each)} ${problem}`));
        throw this.misuse;
      }
    });
  }

  #run(each: UserFunction, input: Api.DuckDBDataChunk, output: Api.DuckDBVector, types: DeclaredTypes): void {
    const { fn, passNulls } = each;
    const columns = types.parameterTypes.map((type, index) => ({
      vector: input.getColumnVector(index),
      convert: nullableConverter(type, "number", `argument ${index + 1}`, "Take it as varchar."),
    }));
    const argsAt = (row: number): unknown[] => columns.map(({ vector, convert }) => convert(vector.getItem(row)));
    // JSON's own null is a value, though it too becomes `null`.
    const hasNullAt = (row: number): boolean => columns.some(({ vector }) => vector.getItem(row) === null);
    const toDuckDb = resultConverter(types.returnType);
    const call = (args: unknown[]): Api.DuckDBValue => {
      let result: unknown;
      try {
        result = fn(...args);
      } catch (cause) {
        throw this.#threw(each, args, cause);
      }
      return toDuckDb(result);
    };
    let isChecked = each.volatile;
    for (let row = 0, rows = input.rowCount; row < rows; row++) {
      const args = argsAt(row);
      const isSkipped = !passNulls && args.includes(null) && hasNullAt(row);
      const result = isSkipped ? null : call(args);
      output.setItem(row, result);
      if (isChecked || isSkipped) continue;
      isChecked = true;
      // The first call may have changed its arguments.
      this.#checkRepeats(result, call, argsAt(row));
    }
    output.flush();
  }

  /**
   * Checks that a function gives the same result twice, because DuckDB and the planner may reuse one result for many
   * rows, or call twice for one row.
   */
  #checkRepeats(first: Api.DuckDBValue, call: (args: unknown[]) => Api.DuckDBValue, args: unknown[]): void {
    const { task = {} } = this;
    const { isRecount } = task;
    task.isRecount = true;
    try {
      if (isDeepStrictEqual(first, call(args))) return;
      throw new WrongResult("two different results for the same arguments. If it is meant to, set volatile: true.");
    } finally {
      task.isRecount = isRecount;
    }
  }

  #threw(each: UserFunction, args: readonly unknown[], cause: unknown): Error {
    const Failure = cause instanceof PermanentError || cause instanceof UsageError ? PermanentError : Error;
    const message = `${title(each)} threw for (${args.map(preview).join(", ")}): ${messageOf(cause)}`;
    this.#thrown = at(each, new Failure(message, { cause }));
    return this.#thrown;
  }
}

export function title({ name, callSite }: UserFunction): string {
  return `The function ${name}, defined at ${callSite},`;
}

/** No line of the user's is calling, so the error is shown where the function was defined. */
function at({ callSite }: UserFunction, error: Error): Error {
  error.stack = `${error.name}: ${error.message}\n  at ${callSite}`;
  return error;
}
