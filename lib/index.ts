export type {
  Checked,
  CsvOptions,
  CsvSaveOptions,
  InputPath,
  JsonlOptions,
  ParquetOptions,
  ParquetSaveOptions,
  SaveOptions,
  TextOptions,
} from "./formats/index.ts";
export { FlintworkError, JobFailedError, PermanentError } from "./protocol/errors.ts";
export type { Context } from "./rdd/api/context.ts";
export type { RDD } from "./rdd/api/rdd.ts";
export type { Accumulator, Broadcast } from "./rdd/api/shared-variables.ts";
export type { StorageLevel } from "./rdd/node.ts";
export type { AsyncOptions } from "./rdd/operators/map-async.ts";
export { HashPartitioner, type Partitioner, RangePartitioner } from "./rdd/partitioner.ts";
export { defineProgram, type Program } from "./rdd/program.ts";
export type { TaskContext } from "./rdd/runtime.ts";
export type { Stats } from "./rdd/statistics.ts";
