import { createRequire } from "node:module";
import type { ParserPlugin } from "@babel/parser";
import type * as t from "@babel/types";

export type Call = t.CallExpression | t.OptionalCallExpression | t.NewExpression;
export type Member = t.MemberExpression | t.OptionalMemberExpression;

/** These stand for the expression inside them. */
const WRAPPERS = /^(TS(As|Satisfies|NonNull|Instantiation)Expression|TSTypeAssertion)$/;

/** A file that the bundler takes and this parser does not is left unchecked: that is no reason to stop a run. */
export function parse(path: string, text: string): t.Program | undefined {
  // To import it, Node would first scan its whole source for the names that it exports.
  const babel: typeof import("@babel/parser") = createRequire(import.meta.url)("@babel/parser");
  const plugins: ParserPlugin[] = ["decorators-legacy", "decoratorAutoAccessors", "explicitResourceManagement"];
  if (/tsx?$/i.test(path)) plugins.push("typescript");
  if (!/ts$/i.test(path)) plugins.push("jsx");
  const options = { sourceFilename: path, errorRecovery: true, attachComment: false, plugins };
  try {
    return babel.parse(text, { ...options, sourceType: "unambiguous" }).program;
  } catch {
    return undefined;
  }
}

export function fileOf(node: t.Node): string {
  return node.loc?.filename ?? "";
}

export function isInPackage(path: string): boolean {
  return /(^|\/)node_modules\//.test(path);
}

export function isMember(node: t.Node): node is Member {
  return node.type === "MemberExpression" || node.type === "OptionalMemberExpression";
}

export function unwrapped(node: t.Node): t.Node {
  return WRAPPERS.test(node.type) ? unwrapped((node as t.TSAsExpression).expression) : node;
}

/** The name of a property, unless it is worked out as the program runs. */
export function keyName(key: t.Node, computed?: boolean | null): string | undefined {
  if (key.type === "StringLiteral" || key.type === "NumericLiteral") return String(key.value);
  if (key.type === "PrivateName") return `#${key.id.name}`;
  return key.type === "Identifier" && !computed ? key.name : undefined;
}

/** Such as `process.env.TZ`, with `…` for a part that has no name. */
export function dottedName(wrapped: t.Node): string {
  const node = unwrapped(wrapped);
  if (isMember(node)) return `${dottedName(node.object)}.${keyName(node.property, node.computed) ?? "…"}`;
  return node.type === "Identifier" ? node.name : node.type === "ThisExpression" ? "this" : "…";
}

/** The variables that a pattern declares. */
export function namesIn(pattern: t.Node | null): string[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((each) => namesIn(each.type === "RestElement" ? each : each.value));
    case "ArrayPattern":
      return pattern.elements.flatMap(namesIn);
    case "AssignmentPattern":
      return namesIn(pattern.left);
    case "RestElement":
      return namesIn(pattern.argument);
    default:
      return [];
  }
}
