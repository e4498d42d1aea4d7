import { checkOptions, oneOf, type Rule } from "../../../../core/checks.ts";
import { isLeafType } from "../../../columns/leaf-types.ts";
import { isRow } from "../../../columns/rows.ts";
import type { ParquetSaveOptions } from "../../../formats/options.ts";
import { checkPath } from "../../../paths.ts";
import type { RecordSink } from "../../contract.ts";
import { SAVE_RULES } from "../../option-rules.ts";
import { saveParquet } from "./save-parquet.ts";

const schema: Rule = {
  expected:
    'an object that gives each field a type: "string", "boolean", "int32", "int64", "float", "double", ' +
    '"decimal(9,2)", "date", "timestamp", "localTimestamp", "bytes", "json", { list: type }, { struct: fields } ' +
    "or { map: [type, type] }",
  accepts: areFields,
};

function areFields(fields: unknown): boolean {
  return isRow(fields) && Object.keys(fields).length > 0 && Object.values(fields).every(isType);
}

function isType(type: unknown): boolean {
  if (typeof type === "string") return isLeafType(type);
  if (!isRow(type) || Object.keys(type).length !== 1) return false;
  if (Array.isArray(type.map)) return type.map.length === 2 && type.map.every(isType);
  return "list" in type ? isType(type.list) : areFields(type.struct);
}

export function parquetSink<T>(path: string, options: ParquetSaveOptions = {}): RecordSink<T> {
  checkOptions(options, { ...SAVE_RULES, schema, compression: oneOf("snappy", "gzip", "zstd", "none") });
  checkPath(path);
  return {
    save: (steps, jobs) => saveParquet(steps, jobs, path, options),
  };
}
