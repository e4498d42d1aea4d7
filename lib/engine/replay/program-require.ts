import { createRequire } from "node:module";
import * as flintwork from "../../api/index.ts";
import { UsageError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import { loadedPackages, requirePackage } from "../../core/require-package.ts";
import { isOutput } from "./program-console.ts";
import { drawn, inBody, refused } from "./stand-ins.ts";

const requireReal = createRequire(import.meta.url);

/** The functions of Node's modules that the body may not call, because a replay would get another answer. */
const UNREPEATABLE = new Map<string, RegExp>([
  ["fs", /^[a-z]/],
  ["fs/promises", /^[a-z]/],
  ["child_process", /^[a-z]/],
  ["timers", /^set/],
  ["timers/promises", /^set/],
  ["dns", /^(lookup|resolve|reverse)/],
  ["dns/promises", /^(lookup|resolve|reverse)/],
  ["http", /^(get|request)$/],
  ["https", /^(get|request)$/],
  ["http2", /^connect$/],
  ["net", /^(connect|createConnection)$/],
  ["tls", /^connect$/],
  ["crypto", /^(random|getRandomValues|generateKey)/],
]);

/** Each function has one stand-in, so that it is the same wherever it is imported. */
const guarded = new WeakMap<object, unknown>();

let sql: object | undefined;

/** Call it before loading a program that imports `flintwork/sql`. Other programs start sooner without it. */
export async function loadSql(): Promise<void> {
  sql ??= await import("../../api/sql/index.ts");
}

/** The `require` of a program's bundle, which holds all that it imports but Flintwork, Node's modules and shipped packages. */
export function programRequire(id: string): unknown {
  if (id === "flintwork") return flintwork;
  if (id === "flintwork/sql") return known(sql);
  if (id.startsWith("flintwork/"))
    throw new UsageError(`A program can import "flintwork" and "flintwork/sql", but not "${id}"`);
  if (loadedPackages.has(id)) return requirePackage(id);
  const name = id.replace(/^node:/, "");
  const pattern = UNREPEATABLE.get(name);
  return pattern ? guard(requireReal(id), name, pattern) : requireReal(id);
}

function guard(module: object, name: string, pattern: RegExp): object {
  return new Proxy(module, {
    get(_, key) {
      if (key === "promises" && UNREPEATABLE.has(`${name}/promises`)) return programRequire(`node:${name}/promises`);
      const value = Reflect.get(module, key);
      if (typeof value !== "function" || typeof key !== "string" || !pattern.test(key)) return value;
      if (!guarded.has(value)) guarded.set(value, standInFor(name, key)(value));
      return guarded.get(value);
    },
  });
}

function standInFor(name: string, key: string): ReturnType<typeof refused> {
  const what = `${name}.${key}`;
  if (name === "crypto") return drawn(what);
  if (!/^fs\.(write|fsync)(Sync)?$/.test(what)) return refused(what);
  // A logger's writes are printed once, as those of `console` are.
  return inBody((body, args, callReal) => {
    if (!isOutput(args[0])) body.refuse(what);
    else if (key === "fsync") return process.nextTick(args[1] as () => void, null);
    return callReal(args);
  });
}
