// DuckDB cannot unregister a function. So a database is reused only for functions with the same signatures.
import type * as Api from "@duckdb/node-api";
import { messageOf, PermanentError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { DuckDb, duckdbApi } from "../duckdb.ts";
import { nullOfType } from "../schema.ts";
import { type Batch, Calls, type DeclaredTypes, title } from "./calls.ts";
import { guardExit } from "./exit-guard.ts";
import { resultConverter, UnsupportedType } from "./result-values.ts";
import { signatureOf, type UserFunction } from "./user-function.ts";

const TYPES =
  "Use boolean, an integer type, float, double, decimal, varchar, blob, uuid, json, date, timestamp or timestamptz, " +
  "or a list, a struct or a map from varchar of those.";

/** By name, what each database's functions do for whoever has it now. */
const batches = new WeakMap<Api.DuckDBInstance, Map<string, Batch>>();

export async function openWithFunctions(functions: readonly UserFunction[], calls = new Calls()): Promise<DuckDb> {
  const db = await DuckDb.open(functions.map(signatureOf).sort().join());
  const own = batches.get(db.instance) ?? new Map<string, Batch>();
  batches.set(db.instance, own);
  if (functions.length > 0) guardExit(db);
  try {
    for (const each of functions) {
      if (!own.has(each.name)) await register(db, each, own);
      own.set(each.name, calls.batchOf(each));
    }
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

async function register(db: DuckDb, each: UserFunction, own: ReadonlyMap<string, Batch>): Promise<void> {
  const { name, args, returns, volatile } = each;
  // A keyword, such as `coalesce`, is in no list of functions.
  const answer = await db.describe(`SELECT ${name}(${args.map(() => "NULL")})`).then(() => "", messageOf);
  if (!/^Catalog Error: .*(does not exist|is not in the catalog)/.test(answer)) {
    throw new PermanentError(`${title(each)} has a name that SQL already uses. Choose another.`);
  }
  const parameterTypes: Api.DuckDBType[] = [];
  for (const written of args) parameterTypes.push(await typeOf(db, each, written));
  const types = { parameterTypes, returnType: await typeOf(db, each, returns) };
  db.connection.registerScalarFunction(
    duckdbApi().DuckDBScalarFunction.create({
      name,
      ...types,
      specialHandling: true,
      volatile,
      mainFunction: mainFunctionOf(name, types, own),
    }),
  );
}

/**
 * A separate function, so that the closure does not capture the database. DuckDB keeps the closure, so neither could be
 * garbage collected.
 */
function mainFunctionOf(
  name: string,
  types: DeclaredTypes,
  own: ReadonlyMap<string, Batch>,
): Api.DuckDBScalarMainFunction {
  return (_, input, output) => known(own.get(name))(input, output, types);
}

async function typeOf(db: DuckDb, each: UserFunction, written: string): Promise<Api.DuckDBType> {
  try {
    const type = known((await db.columnTypes(nullOfType(written)))[0]);
    resultConverter(type);
    return type;
  } catch (error) {
    if (!(error instanceof UnsupportedType || error instanceof PermanentError)) throw error;
    throw new PermanentError(`${title(each)} cannot have the type "${written}". ${TYPES}`);
  }
}
