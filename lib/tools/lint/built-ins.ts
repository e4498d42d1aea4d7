import { invoke } from "./calls.ts";
import { computed } from "./expressions.ts";
import { callbacksIn, change, get, itemOf, keyFor, put, storedTrace } from "./properties.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { TURNS, testsHere } from "./statements.ts";
import { NO_TRACE, type Thing, traced, type Value } from "./values.ts";

// What a rehearsal knows of the language, of Node, and of code that it does not look into.

const VISITS =
  /^(forEach|map|flatMap|filter|find(Last)?(Index)?|some|every|reduce(Right)?|sort|toSorted|replace(All)?)$/;
const GIVES_SAME_ITEMS = /^(filter|slice|concat|sort|toSorted|reverse|toReversed|values|flat)$/;
const DRAWS = [
  /^(Math\.random|(crypto\.)?(webcrypto|crypto)\.(random(UUID|Bytes|Int)|getRandomValues))$/,
  /^(uuid\.v[147]|nanoid(\.nanoid)?|ulid\.ulid|cuid|@paralleldrive\/cuid2\.createId)$/,
];

/** `undefined` for one that is like any unknown function. */
export function callGlobal(r: Rehearsal, fullName: string, args: readonly Value[]): Value | undefined {
  const name = fullName.replace(/^globalThis\./, "");
  const [first = r.make(), second = r.make(), third] = args;
  if (DRAWS.some((pattern) => pattern.test(name))) {
    return r.make({}, { ...NO_TRACE, draws: r.errand && !r.isInPackage ? [{ site: r.site, rdd: r.given }] : [] });
  }
  if (/createCipheriv$|\.encrypt$/.test(name)) {
    for (const draw of args.flatMap((each) => storedTrace(each).draws)) draw.isNonce = true;
  }
  if (/^(Weak)?(Map|Set)$/.test(name)) {
    return r.make({ kind: name.endsWith("Map") ? "map" : "set" }, r.readAll(first, 0));
  }
  if (/^(\w+\d+\w*)?Array$|^Buffer\.alloc|^Array\.of$/.test(name))
    return r.make({ kind: "array" }, r.readAll(first, 0));
  if (name.startsWith("Math.")) return computed(r, args);
  switch (name) {
    case "flintwork.defineProgram":
      r.programs.push(args.at(-1) ?? first);
      return args.at(-1);
    case "flintwork/sql.sqlContext":
      return r.make({ kind: "queries" });
    case "Date":
      return computed(r, args, { kind: "date" });
    case "Array.from":
      return callMethod(r, first, second.thing.closure ? "map" : "slice", [second], undefined);
    case "Object.values":
      return r.list(first.thing.parts, r.readAll(first, 0));
    case "Object.keys":
      return r.list([], r.readAll(first, 0));
    case "Object.entries":
      return r.list(
        first.thing.parts.map((part) => r.list([r.make(), part])),
        r.readAll(first, 0),
      );
    case "Object.create":
      return r.make({ kind: "object", prototype: first.thing });
    case "Object.assign":
    case "lodash.assign":
    case "lodash.merge":
      for (const source of args.slice(1)) assignAll(r, first, source);
      return traced(first.thing, ...args);
    case "Object.defineProperty": {
      const [value, getter] = ["value", "get"].map((key) => third?.thing.cells.get(key)?.value);
      if (value) put(r, { owner: first, key: keyFor(second) }, value);
      else first.thing.cell(keyFor(second)).getter = getter;
      return first;
    }
    case "Reflect.set":
    case "lodash.set":
      put(r, { owner: first, key: keyFor(second) }, third ?? r.make());
      return r.make();
    case "Object.freeze":
    case "Promise.resolve":
    case "Promise.all":
      return first;
    case "Promise":
      return invoke(r, first, undefined, [r.make(), r.make()]) && r.make();
    default:
      return undefined;
  }
}

