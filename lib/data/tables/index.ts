export { csvSink } from "./folder/sinks/csv-sink.ts";
export { parquetSink } from "./folder/sinks/parquet-sink.ts";
export { jsonlSink, textSink } from "./folder/sinks/text-sink.ts";
export { csvSource } from "./folder/sources/csv-source.ts";
export { jsonlSource, jsonSource } from "./folder/sources/json-sources.ts";
export { listingSource } from "./folder/sources/listing-source.ts";
export { parquetSource } from "./folder/sources/parquet-source.ts";
export { textSource } from "./folder/sources/text-source.ts";
export { binarySource, wholeTextSource } from "./folder/sources/whole-file-sources.ts";
