import type * as t from "@babel/types";
import type { Arm, Jump } from "./accesses.ts";
import { classOf } from "./calls.ts";
import { evaluate } from "./expressions.ts";
import { bind } from "./patterns.ts";
import { itemOf } from "./properties.ts";
import type { Frame, Rehearsal } from "./rehearsal.ts";
import { dottedName, namesIn, unwrapped } from "./syntax.ts";
import { NO_TRACE, type Scope, type Thing, type Trace, type Value } from "./values.ts";

/** The second shows what one round leaves for the next. */
export const TURNS = [0, 1];
const JUMPS: readonly Jump[] = ["pass", "loop", "function"];

/** Each of these gives how far it jumps, if it always does. */
export function runAll(r: Rehearsal, statements: readonly t.Node[], scope: Scope): Jump | undefined {
  hoist(r, statements, scope);
  for (const statement of statements) {
    const jump = run(r, statement, scope);
    if (jump) return jump;
  }
  return undefined;
}

export function hoist(r: Rehearsal, statements: readonly t.Node[], scope: Scope): void {
  for (const statement of statements) {
    const node = "declaration" in statement ? statement.declaration : statement;
    if (node?.type === "VariableDeclaration") {
      const home = node.kind === "var" ? scope.ofFunction : scope;
      for (const { id } of node.declarations) for (const name of namesIn(id)) home.declare(name);
    } else if (node?.type === "FunctionDeclaration" && node.id) {
      scope.declare(node.id.name, r.make({ closure: { node, scope } }));
    } else if (node?.type === "ClassDeclaration" && node.id) {
      scope.declare(node.id.name);
    }
  }
}

export function run(r: Rehearsal, node: t.Node, scope: Scope): Jump | undefined {
  r.at(node);
  switch (node.type) {
    case "ExpressionStatement":
      discard(r, node.expression, scope);
      return undefined;
    case "VariableDeclaration":
      for (const { id, init } of node.declarations) {
        const value = init ? evaluate(r, init, scope) : r.constant(undefined);
        if (!value.thing.constant) value.thing.kind ??= declaredKind(id);
        if (init || node.kind !== "var") declare(r, node, id, value, scope);
      }
      return undefined;
    case "ClassDeclaration":
      scope.declare(node.id?.name ?? "default", classOf(r, node, scope));
      return undefined;
    case "BlockStatement":
      return runAll(r, node.body, r.scopeIn(scope));
    case "LabeledStatement":
      return run(r, node.body, scope);
    case "ReturnStatement":
      giveBack(r, node.argument ? evaluate(r, node.argument, scope) : r.constant(undefined));
      return "function";
    case "ThrowStatement":
      evaluate(r, node.argument, scope);
      return "function";
    case "BreakStatement":
      return "loop";
    case "ContinueStatement":
      return "pass";
    case "IfStatement": {
      const sides = [node.consequent, node.alternate].map((side) => () => (side ? run(r, side, scope) : undefined));
      return branch(r, testOf(r, node.test, scope), sides);
    }
    case "SwitchStatement": {
      const [test, inner, count] = [evaluate(r, node.discriminant, scope), r.scopeIn(scope), r.arms.length];
      const sides = node.cases.map(({ consequent }) => (): Jump | undefined => {
        const jump = runAll(r, consequent, inner);
        return jump === "loop" ? undefined : jump;
      });
      branch(r, { test, isEquality: true }, [...sides, () => undefined]);
      r.meet(count, "loop");
      return undefined;
    }
    case "TryStatement":
      return runTry(r, node, scope);
    case "WhileStatement":
    case "DoWhileStatement":
    case "ForStatement":
    case "ForInStatement":
    case "ForOfStatement":
      runLoop(r, node, scope);
      return undefined;
    default:
      return undefined;
  }
}

export function giveBack(r: Rehearsal, value: Value): void {
  if (r.frame.fn === r.body) r.readAll(value);
  r.frame.results.push({ value, arms: r.arms.slice(r.frame.armsBefore) });
}

/** The tests that choose among a function's results. One whose two sides give the same decides nothing. */
export function decidingTests({ results }: Frame): Trace[] {
  const decides = ({ branch }: Arm): boolean => {
    const under = results.filter(({ arms }) => arms.some((arm) => arm.branch === branch));
    const ends = under.flatMap(({ arms }) => arms.slice(-1).filter((arm) => arm.branch === branch));
    const bothReturn = new Set(ends.map(({ side }) => side)).size === 2;
    return !bothReturn || new Set(under.map(({ value }) => identityOf(value))).size > 1;
  };
  const branches = new Map(results.flatMap(({ arms }) => arms.map((arm) => [arm.branch, arm])));
  return [...branches.values()].filter(decides).map(({ test }) => test);
}

const NO_ITEMS = Symbol("no items");

function identityOf({ thing, reads }: Value): unknown {
  if (thing.kind === "array" && thing.cells.size === 0 && reads.length === 0) return NO_ITEMS;
  return thing.constant ? thing.constant.value : thing;
}

/** What has decided that the function gets this far. */
export function testsHere(r: Rehearsal): Trace[] {
  return r.arms.slice(r.frame.armsBefore).map(({ test }) => test);
}

