import type * as t from "@babel/types";
import { call, classOf, eitherOf, invoke } from "./calls.ts";
import { assign, bind, copyInto } from "./patterns.ts";
import { get, itemOf, keyFor, type Place, put } from "./properties.ts";
import { queryOver } from "./queries.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { branch, testOf, testsHere } from "./statements.ts";
import { isMember, keyName, type Member, unwrapped } from "./syntax.ts";
import { awaited, type Cell, type Key, type Scope, Thing, type Trace, traced, type Value } from "./values.ts";

export function evaluate(r: Rehearsal, wrapped: t.Node, scope: Scope): Value {
  const node = unwrapped(wrapped);
  const of = (inner: t.Node): Value => evaluate(r, inner, scope);
  r.at(node);
  switch (node.type) {
    case "Identifier":
      return node.name === "undefined" ? r.constant(undefined) : valueIn(r, variable(r, node.name, scope));
    case "ThisExpression":
      return scope.find("this")?.value ?? r.make();
    case "StringLiteral":
    case "NumericLiteral":
    case "BooleanLiteral":
      return r.constant(node.value);
    case "NullLiteral":
      return r.constant(null);
    case "ArrowFunctionExpression":
    case "FunctionExpression":
      return r.make({ closure: { node, scope } });
    case "ClassExpression":
      return classOf(r, node, scope);
    case "ArrayExpression":
      return arrayOf(r, node, scope);
    case "ObjectExpression":
      return objectOf(r, node, scope);
    case "MemberExpression":
    case "OptionalMemberExpression": {
      const place = placeAt(r, node, scope);
      const value = get(r, place);
      // To take turns among equals, as among clients, decides nothing.
      const isRoundRobin = node.property.type === "BinaryExpression" && node.property.operator === "%";
      return typeof place.key === "string" || isRoundRobin ? value : traced(value.thing, value, place.key);
    }
    case "CallExpression":
    case "OptionalCallExpression":
    case "NewExpression":
      return call(r, node, scope);
    case "TaggedTemplateExpression": {
      const tag = unwrapped(node.tag);
      const [owner, parts] = [of(isMember(tag) ? tag.object : tag), node.quasi.expressions.map(of)];
      if (owner.thing.kind === "queries")
        return queryOver(r, owner.thing, parts, String(node.quasi.quasis.map(({ value }) => value.raw)));
      return isMember(tag) ? computed(r, parts) : invoke(r, owner, undefined, [r.make(), ...parts]);
    }
    case "TemplateLiteral":
      return computed(r, node.expressions.map(of));
    case "BinaryExpression": {
      const sides = [of(node.left), of(node.right)];
      return /^([!=]==?|instanceof)$/.test(node.operator) ? r.make({}, ...sides) : computed(r, sides);
    }
    case "UnaryExpression": {
      const argument = unwrapped(node.argument);
      if (node.operator !== "delete" || !isMember(argument)) return r.make({}, of(argument));
      put(r, placeAt(r, argument, scope), r.make(), "remove");
      return r.make();
    }
    case "LogicalExpression": {
      const left = of(node.left);
      return orElse(r, left, () => of(node.right), node.operator === "&&");
    }
    case "ConditionalExpression": {
      const [test, values] = [testOf(r, node.test, scope), [] as Value[]];
      const sides = [node.consequent, node.alternate].map((side) => () => void values.push(of(side)));
      branch(r, test, sides);
      return eitherOf(values, [test.test]) ?? r.make();
    }
    case "SequenceExpression":
      return node.expressions.map(of).at(-1) ?? r.make();
    case "AwaitExpression": {
      const value = of(node.argument);
      r.wait();
      return awaited(value);
    }
    case "YieldExpression": {
      const value = node.argument ? of(node.argument) : r.make();
      r.wait();
      r.frame.yields.push(traced((node.delegate ? itemOf(r, value) : value).thing, value, ...testsHere(r)));
      return r.make();
    }
    case "AssignmentExpression":
    case "UpdateExpression":
      return change(r, node, scope);
    case "SpreadElement":
      return itemOf(r, of(node.argument));
    default:
      return r.make();
  }
}

