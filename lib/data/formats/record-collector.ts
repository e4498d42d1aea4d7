import { inspect } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { CorruptFileError, PermanentError } from "../../core/errors.ts";
import { isRow, type Row } from "../columns/rows.ts";
import { ENCODING_HELP, hasBadBytes, NOT_TEXT, withoutMarks } from "./bad-bytes.ts";
import type { RecordOptions } from "./options.ts";
import type { ParseScope } from "./read-lines.ts";

/** Gathers a batch of records, applying `schema`, `onInvalid` and `pathColumn`. */
export class RecordCollector {
  private batch: unknown[] = [];

  constructor(
    private readonly options: RecordOptions,
    protected readonly scope: ParseScope,
    private readonly encodingHelp = ENCODING_HELP,
  ) {}

  /** `raw` is the record as it was written, in a format that is text. */
  add(record: unknown, raw: string | undefined, line: number): void {
    const { schema, onInvalid, pathColumn } = this.options;
    if (raw !== undefined && hasBadBytes(raw)) {
      this.reject(NOT_TEXT, raw, line);
      return;
    }
    let value = record;
    if (schema) {
      const result = validate(schema, record);
      if (result.issues) {
        this.reject(
          result.issues.map(describeIssue).join("; "),
          raw ?? inspect(record, { breakLength: Infinity }),
          line,
        );
        return;
      }
      value = result.value;
    }
    if (pathColumn !== undefined) value = this.withPath(value, pathColumn, line);
    this.batch.push(onInvalid === "keep" ? { ok: true, value } : value);
  }

  fits(record: unknown): boolean {
    const { schema } = this.options;
    return !schema || !validate(schema, record).issues;
  }

  reject(given: string, marked: string, line: number, help = ""): void {
    const { split, task, place } = this.scope;
    const { key } = split.file;
    // Whatever else is wrong with such a record may follow from its bytes.
    const isDamaged = hasBadBytes(marked);
    const problem = isDamaged ? NOT_TEXT : given;
    const raw = withoutMarks(marked);
    if (this.options.onInvalid === "skip") {
      task.metrics.recordsSkipped += 1;
    } else if (this.options.onInvalid === "keep") {
      this.batch.push({ ok: false, raw, file: key, error: `${place(line).slice(key.length + 2)}: ${problem}` });
    } else {
      throw new (isDamaged ? CorruptFileError : PermanentError)(
        `${place(line)}: ${problem}, in ${excerpt(raw)}. ${isDamaged ? this.encodingHelp : help}` +
          'To go on past such records, set onInvalid: "skip" or "keep".',
      );
    }
  }

  take(): unknown[] {
    const { batch } = this;
    this.batch = [];
    return batch;
  }

  private withPath(value: unknown, column: string, line: number): Row {
    const row = isRow(value) ? value : { value };
    if (Object.hasOwn(row, column)) {
      const place = this.scope.place(line);
      throw new PermanentError(`${place}: the record already has a field "${column}". Give pathColumn another name.`);
    }
    const added = { ...row, [column]: this.scope.split.file.key };
    // A schema may have made an instance of a class.
    return this.options.schema ? Object.setPrototypeOf(added, Object.getPrototypeOf(row)) : added;
  }
}

function validate(schema: StandardSchemaV1, record: unknown): StandardSchemaV1.Result<unknown> {
  const result = schema["~standard"].validate(record);
  if (result instanceof Promise) throw new PermanentError("A reader's schema must be synchronous. Use mapAsync.");
  return result;
}

export function excerpt(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  const field = path.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
  return field ? `${field}: ${message}` : message;
}
