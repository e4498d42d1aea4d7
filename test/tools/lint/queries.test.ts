// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are programs
import { expect, test } from "vitest";
import { mistakesOf } from "./rehearse.ts";

const check = (body: string) =>
  mistakesOf(`const db = sqlContext(sc), o = { args: ["int"], returns: "int" };\n${body}`);
const COUNTS = 'db.function("f", o, (x) => { n++; return x; });';

test.each([
  [`${COUNTS} await db.sql\`select F(1)\`.collect(); return n;`, "given to db.function changes n, which"],
  ['db.function("f", o, () => n++); await db.query(args.sql).saveAsCsv("x");', "depends on what earlier records left"],
  [`${COUNTS} await db.query("from t", { tables: { t: db.sql\`select f(1)\` } }).count(); return n;`, "changes n,"],
  [`${COUNTS} await db.iceberg("t").append(db.sql\`select f(1)\`); return n;`, "changes n,"],
  [`${COUNTS} await db.iceberg("t").overwrite(db.csv("a"), { where: db.expr\`f(a)\` }); return n;`, "changes n,"],
  ['db.function("f", o, (x) => x + n); const p = db.sql`select f(1)`.collect(); n++; await p;', "after the collect"],
  ['db.function("f", o, (x) => Math.random() < x); await db.sql`select f(1)`.collect();', "Set volatile: true"],
])("%s is refused", (body, problem) => {
  expect(check(body)).toEqual([expect.stringContaining(problem)]);
});

test.each([
  `${COUNTS} await db.sql\`select f from t\`.collect(); return n;`,
  'const m = new Map(); db.function("f", o, (x) => { if (!m.has(x)) m.set(x, slow(x)); return m.get(x); }); await db.sql`select f(1)`.collect();',
  'db.function("f", o, (x) => x + n); await db.sql`select f(1)`.collect(); n++; await db.sql`select f(1)`.collect();',
  'db.function("f", { args: ["int"], volatile: true }, (x) => Math.random() < x); await db.sql`select f(1)`.collect();',
  'db.function("f", { args: [] }, () => Math.random()); await db.sql`select f()`.collect();',
])("%s is right", (body) => {
  expect(check(body)).toEqual([]);
});