/** A name that nothing declares is a global's. */
export function variable(r: Rehearsal, name: string, scope: Scope): Cell {
  return scope.find(name) ?? r.globals.declare(name, traced(Object.assign(new Thing(true), { name })));
}

export function placeAt(r: Rehearsal, node: Member, scope: Scope): Place {
  const owner = evaluate(r, node.object, scope);
  const key = keyOf(r, node.property, node.computed, scope);
  return { owner, key, keyText: node.computed ? r.modules.textOf(node.property) : undefined };
}

export function keyOf(r: Rehearsal, key: t.Node, isComputed: boolean | null | undefined, scope: Scope): Key {
  return keyName(key, isComputed) ?? keyFor(evaluate(r, key, scope));
}

/** A new value, worked out from others. */
export function computed(r: Rehearsal, from: readonly Value[], about: Partial<Thing> = {}): Value {
  const value = r.make(about, ...from.map((each) => r.readAll(each, 1)));
  return { ...value, operands: value.reads };
}

function valueIn(r: Rehearsal, cell: Cell): Value {
  cell.value ??= traced(new Thing(cell.owner.isShared));
  return traced(cell.value.thing, cell.value, r.read(cell));
}

function orElse(r: Rehearsal, left: Value, right: () => Value, isAnd: boolean): Value {
  let other = left;
  const taken = (): undefined => {
    other = right();
  };
  branch(r, { test: left, isEquality: false }, [taken, () => undefined]);
  return traced(
    left.thing.isKnown && !isAnd ? left.thing : other.thing.constant ? new Thing(!r.errand) : other.thing,
    left,
    other,
  );
}

function change(r: Rehearsal, node: t.AssignmentExpression | t.UpdateExpression, scope: Scope): Value {
  const isStatement = r.discarded === node;
  const target = unwrapped(node.type === "UpdateExpression" ? node.argument : node.left);
  const right = (): Value => (node.type === "UpdateExpression" ? r.make() : evaluate(r, node.right, scope));
  if (!isMember(target) && target.type !== "Identifier") {
    const value = right();
    r.at(node);
    bind(r, target, value, scope);
    return value;
  }
  const place = isMember(target) ? placeAt(r, target, scope) : variable(r, target.name, scope);
  const write = (value: Value): Value => {
    r.at(node);
    const how = node.operator === "--" || node.operator === "-=" ? "take" : "assign";
    if ("keyText" in place) put(r, place, value, how);
    else assign(r, place as Cell, value, how);
    return value;
  };
  if (node.operator === "=") return write(right());
  r.idleDepth += Number(isStatement);
  const old = "keyText" in place ? get(r, place) : valueIn(r, place as Cell);
  r.idleDepth -= Number(isStatement);
  if (/^(\?\?|\|\||&&)=$/.test(node.operator)) return orElse(r, old, () => write(right()), node.operator === "&&=");
  return write(computed(r, [old, right()]));
}

function arrayOf(r: Rehearsal, { elements }: t.ArrayExpression, scope: Scope): Value {
  const spread: Trace[] = [];
  const items = elements.flatMap((item) => {
    if (item?.type !== "SpreadElement") return [item ? evaluate(r, item, scope) : r.make()];
    const source = evaluate(r, item.argument, scope);
    spread.push(computed(r, [source]));
    return source.thing.kind === "array" ? source.thing.parts.slice(0, 8) : [itemOf(r, source)];
  });
  return r.list(items, ...spread);
}

function objectOf(r: Rehearsal, { properties }: t.ObjectExpression, scope: Scope): Value {
  const object = r.make({ kind: "object" });
  const spread: Trace[] = [];
  for (const property of properties) {
    if (property.type === "SpreadElement") {
      const source = evaluate(r, property.argument, scope);
      copyInto(r, object, source);
      spread.push(source);
      continue;
    }
    const cell = object.thing.cell(keyOf(r, property.key, property.computed, scope));
    if (property.type === "ObjectProperty") r.store(cell, evaluate(r, property.value, scope));
    else if (property.kind === "method") cell.value = r.make({ closure: { node: property, scope } });
    else if (property.kind === "get") cell.getter = r.make({ closure: { node: property, scope } });
  }
  return traced(object.thing, ...spread);
}
