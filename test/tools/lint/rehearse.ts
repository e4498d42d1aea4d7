import { mistakesIn } from "../../../lib/tools/lint/check-program.ts";
import { parse } from "../../../lib/tools/lint/syntax.ts";

export const FILES = {
  "h.ts": `export const seen = new Set();
export function remember(x) { seen.add(x); }
export const numbers = (context) => context.range(0, 9);
export let level = 0; export function raise() { level++; }
export const memoize = (fn) => { const known = new Map(); return (x) => { if (!known.has(x)) known.set(x, fn(x)); return known.get(x); }; };`,
  "node_modules/tally/index.js": `exports.Tally = class { size = 0; label = "t"; add() { this.size++; } };
function Old() { this.all = []; }
Old.prototype.note = function (x) { this.all.push(x); };
Old.prototype.count = function () { return this.all.length; };
exports.old = () => new Old();
exports.Client = class { sent = 0; cache = new Map(); send(x) { this.sent++; this.cache.set(x, post(x)); } url(x) { return this.cache.get(x) ?? "u"; } };`,
};

/** The body starts on line 3 of `main.ts`. */
export function mistakesOf(body: string) {
  const main = `import { defineProgram } from "flintwork"; import { sqlContext } from "flintwork/sql"; import * as all from "./h"; import { remember, numbers, memoize, seen as theirs } from "./h"; import { Tally, Client, old } from "tally"; import { createCipheriv, randomBytes, randomUUID } from "node:crypto"; import { v4 } from "uuid";
export default defineProgram(async (sc, args) => { const rdd = sc.jsonl("in"); let n = 0; const list = [];
${body}
});`;
  const files = { ...FILES, "main.ts": main };
  return mistakesIn({
    entry: "main.ts",
    resolve: (_, name) => ({ "./h": "h.ts", tally: "node_modules/tally/index.js" })[name],
    textOf: (path) => files[path],
    syntaxOf: (path) => parse(path, files[path]),
  });
}
