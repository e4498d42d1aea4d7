export { FlintworkError, JobFailedError, PermanentError } from "../core/errors.ts";
export type { TaskContext } from "../core/runtime.ts";
export type {
  Checked,
  CsvOptions,
  CsvSaveOptions,
  InputPath,
  JsonlOptions,
  ListedFile,
  ParquetOptions,
  ParquetSaveOptions,
  SaveOptions,
  TextOptions,
} from "../data/formats/options.ts";
export type { SaveResult } from "../data/tables/folder/publishing/save-files.ts";
export type { Context } from "./rdd/context.ts";
export type { StorageLevel } from "./rdd/node.ts";
export type { AsyncOptions, Called, MapAsyncOptions } from "./rdd/operators/map-async.ts";
export { HashPartitioner, type Partitioner, RangePartitioner } from "./rdd/partitioner.ts";
export { defineProgram, type Program } from "./rdd/program.ts";
export type { RDD } from "./rdd/rdd.ts";
export type { Accumulator, Broadcast } from "./rdd/shared-variables.ts";
export type { Stats } from "./rdd/statistics.ts";
