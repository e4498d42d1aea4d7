// A query of text files, or their save as Parquet, in one DuckDB on two threads.
import { DuckDBInstance } from "@duckdb/node-api";

const [format, input, query, output] = process.argv.slice(2);
const options = { threads: "2", autoinstall_known_extensions: "false", autoload_known_extensions: "false" };
const db = await (await DuckDBInstance.create(":memory:", options)).connect();
const rows = `from read_${format}('${input}/*')`;
const sql = output
  ? `copy (${rows}) to '${output}' (format parquet, partition_by day)`
  : `with t as (${rows}) ${query}`;
const answer = (await db.runAndReadAll(sql)).getRowsJS();
console.log(JSON.stringify(output ? Number(answer[0][0]) : answer));
