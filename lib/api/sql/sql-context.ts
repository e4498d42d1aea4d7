import { checkArgument, checkFunctions, checkOptions, flag, oneOf, type Rule, text } from "../../core/checks.ts";
import { FlintworkError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { InputPath } from "../../data/formats/options.ts";
import { namedIn, type UserFunction } from "../../data/sql/functions/user-function.ts";
import { parquetTable, type TableOptions } from "../../data/sql/parquet-table.ts";
import { schemaRule } from "../../data/sql/schema.ts";
import type { QuerySource, Schema } from "../../data/sql/table-source.ts";
import { type CsvTableOptions, type JsonTableOptions, textTable } from "../../data/sql/text-table.ts";
import { checkInput } from "../../data/tables/folder/listing/list-input.ts";
import { CSV_RULES } from "../../data/tables/folder/sources/csv-source.ts";
import { names, READ_RULES, RECORD_RULES, TEXT_RULES } from "../../data/tables/option-rules.ts";
import { Context } from "../rdd/context.ts";
import { asIs } from "../rdd/operators/exchange.ts";
import { transformed } from "../rdd/operators/narrow.ts";
import type { ProgramState } from "../rdd/program-state.ts";
import { RDD } from "../rdd/rdd.ts";
import { constantOf } from "./constants.ts";
import type { Definition, QueryDefinition, SourceDefinition } from "./definition.ts";
import { Expression } from "./expression.ts";
import type { Arguments, FunctionOptions, Result } from "./function-types.ts";
import { type IcebergOptions, IcebergTable } from "./iceberg/iceberg-table.ts";
import { type Answer, answer, type Question } from "./prompt/answer.ts";
import { rddSource, tableSource } from "./sources.ts";
import { Table } from "./table.ts";

export interface QueryOptions {
  /** The tables that the query reads, under the names that it uses. */
  readonly tables?: Readonly<Record<string, Table<unknown>>>;
  /** Values for `$name`, or an array of them for `$1` and `?`. */
  readonly params?: Readonly<Record<string, unknown>> | readonly unknown[];
}

const TABLE_RULES = {
  ...READ_RULES,
  columns: names,
  fromFiles: names,
  schema: schemaRule,
  decimals: oneOf("number", "string"),
};
const TEXT_TABLE_RULES = { ...TEXT_RULES, ...RECORD_RULES, ...TABLE_RULES, onInvalid: oneOf("fail", "skip") };

const EXAMPLES = { sql: "db.sql`select 1`. For SQL in a string, use db.query.", expr: "db.expr`total < 0`." };

const tables: Rule = {
  expected: "an object of tables",
  accepts: (value) => typeof value === "object" && Object.values(value ?? [0]).every((each) => each instanceof Table),
};
const params: Rule = {
  expected: "an object or an array",
  accepts: (value) => typeof value === "object" && value !== null,
};

const functionName: Rule = {
  expected: "letters, digits and underscores, beginning with a letter",
  accepts: (value) => typeof value === "string" && /^[a-z]\w*$/i.test(value),
};
const sqlType: Rule = { ...text, expected: 'an SQL type, such as "varchar"' };
const sqlTypes: Rule = {
  expected: 'a list of SQL types, such as ["varchar", "int"]',
  accepts: (value) => Array.isArray(value) && value.every(text.accepts),
};

/** SQL for a program. It needs the package `@duckdb/node-api`. */
export function sqlContext(sc: Context): SqlContext {
  checkArgument("The argument of sqlContext", sc, {
    expected: "the program's sc",
    accepts: (v) => v instanceof Context,
  });
  return new SqlContext(Context.stateOf(sc));
}

/** Creates tables. Nothing is read or run until you call an action on a table. */
export class SqlContext {
  readonly #functions = new Map<string, UserFunction>();

  /** @internal */
  constructor(private readonly state: ProgramState) {}

  /** Parquet files. If their columns differ, they are matched by name. */
  parquet<Row = Record<string, unknown>>(path: InputPath, options: TableOptions = {}): Table<Row> {
    checkOptions(options, TABLE_RULES);
    return this.#files("parquet", path, options, parquetTable(path, options));
  }

  /** CSV or TSV files, read as `sc.csv` reads them. Types that `schema` does not give are guessed from a sample. */
  csv<Row = Record<string, unknown>>(path: InputPath, options: CsvTableOptions = {}): Table<Row> {
    checkOptions(options, { ...CSV_RULES, ...TEXT_TABLE_RULES });
    return this.#files("csv", path, options, textTable("csv", path, options));
  }

  /** JSON or JSON Lines files. Types that `schema` does not give are guessed from a sample. */
  json<Row = Record<string, unknown>>(path: InputPath, options: JsonTableOptions = {}): Table<Row> {
    checkOptions(options, TEXT_TABLE_RULES);
    return this.#files("json", path, options, textTable("json", path, options));
  }

  /** An Iceberg table: a folder, `glue://DATABASE/TABLE`, `s3tables://TABLE_BUCKET/NAMESPACE/TABLE`, or a name in `catalog`. */
  iceberg<Row = Record<string, unknown>>(address: string, options: IcebergOptions = {}): IcebergTable<Row> {
    this.state.requireBody("flintwork/sql");
    return new IcebergTable(this.state, address, options);
  }

  /** An RDD of objects. `schema` names the fields that become columns, and gives their SQL types. */
  table<Row = Record<string, unknown>>(rdd: RDD<object>, schema: Schema): Table<Row> {
    checkArgument("The schema of db.table", schema, schemaRule);
    const plan = RDD.planOver(this.state, "table", [rdd], (b, [node]) => transformed(b, known(node), false, asIs));
    return this.#make({ label: "rdd", plan, open: (action) => rddSource(action, plan, schema) });
  }

  /** Lets the queries that are made from now on call `fn`. It runs in tasks, as an RDD's functions do. */
  function<const Args extends readonly string[], const Returns extends string, const PassNulls extends boolean = false>(
    name: string,
    options: FunctionOptions<Args, Returns, PassNulls>,
    fn: NoInfer<(...args: Arguments<Args, PassNulls>) => Result<Returns>>,
  ): void {
    this.state.requireBody("db.function");
    checkArgument("The name of db.function", name, functionName);
    checkOptions(options, { args: sqlTypes, returns: sqlType, passNulls: flag, volatile: flag });
    checkArgument("The option args", options.args, sqlTypes);
    checkArgument("The option returns", options.returns, sqlType);
    checkFunctions("db.function", fn);
    const { args, returns, passNulls = false, volatile = args.length === 0 } = options;
    this.#functions.set(name.toLowerCase(), {
      name: name.toLowerCase(),
      args: [...args],
      returns,
      passNulls,
      volatile,
      callSite: this.state.runtime.callSite(),
      fn: fn as UserFunction["fn"],
    });
  }

  /**
   * A query. An interpolated table is read as a table. Anything else is bound as a value, and is never parsed as SQL.
   */
  sql<Row = Record<string, unknown>>(strings: TemplateStringsArray, ...values: readonly unknown[]): Table<Row> {
    return this.#make({ label: "query", ...this.#withFunctions(parseTemplate("sql", strings, values, this.#zone)) });
  }

  /** A condition, such as that of `overwrite`. Values are bound as in `db.sql`. */
  expr(strings: TemplateStringsArray, ...values: readonly unknown[]): Expression {
    const parts = this.#withFunctions(parseTemplate("expr", strings, values, this.#zone));
    return new Expression({ ...parts, callSite: this.state.runtime.callSite() });
  }

  /** A query in a string, such as one that is kept in a file. */
  query<Row = Record<string, unknown>>(sql: string, options: QueryOptions = {}): Table<Row> {
    checkArgument("The SQL of db.query", sql, text);
    checkOptions(options, { tables, params });
    const given = options.params ?? {};
    const values = Array.isArray(given) ? given.map((value, index) => [`${index + 1}`, value]) : Object.entries(given);
    return this.#make({
      label: "query",
      ...this.#withFunctions({ text: sql }),
      tables: new Map(Object.entries(options.tables ?? {}).map(([name, table]) => [name, table.definition])),
      params: new Map(values.map(([name, value]) => [name, constantOf(value, this.#zone)])),
    });
  }

  /** @internal For `flintwork sql`. */
  answer(question: Question): Promise<Answer> {
    return answer(this, this.state, question);
  }

  get #zone(): string {
    return this.state.runtime.conf["sql.session.timeZone"];
  }

  #withFunctions<Parts extends { readonly text: string }>(parts: Parts): Parts & Pick<QueryDefinition, "functions"> {
    return { ...parts, functions: namedIn(parts.text, [...this.#functions.values()]) };
  }

  #files<Row>(
    format: string,
    path: InputPath,
    { decimals, minPartitions }: TableOptions,
    source: QuerySource,
  ): Table<Row> {
    checkInput(path);
    const label = /([^/*?]+)[/*?]*(\*[^/]*)?$/.exec([path].flat()[0] ?? "")?.[1] ?? format;
    return this.#make({ label, decimals, open: () => tableSource(this.state.runtime, source, minPartitions) });
  }

  #make<Row>(definition: Omit<SourceDefinition, "callSite"> | Omit<QueryDefinition, "callSite">): Table<Row> {
    this.state.requireBody("flintwork/sql");
    return new Table(this.state, { ...definition, callSite: this.state.runtime.callSite() });
  }
}

function parseTemplate(
  method: keyof typeof EXAMPLES,
  strings: TemplateStringsArray,
  values: readonly unknown[],
  zone: string,
): Pick<QueryDefinition, "text" | "tables" | "params"> {
  if (!Array.isArray(strings) || !("raw" in strings)) {
    throw new FlintworkError(`db.${method} is a template tag, as in ${EXAMPLES[method]}`);
  }
  const read = new Map<string, Definition>();
  const constants = new Map<string, string>();
  const placeholders = values.map((value) => {
    if (value instanceof Table) return `"$${read.set(`$${read.size + 1}`, value.definition).size}"`;
    return `$p${constants.set(`p${constants.size + 1}`, constantOf(value, zone)).size} `;
  });
  // A backslash reaches DuckDB as it was written, as a regular expression needs.
  const parts = strings.raw.map((part) => part.replace(/\\(.)/gs, (pair, next) => ("`$".includes(next) ? next : pair)));
  const sql = parts.map((part, index) => part + (placeholders[index] ?? "")).join("");
  return { text: sql, tables: read, params: constants };
}
