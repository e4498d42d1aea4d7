import type * as t from "@babel/types";
import type { Write } from "./accesses.ts";
import { evaluate, keyOf, placeAt, variable } from "./expressions.ts";
import { get, put, storedTrace } from "./properties.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { isMember, unwrapped } from "./syntax.ts";
import { type Cell, type Scope, traced, type Value } from "./values.ts";

/** Gives a pattern its value. It declares the variables in `home`, and without one assigns to them. */
export function bind(r: Rehearsal, wrapped: t.Node, value: Value, scope: Scope, home?: Scope): void {
  const node = unwrapped(wrapped);
  const inner = (pattern: t.Node, part: Value): void => bind(r, pattern, part, scope, home);
  if (isMember(node)) {
    put(r, placeAt(r, node, scope), value);
  } else if (node.type === "Identifier") {
    if (home) home.declare(node.name, value);
    else assign(r, variable(r, node.name, scope), value);
  } else if (node.type === "AssignmentPattern") {
    const isMissing = value.thing.constant !== undefined && value.thing.constant.value === undefined;
    inner(node.left, isMissing ? evaluate(r, node.right, scope) : value);
  } else if (node.type === "TSParameterProperty") {
    inner(node.parameter, value);
  } else if (node.type === "ArrayPattern") {
    for (const [index, item] of node.elements.entries()) {
      if (item?.type === "RestElement") inner(item.argument, r.make({ kind: "array" }, r.readAll(value, 0)));
      else if (item) inner(item, get(r, { owner: value, key: String(index) }));
    }
  } else if (node.type === "ObjectPattern") {
    const taken = new Set<unknown>();
    for (const property of node.properties) {
      if (property.type === "RestElement") {
        const rest = r.make({ kind: "object" }, value);
        copyInto(r, rest, value, taken);
        inner(property.argument, rest);
      } else {
        const key = keyOf(r, property.key, property.computed, scope);
        taken.add(key);
        inner(property.value, get(r, { owner: value, key }));
      }
    }
  }
}

export function assign(r: Rehearsal, cell: Cell, value: Value, how: Write["how"] = "assign"): void {
  r.note(cell, how, r.errand ? traced(value.thing, storedTrace(value)) : value);
  // A task's own variable that is set on one side of a branch may as well hold something else.
  const isOneOfSeveral = value.thing.constant && !cell.owner.isShared && r.arms.length > r.frame.armsBefore;
  r.store(cell, isOneOfSeveral ? r.make({}, value) : value);
}

/** As a spread does, into an object that is being made. */
export function copyInto(r: Rehearsal, target: Value, source: Value, except = new Set<unknown>()): void {
  const read = r.read(source.thing.whole);
  for (const [key, { value, isGuess }] of [...source.thing.cells]) {
    if (!value || isGuess || except.has(key)) continue;
    target.thing.cell(typeof key === "string" ? key : traced(key)).value = traced(value.thing, value, read);
  }
}
