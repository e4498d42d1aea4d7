import { either, flag, oneOf, type Rule, wholeFrom } from "../../core/checks.ts";
import { positiveSize } from "../../core/conf/value-types.ts";
import { bookmarkRule } from "../bookmarks/options.ts";
import { partitionChoices } from "./folder/listing/partition-filter.ts";
import { overwriteRule } from "./folder/publishing/overwrite-scope.ts";

const name: Rule = { expected: "a name", accepts: (value) => typeof value === "string" && value !== "" };

export const names: Rule = {
  expected: "an array of different names",
  accepts: (v) => Array.isArray(v) && v.length > 0 && v.every(name.accepts) && new Set(v).size === v.length,
};

export const delimiter: Rule = {
  expected: "text without quotes or line breaks",
  accepts: (value) => typeof value === "string" && /^[^"\r\n\uFEFF]+$/.test(value),
};

const encoding: Rule = {
  expected: 'a label that TextDecoder knows, such as "windows-1252" or "utf-16le"',
  accepts(label) {
    try {
      return Boolean(new TextDecoder(String(label)));
    } catch {
      return false;
    }
  },
};

export const READ_RULES = {
  minPartitions: wholeFrom(1),
  allowEmpty: flag,
  bookmark: bookmarkRule,
  basePath: { ...name, expected: "a folder's path" },
  partitionFilter: partitionChoices,
};

const FILE_RULES = { ...READ_RULES, onCorruptFile: oneOf("fail", "skip") };

export const BINARY_RULES = { ...FILE_RULES, compression: oneOf("none", "gzip", "zstd") };

export const TEXT_RULES = { ...BINARY_RULES, encoding };

export const LINE_RULES = { onInvalid: oneOf("fail", "skip", "keep"), pathColumn: name };

export const RECORD_RULES = {
  ...FILE_RULES,
  ...LINE_RULES,
  schema: { expected: "a Standard Schema, such as zod's", accepts: (value: unknown) => "~standard" in Object(value) },
};

export const SAVE_RULES = {
  overwrite: overwriteRule,
  append: flag,
  compression: oneOf("none", "gzip"),
  partitionBy: either(name, names),
  targetFileSize: {
    expected: positiveSize.expected,
    accepts: (value: unknown) => typeof value === "string" && positiveSize.parse(value) !== undefined,
  },
};