/** A method that the program has not defined. A client may have `add` or `set` too, so those need a known kind. */
export function callMethod(
  r: Rehearsal,
  owner: Value,
  name: string,
  args: readonly Value[],
  keyText: string | undefined,
): Value {
  const [{ kind, closure, packageFile }, [first = r.make(), second = r.make()]] = [owner.thing, args];
  const place = { owner, key: keyFor(first), keyText };
  if (closure && name === "bind") {
    return r.make({ native: (more) => invoke(r, owner, first, [...args.slice(1), ...more]) });
  }
  if (closure && name === "call") return invoke(r, owner, first, args.slice(1));
  if (closure && name === "apply") return invoke(r, owner, first, second.thing.parts);
  if (/^(then|catch|finally)$/.test(name) && !packageFile) {
    const result = r.later(() => invoke(r, first, undefined, [name === "then" ? owner : r.make()]));
    return name === "then" ? result : owner;
  }
  if (kind === "map" || kind === "set") {
    if (name === "get") return get(r, place);
    if (name === "has") return r.make({}, get(r, place));
    if (name === "set" || name === "add") put(r, place, name === "set" ? second : r.constant(true));
    else if (name === "delete") put(r, place, r.make(), "remove");
    else if (name === "clear") change(r, owner, "remove", first);
    if (/^(set|add|delete|clear)$/.test(name)) return owner;
  }
  if (!packageFile && (name === "push" || name === "unshift")) {
    // Which items are there depends on what led here.
    const item = traced(first.thing, first, ...(owner.thing.isShared ? [] : testsHere(r)));
    r.idleDepth++;
    const length = get(r, { owner, key: "length" });
    r.idleDepth--;
    put(r, { owner, key: r.make() }, item, "append");
    return length;
  }
  // A generator is known by the array of what it yields.
  if (!packageFile && (/^(pop|shift|splice)$/.test(name) || (name === "next" && kind === "array"))) {
    const taken = name === "splice" ? r.list(owner.thing.parts, r.readAll(owner, 0)) : itemOf(r, owner, 1);
    change(r, owner, "take", first);
    return taken;
  }
  if (kind === "date" && name.startsWith("set")) change(r, owner, "assign", r.make({}, ...args));
  if (kind === "array" && /^(fill|set)$/.test(name)) change(r, owner, "remove", first);
  // A task that sorts what it only reads leaves it the same for the next.
  if (kind === "array" && /^(sort|reverse)$/.test(name) && !r.errand) change(r, owner, "assign", r.make());

  const visitor = VISITS.test(name) ? args.find(({ thing }) => thing.closure ?? thing.native) : undefined;
  const results = (visitor ? TURNS : []).map((turn) => {
    const [entry, index] = [itemOf(r, owner, turn), r.make()];
    const item = kind === "map" ? get(r, { owner: entry, key: "1" }) : entry;
    return invoke(r, visitor as Value, undefined, name.startsWith("reduce") ? [second, item, index] : [item, index]);
  });
  if (name === "map" && visitor) return r.list(results, { ...NO_TRACE, isRecord: owner.isRecord });
  if (name === "flatMap" && visitor) return r.list(results.map((result) => itemOf(r, result)));
  if (name.startsWith("reduce") && visitor) return results.at(-1) as Value;
  if (/^(at|find|findLast)$/.test(name)) return itemOf(r, owner, 1);
  if (GIVES_SAME_ITEMS.test(name) && !packageFile) {
    const added = name === "concat" ? args : [];
    return r.list(owner.thing.parts, computed(r, [owner, ...added]), ...results);
  }
  if (visitor) return r.make({}, owner, ...results);
  const result = callOutside(r, owner, args);
  if (name === "split") result.thing.kind = "array";
  return traced(result.thing, result, r.readAll(owner, 1));
}

/** It is taken to read all that it is given, and to call the functions among that at some time. */
export function callOutside(r: Rehearsal, fn: Value, args: readonly Value[]): Value {
  const given = args.map((each) => r.readAll(each));
  for (const { reads } of given) for (const read of reads) read.isHandedOn = true;
  r.handedOn.push(...given.flatMap(({ draws }) => draws));
  const results = args.flatMap((each) => {
    const { node } = each.thing.closure ?? {};
    const params = node && "params" in node ? node.params : undefined;
    return params
      ? [
          r.later(() =>
            invoke(
              r,
              each,
              undefined,
              params.map(() => r.make({}, fn)),
            ),
          ),
        ]
      : [];
  });
  const callbacks = r.errand ? [] : [...new Set([fn, ...args].flatMap((each) => callbacksIn(each)))];
  const about: Partial<Thing> = { packageFile: fn.thing.packageFile, isFromOutside: true, callbacks };
  return r.make(about, fn, ...given, ...results);
}

function assignAll(r: Rehearsal, owner: Value, source: Value): void {
  for (const [key, { value, isGuess }] of [...source.thing.cells]) {
    if (value && !isGuess) put(r, { owner, key: typeof key === "string" ? key : traced(key) }, value);
  }
  if (source.thing.kind !== "object") put(r, { owner, key: r.make({}, source) }, r.make({}, source));
}
