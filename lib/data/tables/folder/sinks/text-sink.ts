import { checkOptions } from "../../../../core/checks.ts";
import { PermanentError } from "../../../../core/errors.ts";
import { preview } from "../../../../core/preview.ts";
import { toJson, toText } from "../../../columns/json.ts";
import type { Row } from "../../../columns/rows.ts";
import type { SaveOptions } from "../../../formats/options.ts";
import type { RecordSink } from "../../contract.ts";
import { SAVE_RULES } from "../../option-rules.ts";
import { fileSink } from "./file-sink.ts";
import { lineFormat } from "./line-format.ts";

/** Strings as they are, objects and arrays as JSON. */
export function textSink<T>(path: string, options: SaveOptions = {}): RecordSink<T> {
  checkOptions(options, SAVE_RULES);
  const toLine = options.partitionBy === undefined ? (record: unknown): string => toText(record) : onlyField;
  const format = lineFormat("", options, () => (records) => records.map((record) => oneLine(toLine(record))));
  return fileSink(path, options, () => format);
}

export function jsonlSink<T>(path: string, options: SaveOptions = {}): RecordSink<T> {
  checkOptions(options, SAVE_RULES);
  const format = lineFormat(".jsonl", options, () => (records) => records.map(toJson));
  return fileSink(path, options, () => format);
}

function oneLine(text: string): string {
  if (!text.includes("\n") && !text.includes("\r")) return text;
  throw new PermanentError(
    `${preview(text)} has a line break, so it would be read back as several records. Use saveAsJsonl. ` +
      'If each line is meant as a record, use flatMap((text) => text.split("\\n")).',
  );
}

function onlyField(record: unknown): string {
  const values = Object.values(record as Row);
  if (values.length === 1) return toText(values[0]);
  throw new PermanentError(`Text needs one field besides those in partitionBy, for the line, not ${preview(record)}`);
}
