// What the planner must know of DuckDB's functions. A test compares these lists with DuckDB's own catalog.
import type { UserFunction } from "../../../data/sql/functions/user-function.ts";
import { everythingIn, type Syntax } from "./syntax.ts";

const words = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/** Aggregates that give the same when they are applied to their own results for parts of the rows. */
export const SELF_MERGING = words("sum min max bool_and bool_or bit_and bit_or bit_xor");

/** Aggregates whose states DuckDB can export, and merge in any order. An exact quantile's is all of its values. */
export const HAVE_STATES = words(`
  approx_count_distinct approx_quantile approx_top_k arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null
  arg_min_nulls_last argmax argmin avg corr covar_pop covar_samp favg fsum kahan_sum kurtosis kurtosis_pop max_by mean
  min_by regr_avgx regr_avgy regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy sem skewness stddev stddev_pop
  stddev_samp sumkahan var_pop var_samp variance`);

/** Aggregates that pick a row by its position. The picks from parts of the rows can be merged, in order. */
export const BY_POSITION = words("any_value arbitrary first last");

/** Also the macros that stand for aggregates. */
export const AGGREGATES: ReadonlySet<string> = new Set([
  ...SELF_MERGING,
  ...HAVE_STATES,
  ...BY_POSITION,
  ...words(`
    array_agg bitstring_agg combine_aggr count count_if count_star countif decimal_average entropy group_concat
    histogram histogram_exact list listagg lttb mad mode product regr_count reservoir_quantile median quantile
    quantile_cont quantile_disc string_agg sum_no_overflow variant_group_array variant_group_object
    geomean geometric_mean json_group_array json_group_object json_group_structure wavg weighted_avg`),
]);

export const IGNORE_DUPLICATES = words("min max bool_and bool_or bit_and bit_or");

export const VOLATILE = words("error gen_random_uuid random sleep_ms stats uuid uuidv4 uuidv7 vector_type");

export const UNNESTING = words("unnest unlist generate_subscripts regexp_split_to_table");

/** They name their result after a column that is passed to them. */
export const NAMING = words("alias struct_pack struct_insert struct_update union_value");

/** Functions that are written like columns. */
export const BARE = words("current_date current_time current_timestamp localtime localtimestamp");

/** The only table functions allowed: the rest read files, or DuckDB's own state. */
export const TABLE_FUNCTIONS = words(`
  duckdb_keywords generate_series icu_calendar_names json_each json_tree pg_timezone_names range repeat repeat_row
  sql_tokenize test_all_types unnest`);

/** They read or change the state of one DuckDB instance, and a query runs in many. */
export const REFUSED = words(`
  current_connection_id current_query current_query_id current_setting current_transaction_id currval getvariable
  get_block_size json_serialize_plan nextval pg_get_constraintdef pg_get_viewdef setseed setval txid_current write_log`);

export function calls(part: Syntax, functions: ReadonlySet<string>): boolean {
  return part.class === "FUNCTION" && functions.has(part.function_name?.toLowerCase() ?? "");
}

export function isAggregate(part: Syntax): boolean {
  return calls(part, AGGREGATES) || part.type === "GROUPING_FUNCTION";
}

export function isVolatile(part: Syntax): boolean {
  return calls(part, VOLATILE) || "isVolatile" in part;
}

export function isUserFunction(part: Syntax): boolean {
  return "isUserFunction" in part;
}

/** Marks the calls of the program's functions. DuckDB passes over the marks when it prints a tree. */
export function markFunctions(tree: unknown, functions: readonly UserFunction[]): void {
  for (const part of functions.length > 0 ? everythingIn(tree) : []) {
    const called = functions.find(({ name }) => calls(part, new Set([name])));
    if (called) Object.assign(part, { isUserFunction: true }, called.volatile && { isVolatile: true });
  }
}

export function isUnnest(part: Syntax): boolean {
  return calls(part, UNNESTING);
}

export function isWindow(part: Syntax): boolean {
  return part.class === "WINDOW";
}

export function isSubquery(part: Syntax): boolean {
  return part.class === "SUBQUERY";
}
