import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { RDD } from "../../../lib/api/rdd/rdd.ts";
import { bundleProgram } from "../../../lib/tools/client/bundle.ts";
import { checkProgram, mayBeMistaken, mistakesIn } from "../../../lib/tools/lint/check-program.ts";
import { ACTIONS, NARROW, SHUFFLES } from "../../../lib/tools/lint/rdds.ts";
import { parse } from "../../../lib/tools/lint/syntax.ts";
import { mistakesOf } from "./rehearse.ts";

test("a program that changes nothing is not parsed", () => {
  expect(mayBeMistaken("const big = sc.range(0, 9).filter((n) => n >= 3 && n !== 5);")).toBe(false);
  expect(["n++", "a.push(1)", "for (var d of e)", "randomUUID()", "new Tally()"].filter(mayBeMistaken)).toHaveLength(5);
});

test("the check knows each method that makes an RDD or runs a job", () => {
  const methodsWhere = (pattern: RegExp) =>
    Object.entries(Object.getOwnPropertyDescriptors(RDD.prototype))
      .filter(([name, { value }]) => name !== "constructor" && pattern.test(value))
      .map(([name]) => name);
  const making = methodsWhere(/return this\.(derive\w*|combine|joinAs|eachPartition)\("(?!countBy)/);
  const running = methodsWhere(/return \S+\.(act|run|saveTo|reduceAs|takeLeast|statistic)\("(?!getNum|saveAs)/);
  expect([making.length, running.length].every((count) => count > 15)).toBe(true);
  expect(making.filter((name) => !NARROW.has(name) && !SHUFFLES.has(name))).toEqual([]);
  expect(running.filter((name) => !ACTIONS.has(name))).toEqual([]);
});

test("a program too long to go through is judged by its start", () => {
  const endless = `${"for (const x of list) ".repeat(40)} f(x);`;
  expect(mistakesOf(`await rdd.foreach(() => n++); f(n); ${endless}`)).toHaveLength(1);
});

test.each(["examples", "test/bench/programs"])("the programs in %s pass", async (folder) => {
  for (const name of readdirSync(folder).filter((file) => file.endsWith(".ts"))) {
    const { inputs } = await bundleProgram(`${folder}/${name}`);
    expect(Object.keys(inputs).at(-1)).toBe(`${folder}/${name}`);
    checkProgram(inputs, ".");
  }
});

test("the programs in the docs pass", () => {
  const pages = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)].filter((file) =>
    file.endsWith(".md"),
  );
  const samples = pages.flatMap((page) => [...readFileSync(page, "utf8").matchAll(/^```ts\n([\s\S]*?)^```/gm)]);
  const mistakes = samples.flatMap(([, text]) =>
    mistakesIn({ entry: "a.ts", resolve: () => undefined, textOf: () => text, syntaxOf: (path) => parse(path, text) }),
  );
  expect([samples.length > 10, mistakes]).toEqual([true, []]);
});
