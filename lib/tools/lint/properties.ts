import type { Write } from "./accesses.ts";
import { invoke } from "./calls.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { type Cell, type Key, Thing, type Trace, traced, type Value } from "./values.ts";

/** A property, an item or an entry. */
export interface Place {
  readonly owner: Value;
  readonly key: Key;
  /** How the key is written, which shows two keys to be the same. */
  readonly keyText?: string | undefined;
}

const MAX_PROTOTYPES = 10;
const MAX_PARTS = 100;

export function keyFor(value: Value): Key {
  return value.thing.constant ? String(value.thing.constant.value) : value;
}

/** The cell that the program has filled for a name, in the object or in a class of its. */
export function definedCell(thing: Thing, name: string): Cell | undefined {
  let at: Thing | undefined = thing;
  for (let depth = 0; at && depth < MAX_PROTOTYPES; at = at.prototype, depth++) {
    const cell = at.cells.get(name);
    if (cell?.getter || (cell?.value && !cell.isGuess)) return cell;
  }
  return undefined;
}

export function get(r: Rehearsal, { owner, key, keyText }: Place): Value {
  const { thing } = owner;
  if (thing.packageFile && !r.errand && r.calledForEffect.has(thing)) r.suspectFiles.add(thing.packageFile);
  const defined = typeof key === "string" ? definedCell(thing, key) : undefined;
  if (defined?.getter) return invoke(r, defined.getter, owner, []);
  if (!defined && (key === "length" || key === "size")) {
    const { reads } = r.read(thing.whole);
    return r.make({}, owner, { isRecord: false, reads, operands: reads, draws: [] });
  }
  const cell = thing.cell(key);
  const value = (defined ?? cell).value ?? guess(cell, thing, key);
  const part = { key, keyText };
  const reads: Trace[] = [r.read(cell, part)];
  if (typeof key !== "string") reads.push(r.read(thing.whole, part, key.thing.isShared && !key.isRecord));
  else if (!value.thing.closure) reads.push(r.read(thing.unnamed, part, true));
  return traced(value.thing, value, owner, ...reads);
}

export function put(r: Rehearsal, place: Place, value: Value, how: Write["how"] = "assign"): void {
  const { owner, key, keyText } = place;
  const { thing } = owner;
  if (key === "length") {
    change(r, owner, "remove", value);
    return;
  }
  const part = { key, keyText, isOfRecord: owner.isRecord };
  const noted = thing.isShared && r.errand ? traced(value.thing, storedTrace(value)) : value;
  const cells = [thing.cell(key), thing.whole, ...(typeof key === "string" ? [] : [thing.unnamed])];
  for (const cell of cells) r.note(cell, how, noted, part);
  r.store(thing.cell(key), value);
}

/** A change to no one part, such as `clear()`. */
export function change(r: Rehearsal, { thing, isRecord }: Value, how: Write["how"], value: Value): void {
  for (const cell of [thing.whole, thing.unnamed]) r.note(cell, how, value, { isOfRecord: isRecord });
}

/** Some item of a collection. `turn` picks among those that are known. */
export function itemOf(r: Rehearsal, collection: Value, turn = 0): Value {
  const { thing } = collection;
  const [read, { parts }] = [r.read(thing.whole), thing];
  const known = parts.length > 1 || parts[0]?.thing.isKnown ? parts.at(turn === 0 ? 0 : -1) : undefined;
  const item = known ?? traced(new Thing(thing.isShared), ...parts);
  const value = traced(item.thing, item, collection, read);
  return thing.kind === "map" ? r.list([r.make({}, collection, read), value]) : value;
}

/** What a value and its parts depend on, with nothing read. */
export function storedTrace(value: Value, depth = 4, seen = new Set<Thing>()): Trace {
  if (depth === 0 || value.thing.closure || seen.has(value.thing)) return value;
  const parts = seen.add(value.thing).size > MAX_PARTS ? [] : value.thing.parts;
  return traced(value.thing, value, ...parts.map((part) => storedTrace(part, depth - 1, seen)));
}

/** The program's functions that a value is, or holds. */
export function callbacksIn(value: Value, depth = 2): readonly Value[] {
  const { closure, kind, callbacks } = value.thing;
  if (closure) return [value];
  return kind && depth > 0 ? value.thing.parts.flatMap((part) => callbacksIn(part, depth - 1)) : callbacks;
}

function guess(cell: Cell, owner: Thing, key: Key): Value {
  // An unknown key may pick any of the parts.
  const part = typeof key === "string" && owner.kind === "object" ? undefined : owner.parts.at(-1);
  if (part?.thing.isKnown && (typeof key !== "string" || /^\d/.test(key))) return part;
  const thing = Object.assign(new Thing(owner.isShared), { holder: cell });
  if (owner.name && typeof key === "string") {
    thing.name = key === "default" ? owner.name : `${owner.name}.${key}`;
    thing.packageFile = owner.packageFile;
  }
  [cell.value, cell.isGuess] = [traced(thing), true];
  return cell.value;
}
