import type * as t from "@babel/types";
import { callGlobal, callMethod, callOutside } from "./built-ins.ts";
import { evaluate, keyOf, placeAt } from "./expressions.ts";
import { bind } from "./patterns.ts";
import { definedCell, get, storedTrace } from "./properties.ts";
import { callQueries } from "./queries.ts";
import { callContext, callRdd } from "./rdds.ts";
import type { Frame, Rehearsal } from "./rehearsal.ts";
import { decidingTests, discard, giveBack, runAll } from "./statements.ts";
import { type Call, dottedName, isMember, namesIn, unwrapped } from "./syntax.ts";
import { awaited, type Scope, Thing, type Trace, traced, type Value } from "./values.ts";

const MAX_FRAMES = 40;
const LOGS = /(^|\.)(console|log|logger|debug|stdout|stderr)(\.|$)/i;

export function call(r: Rehearsal, node: Call, scope: Scope): Value {
  const [callee, isDiscarded] = [unwrapped(node.callee), r.discarded === node];
  const argsOf = (): Value[] => {
    const isLog = Number(r.errand !== undefined && LOGS.test(dottedName(callee)));
    r.idleDepth += isLog;
    const args = node.arguments.map((each) => evaluate(r, each, scope));
    r.at(node);
    r.idleDepth -= isLog;
    return isLog ? args.map(({ thing }) => (thing.closure ? traced(thing) : r.make())) : args;
  };
  if (node.type === "NewExpression") return construct(r, evaluate(r, callee, scope), argsOf());
  if (callee.type === "Import") return r.modules.load(r, node, String(argsOf()[0]?.thing.constant?.value));
  const self = scope.find("this")?.value;
  const base = scope.find("super")?.value;
  if (callee.type === "Super") return base && self ? initialise(r, base, self, argsOf()) : r.make();
  if (!isMember(callee)) return invoke(r, evaluate(r, callee, scope), undefined, argsOf(), node);

  const place = placeAt(r, callee, scope);
  const [{ owner, key }, args] = [place, argsOf()];
  const [{ thing }, name] = [owner, typeof key === "string" ? key : ""];
  if (callee.object.type === "Super") {
    const method = base && definedCell(base.thing.cell("prototype").value?.thing ?? thing, name)?.value;
    return invoke(r, method ?? r.make(), self, args);
  }
  if (thing.lineage) return callRdd(r, owner, thing.lineage, name, args);
  if (thing.kind === "context") return callContext(r, name, args);
  if (thing.kind === "queries") return callQueries(r, thing, name, args);
  if (thing.name || typeof key !== "string" || definedCell(thing, name)) {
    return invoke(r, get(r, place), owner, args, node);
  }
  if (thing.packageFile && r.errand && isDiscarded && thing.isShared) r.calledForEffect.add(thing);
  if (thing.packageFile && !isDiscarded) get(r, place);
  const [first] = node.arguments;
  return callMethod(r, owner, name, args, first && r.modules.textOf(first));
}

export function invoke(r: Rehearsal, fn: Value, self: Value | undefined, args: readonly Value[], at?: t.Node): Value {
  const { closure, native, name } = fn.thing;
  if (native) return native(args, at ?? r.site);
  if (!closure) return (name && callGlobal(r, name, args)) || callOutside(r, fn, args);
  const { node } = closure;
  const isRecursive = r.frames.some((frame) => frame.fn === node && frame.fn !== undefined);
  if (!("params" in node) || isRecursive || r.frames.length > MAX_FRAMES) return r.make({}, ...args);

  const [{ node: caller, site, arms, isInPackage }, scope] = [r, r.scopeIn(closure.scope, true)];
  if (node.type !== "ArrowFunctionExpression") scope.declare("this", self ?? r.make());
  const frame: Frame = { fn: node, armsBefore: arms.length, results: [], yields: [] };
  r.frames.push(frame);
  for (const [index, param] of node.params.filter((each) => dottedName(each) !== "this").entries()) {
    if (param.type === "RestElement") bind(r, param.argument, r.list(args.slice(index)), scope, scope);
    else bind(r, param, args[index] ?? r.constant(undefined), scope, scope);
    if (param.type !== "TSParameterProperty" || !self) continue;
    for (const field of namesIn(param.parameter)) self.thing.cell(field).value = scope.find(field)?.value;
  }
  if (node.body.type === "BlockStatement") runAll(r, node.body.body, scope);
  else
    giveBack(
      r,
      r.given?.fn === node && r.given.method === "foreach"
        ? discard(r, node.body, scope)
        : evaluate(r, node.body, scope),
    );
  r.frames.pop();
  const wasInPackage = r.isInPackage;
  r.arms = arms;
  r.pending = frame.pendingAtWait ?? r.pending;
  r.site = site;
  r.at(caller);

  const results = frame.results.map(({ value }) => (node.async ? awaited(value) : value));
  const tests = decidingTests(frame);
  const result = node.generator ? r.list(frame.yields) : (eitherOf(results, tests) ?? r.constant(undefined));
  if (wasInPackage && !isInPackage && !r.errand) for (const read of storedTrace(result).reads) read.isUsed = true;
  return result;
}

