import { FlintworkError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import { type UserFunction, versionOf } from "../../data/sql/functions/user-function.ts";
import type { Decimals } from "../../data/sql/js-values.ts";
import { UTC } from "../../data/sql/time-zone.ts";
import type { Action } from "../rdd/action.ts";
import { placeAt } from "../rdd/call-site.ts";
import { inDependencyOrder } from "../rdd/node.ts";
import type { BoundQuery, Joining } from "./bind/bind-query.ts";
import type { Statement } from "./bind/compose.ts";
import { bindToFiles } from "./bind-to-files.ts";
import {
  type Definition,
  type OpenedSource,
  type QueryDefinition,
  queryOf,
  type SourceDefinition,
} from "./definition.ts";

/** A query that DuckDB has found nothing wrong with. */
export interface Prepared extends BoundQuery {
  readonly sources: ReadonlyMap<string, OpenedSource>;
  readonly decimals: Decimals;
  readonly functions: readonly UserFunction[];
  /** Whether it reads text whose types were guessed. */
  readonly hasGuesses: boolean;
}

/**
 * Lists and describes the inputs, and binds the query, in steps. Tables in `stored` are read from their caches.
 * `joins` are the columns of the files that its rows will lie beside. `valuesOf` runs the query of a pivot's values.
 */
export async function prepareWith(
  action: Action,
  table: Definition,
  valuesOf: (query: Prepared) => Promise<string[]>,
  stored: ReadonlyMap<Definition, OpenedSource> = new Map(),
  joins: Joining = [],
): Promise<Prepared> {
  const root = "text" in table && !stored.has(table) ? table : queryOf(table);
  const all = inDependencyOrder<Definition>(root, (each) => (stored.has(each) ? [] : tablesOf(each)));
  const names = new Map(all.map((each, index) => [each, `${each.label} ${index + 1}`]));
  const queries = all.filter((each): each is QueryDefinition => "text" in each && !stored.has(each));
  const functions = functionsOf(queries);
  const opening = all.flatMap((each) => {
    const source = stored.get(each) ?? ("open" in each && open(action, each));
    return source ? [Promise.resolve(source).then((opened) => [known(names.get(each)), opened] as const)] : [];
  });
  const sources = new Map(await Promise.all(opening));
  const timeZone = action.state.runtime.conf["sql.session.timeZone"];
  const statements = queries.map((query): Statement => {
    const tables = new Map([...query.tables].map(([name, read]) => [name, known(names.get(read))]));
    const { text, params, namesPaths } = query;
    return {
      text,
      params,
      name: known(names.get(query)),
      tables,
      ...(namesPaths && { namesPaths }),
      ...(timeZone !== UTC && { timeZone }),
    };
  });

  const asText = inDependencyOrder(table, tablesOf).some(({ decimals }) => decimals === "string");
  for (;;) {
    const { bound, hasGuesses } = await action.state.runtime.inDriver("bind", async (steps) => ({
      bound: await bindToFiles(steps, sources, (described) =>
        steps.step("bind query", [statements, joins, asText, ...functions.map(versionOf)], async () => {
          return (await import("./bind/bind-query.ts")).bindQuery(statements, described, joins, functions);
        }),
      ),
      hasGuesses: [...sources.values()].some(({ description }) => description.guessed !== undefined),
    }));
    if ("message" in bound) throw mistakeAt(known(queries[bound.statement]).callSite, bound.message);
    const prepared: Prepared = { ...bound, sources, functions, hasGuesses, decimals: asText ? "string" : "number" };
    if (bound.pivotOf === undefined) return prepared;
    const asking = known(statements[bound.pivotOf]);
    statements[bound.pivotOf] = { ...asking, pivotValues: [...(asking.pivotValues ?? []), await valuesOf(prepared)] };
  }
}

/** The queries become one, in which a name can have only one meaning. */
function functionsOf(queries: readonly QueryDefinition[]): UserFunction[] {
  const byName = new Map<string, UserFunction>();
  for (const each of queries.flatMap(({ functions = [] }) => functions)) {
    const other = byName.get(each.name) ?? each;
    if (other.fn !== each.fn || String(versionOf(other)) !== String(versionOf(each))) {
      const twice = `two functions called ${each.name}, defined at ${other.callSite} and at ${each.callSite}`;
      throw mistakeAt(known(queries.at(-1)).callSite, `The query uses ${twice}. Give each its own name.`);
    }
    byName.set(each.name, each);
  }
  return [...byName.values()];
}

export function tablesOf(definition: Definition): Definition[] {
  return "tables" in definition ? [...definition.tables.values()] : [];
}

/** The input is listed once, by the first action to need it. */
export function open(action: Action, definition: SourceDefinition): Promise<OpenedSource> {
  const note = (source: OpenedSource): OpenedSource => {
    definition.reads = source.reads;
    return source;
  };
  const opened = definition.opened ?? new WeakMap<object, Promise<OpenedSource>>();
  const key = definition.stateFor?.(action) ?? definition;
  const source =
    opened.get(action) ??
    opened.get(key) ??
    definition.open(action).then(note, (error) => {
      placeAt(error, definition.callSite);
      // The program may catch the failure and try again.
      for (const each of [key, action]) opened.delete(each);
      throw error;
    });
  definition.opened = opened.set(key, source).set(action, source);
  return source;
}

/** Shows the error at the query's own line, not at the action that ran into it. */
function mistakeAt(callSite: string, message: string): Error {
  const error = new FlintworkError(message);
  error.stack = `${error.name}: ${message}`;
  placeAt(error, callSite);
  return error;
}
