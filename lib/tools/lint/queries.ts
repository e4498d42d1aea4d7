// What a rehearsal knows of `sqlContext`: which RDDs and which of the program's functions a query may use.
import { give, lineagesIn } from "./rdds.ts";
import type { Rehearsal } from "./rehearsal.ts";
import type { Thing, Value } from "./values.ts";

export function callQueries(r: Rehearsal, db: Thing, method: string, args: readonly Value[]): Value {
  const [first, options, fn] = args;
  const option = (name: string): Thing | undefined => options?.thing.cells.get(name)?.value?.thing;
  const text = first?.thing.constant && String(first.thing.constant.value);
  if (method === "query") return queryOver(r, db, [...args, ...(option("tables")?.parts ?? [])], text);
  if (method === "function" && fn) {
    const volatile = option("volatile");
    const mustRepeat = volatile ? volatile.constant?.value === false : Boolean(option("args")?.parts.length);
    db.functions ??= new Map();
    db.functions.set(text?.toLowerCase(), { fn, given: give(r, "db.function", fn), mustRepeat });
    return r.make();
  }
  for (const each of args) r.readAll(each);
  return r.make({ lineage: { method: method === "table" ? method : "sql", parents: lineagesIn(args), functions: [] } });
}

/** Where the text or a function's name is not known, the query is taken to call it. */
export function queryOver(r: Rehearsal, db: Thing, values: readonly Value[], text: string | undefined): Value {
  for (const each of values) r.readAll(each);
  const called = text?.toLowerCase().match(/\w+(?="?\s*\()/g) ?? ([] as string[]);
  const functions = [...(db.functions ?? [])].flatMap(([name, each]) =>
    text === undefined || name === undefined || called.includes(name) ? [each] : [],
  );
  return r.make({ lineage: { method: "sql", parents: lineagesIn(values), functions } });
}
