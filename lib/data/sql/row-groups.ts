// Where a Parquet file's row groups lie, and which of them a scan's limits rule out.
import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { BlobInfo } from "../../core/ports.ts";
import type { DuckDb } from "./duckdb.ts";
import { quotePath, quoteText } from "./sql-text.ts";
import { isFloat } from "./sql-types.ts";
import type { ScanRequest } from "./table-source.ts";

export interface RowGroup {
  readonly rows: number;
  readonly chunks: Chunk[];
}

/** One leaf column of a row group. Its least and greatest values are text. */
interface Chunk {
  readonly leaf: string;
  readonly start: number;
  readonly bytes: number;
  readonly range: readonly [least: string | null, greatest: string | null];
}

const MAX_REMEMBERED_CHUNKS = 50_000;

/** By key and ETag. Most programs query a table more than once. */
const remembered = new Map<string, readonly RowGroup[]>();
let rememberedChunks = 0;

/** `path` is where a file, or at least its footer, is on this disk. */
export async function rowGroupsOf(
  db: DuckDb,
  files: readonly { readonly file: BlobInfo; readonly path: string }[],
): Promise<(readonly RowGroup[])[]> {
  const idOf = ({ key, etag }: BlobInfo): string => `${etag} ${key}`;
  const found = files.map(({ file }) => remembered.get(idOf(file)));
  const read = new Map(files.filter((_, index) => !found[index]).map(({ path }) => [path, [] as RowGroup[]]));
  if (read.size === 0) return found.map(known);
  const [[json] = ["[]"]] = await db.rows<[string]>(`
    SELECT to_json(coalesce(list(json_array(
      file_name, row_group_id, row_group_num_rows, path_in_schema,
      least(nullif(dictionary_page_offset, 0), nullif(data_page_offset, 0), ${2 ** 53}), total_compressed_size,
      stats_min_value, stats_max_value)), []))
    FROM parquet_metadata([${[...read.keys()].map(quotePath).join(", ")}])`);
  const chunks: [string, number, number, string, number, number, string | null, string | null][] = JSON.parse(json);
  for (const [path, index, rows, leaf, start, bytes, ...range] of chunks) {
    const groups = known(read.get(path));
    groups[index] ??= { rows, chunks: [] };
    groups[index].chunks.push({ leaf, start, bytes, range });
  }
  rememberedChunks += chunks.length;
  if (rememberedChunks > MAX_REMEMBERED_CHUNKS) {
    remembered.clear();
    rememberedChunks = chunks.length;
  }
  return files.map(({ file, path }, index) => {
    const groups = found[index] ?? known(read.get(path));
    remembered.set(idOf(file), groups);
    return groups;
  });
}

/** DuckDB compares each group's range with the limits. Where it cannot tell, the group is read. */
export async function ruledOut(
  db: DuckDb,
  groups: readonly RowGroup[],
  limits: ScanRequest["limits"],
): Promise<Set<RowGroup>> {
  if (limits.length === 0 || groups.length === 0) return new Set();
  const ranges = groups.map(({ chunks }) =>
    limits.flatMap(({ name }) => {
      const range = chunks.find(({ leaf }) => leaf === name)?.range;
      // Text that had to be escaped no longer sorts as it did.
      return range && !String(range).includes("\\x") ? range : [null, null];
    }),
  );
  const tests = limits.map(({ type, operator, values }, index) => {
    const [least, greatest] = [1, 2].map((end) => `TRY_CAST(ranges[${2 * index + end}] AS ${type})`);
    const reaches = values.map((value) => {
      const [below, above] = [`TRY(${least} <= ${value})`, `TRY(${greatest} >= ${value})`];
      // NaN sorts above every number. Most writers leave it out of the range, and old ones let it spoil that.
      if (isFloat(type)) {
        const orNan = operator === ">=" ? "true" : `TRY(isnan(CAST(${value} AS DOUBLE)))`;
        return `(isnan(${least}) OR isnan(${greatest}) OR ${orNan} OR ${operator === "=" ? `${below} AND ${above}` : below})`;
      }
      return operator === "=" ? `(${below} AND ${above})` : operator === "<=" ? below : above;
    });
    return `(${reaches.join(" OR ") || "false"}) IS FALSE`;
  });
  const table = `unnest(from_json(${quoteText(JSON.stringify(ranges))}, '[["VARCHAR"]]')) WITH ORDINALITY t(ranges, place)`;
  const places = await db
    .rows<[number]>(`SELECT place::INTEGER FROM ${table} WHERE ${tests.join(" OR ")}`)
    .catch((error) => {
      // DuckDB lets some types be tested for equality and not for order, such as a number and text.
      if (error instanceof PermanentError) return [];
      throw error;
    });
  return new Set(places.map(([place]) => known(groups[place - 1])));
}