export function testOf(r: Rehearsal, node: t.Node, scope: Scope): Pick<Arm, "test" | "isEquality"> & { test: Value } {
  const isEquality = (each: t.Node): boolean =>
    each.type === "LogicalExpression"
      ? isEquality(each.left) || isEquality(each.right)
      : each.type === "BinaryExpression" && /^[!=]=/.test(each.operator);
  return { test: evaluate(r, node, scope), isEquality: isEquality(node) };
}

export function branch(
  r: Rehearsal,
  about: Pick<Arm, "test" | "isEquality">,
  sides: readonly (() => Jump | undefined)[],
): Jump | undefined {
  const [{ pending }, id] = [r, {}];
  const ends = sides.map((work, side) => {
    r.pending = pending;
    return { jump: r.inArm({ ...about, branch: id, side }, work), pending: r.pending, side };
  });
  const open = ends.filter(({ jump }) => !jump);
  // What was pending stays so only if no side has waited.
  const isPendingInAll = (errand: object): boolean => open.every((end) => end.pending.some((each) => each === errand));
  const stillPending = (open.length > 0 ? open : ends).flatMap((end) => end.pending);
  r.pending = [...new Set(stillPending)].filter((errand) => !pending.includes(errand) || isPendingInAll(errand));
  const until = JUMPS.find((jump) => ends.some((end) => end.jump === jump));
  if (open.length === 0) return until;
  if (until && open.length === 1) r.arms = [...r.arms, { ...about, branch: id, side: open[0]?.side ?? 0, until }];
  return undefined;
}

function runTry(r: Rehearsal, { block, handler, finalizer }: t.TryStatement, scope: Scope): Jump | undefined {
  const count = r.arms.length;
  let jump = run(r, block, scope);
  if (handler) {
    // What the block throws ends up here.
    r.meet(count, "function");
    const inner = r.scopeIn(scope);
    if (handler.param) bind(r, handler.param, r.make(), inner, inner);
    const arm = { branch: {}, side: 0, test: NO_TRACE, isEquality: false };
    const { isRetrying } = r;
    r.isRetrying = true;
    const caught = r.inArm(arm, () => run(r, handler.body, inner));
    // If the block jumps away, only a failure gets any further.
    r.isRetrying = isRetrying || jump !== undefined;
    jump &&= caught;
  }
  return (finalizer ? run(r, finalizer, scope) : undefined) ?? jump;
}

function runLoop(r: Rehearsal, node: t.Loop, outer: Scope): void {
  const [count, { isRetrying }] = [r.arms.length, r];
  let scope = r.scopeIn(outer);
  if (node.type === "ForStatement" && node.init?.type === "VariableDeclaration") runAll(r, [node.init], scope);
  else if (node.type === "ForStatement" && node.init) evaluate(r, node.init, scope);
  const items = "right" in node ? evaluate(r, node.right, scope) : undefined;
  for (const turn of TURNS) {
    if (items && "left" in node) {
      scope = r.scopeIn(outer);
      if (node.type === "ForOfStatement" && node.await) r.wait();
      const item = node.type === "ForOfStatement" ? itemOf(r, items, turn) : r.make({}, r.readAll(items, 0));
      const { left } = node;
      if (left.type !== "VariableDeclaration") bind(r, left, item, scope);
      else for (const { id } of left.declarations) declare(r, left, id, item, scope);
    } else if ("test" in node && node.test) {
      evaluate(r, node.test, scope);
    }
    const jump = run(r, node.body, scope);
    r.meet(count, "pass");
    if (jump && jump !== "pass") break;
    if (node.type !== "ForStatement") continue;
    // Each round has its own copies of the variables that `let` declares here.
    const earlier = scope;
    scope = r.scopeIn(outer);
    for (const [name, { value }] of earlier.variables) scope.declare(name, value);
    if (node.update) discard(r, node.update, scope);
  }
  r.meet(count, "loop");
  r.isRetrying = isRetrying;
}

/** A `var` that is declared again, as in a loop, is the same variable with a new value. */
function declare(r: Rehearsal, { kind }: t.VariableDeclaration, id: t.Node, value: Value, scope: Scope): void {
  if (kind === "var") for (const name of namesIn(id)) scope.ofFunction.declare(name);
  bind(r, id, value, scope, kind === "var" ? undefined : scope);
}

export function discard(r: Rehearsal, wrapped: t.Node, scope: Scope): Value {
  const node = unwrapped(wrapped);
  r.discarded = node.type === "AwaitExpression" ? node.argument : node;
  return evaluate(r, node, scope);
}

function declaredKind(id: t.Node): Thing["kind"] {
  const declared = id.type === "Identifier" ? id.typeAnnotation : undefined;
  const type = declared?.type === "TSTypeAnnotation" ? declared.typeAnnotation : undefined;
  const name = type?.type === "TSTypeReference" ? dottedName(type.typeName) : undefined;
  return name === "Map" ? "map" : name === "Set" ? "set" : type?.type === "TSArrayType" ? "array" : undefined;
}