/**
 * One value to stand for several. The tests that choose among them count only if one is a plain yes, no or nothing:
 * otherwise they are likely to be one value got in two ways, as from a memo.
 */
export function eitherOf(values: readonly Value[], tests: readonly Trace[]): Value | undefined {
  const chosen = values.findLast(({ thing }) => thing.isKnown) ?? values.findLast(({ thing }) => !thing.constant);
  const isPlain = ({ thing }: Value): boolean =>
    Boolean(thing.constant ?? (thing.kind === "array" && !thing.cells.size));
  const kinds = new Set(values.map(({ thing }) => (thing.constant ? thing.constant.value : thing)));
  if (kinds.size <= 1) return values[0] && traced(values[0].thing, ...values);
  return traced(chosen?.thing ?? new Thing(false), ...values, ...(values.some(isPlain) ? tests : []));
}

export function classOf(r: Rehearsal, node: t.Class, outer: Scope): Value {
  const scope = r.scopeIn(outer);
  const base = node.superClass ? evaluate(r, node.superClass, outer) : undefined;
  const type = r.make({ closure: { node, scope }, prototype: base?.thing });
  const prototype = r.make({ kind: "object", prototype: base?.thing.cell("prototype").value?.thing });
  type.thing.cell("prototype").value = prototype;
  scope.declare("super", base ?? r.make());
  scope.declare("this", type);
  if (node.id) scope.declare(node.id.name, type);
  for (const member of node.body.body) {
    if (!("key" in member)) continue;
    const cell = (member.static ? type : prototype).thing.cell(keyOf(r, member.key, isComputed(member), scope));
    if (member.type === "ClassMethod" || member.type === "ClassPrivateMethod") {
      const fn = r.make({ closure: { node: member, scope } });
      if (member.kind === "get") cell.getter = fn;
      else if (member.kind !== "set") cell.value = fn;
    } else if (member.static && "value" in member && member.value) {
      r.store(cell, evaluate(r, member.value, scope));
    }
  }
  return type;
}

function construct(r: Rehearsal, type: Value, args: readonly Value[]): Value {
  if (!type.thing.closure) return invoke(r, type, undefined, args);
  const self = r.make({ kind: "object", prototype: get(r, { owner: type, key: "prototype" }).thing });
  const made = initialise(r, type, self, args);
  return made.thing.kind === "object" ? made : self;
}

function initialise(r: Rehearsal, type: Value, self: Value, args: readonly Value[]): Value {
  const { closure, name } = type.thing;
  if (name === "Map" || name === "Set") self.thing.kind = name === "Map" ? "map" : "set";
  if (!closure) return self;
  const { node } = closure;
  if ("params" in node) return invoke(r, type, self, args);
  if (r.frames.length > MAX_FRAMES || r.frames.some(({ fn }) => fn === node)) return self;
  r.frames.push({ ...r.frame, fn: node });
  const scope = r.scopeIn(closure.scope);
  scope.declare("this", self);
  const own = type.thing.cell("prototype").value?.thing.cells.get("constructor")?.value;
  const base = closure.scope.find("super")?.value;
  if (!own?.thing.closure && base) initialise(r, base, self, args);
  for (const member of node.body.body) {
    if (!("value" in member) || member.static || !member.value) continue;
    r.store(self.thing.cell(keyOf(r, member.key, isComputed(member), scope)), evaluate(r, member.value, scope));
  }
  if (own?.thing.closure) invoke(r, own, self, args);
  r.frames.pop();
  return self;
}

function isComputed(member: t.Node): boolean {
  return "computed" in member && member.computed === true;
}
