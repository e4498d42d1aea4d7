export type { TableOptions } from "../../data/sql/parquet-table.ts";
export type { Column } from "../../data/sql/sql-text.ts";
export type { Schema } from "../../data/sql/table-source.ts";
export type { CsvTableOptions, JsonTableOptions } from "../../data/sql/text-table.ts";
export type { HistoryEntry } from "../../data/tables/iceberg/history-entry.ts";
export type { Expression } from "./expression.ts";
export type { FunctionOptions } from "./function-types.ts";
export type {
  CompactOptions,
  ExpireOptions,
  IcebergOptions,
  IcebergTable,
  MergeOptions,
  OverwriteOptions,
} from "./iceberg/iceberg-table.ts";
export type { WriteResult } from "./iceberg/write-result.ts";
export { type QueryOptions, type SqlContext, sqlContext } from "./sql-context.ts";
export type { RowOptions, Table } from "./table.ts";
