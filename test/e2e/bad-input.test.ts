import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { CLI, program, project } from "./harness.ts";

const user = project({
  "fine.ts": program("return 1;"),
  "syntax.ts": program("const a = ;"),
  "no-export.ts": "export const a = 1;",
  "not-a-program.ts": "export default 7;",
  "loads.ts": `const settings = JSON.parse("{}");\nexport default settings.a.b;`,
  "reads.ts": program("const lines = sc.textFile(args.input).map(Number);\nreturn lines.count();"),
  "empty.ts": program("const none = sc.emptyRDD();\nreturn none.reduce((a, b) => a + b);"),
  "saves.ts": program(`const numbers = sc.range(0, 1);\nawait numbers.saveAsTextFile("lib");`),
  "forgets.ts": program(`sc.range(0, 1).saveAsTextFile("lib");`),
  "lazy.ts": program("return sc.range(0, 1);"),
  "unawaited.ts": program("return { count: sc.range(0, 1).count() };"),
  "early.ts": program("return sc.range(0, 1).take(sc.range(0, 1).count());"),
  "pairs.ts": program("return sc.range(0, 2).reduceByKey((a, b) => a + b).collect();"),
  "body.ts": program(`await sc.range(0, 1).count();\nthrow new RangeError("too far");`),
  "task.ts": program("return sc.range(0, 4, 1, 2).map(check).collect();", `import { check } from "./lib/check.ts";`),
  "lib/check.ts": `export function check(n: number): number {\n  if (n === 3) throw new TypeError("three");\n  return n;\n}`,
  "typed.ts": `import { defineProgram } from "flintwork";
    const validate = () => ({ issues: [{ message: "Required", path: ["day"] }] });
    export default defineProgram({ args: { "~standard": { version: 1, vendor: "test", validate } } }, () => 1);`,
});

test.each([
  ["run syntax.ts", 2, /syntax\.ts:3:11: Unexpected ";"/],
  ["run absent.ts", 2, /no program file absent\.ts/],
  ["run no-export.ts", 2, /default export/],
  ["run not-a-program.ts", 2, /defineProgram/],
  ["run typed.ts", 2, /day is missing/],
  ["run fine.ts --master locl[2]", 2, /"locl\[2\]".*local\[N\]/],
  ["run fine.ts --master yarn", 2, /JVM executors/],
  ["run fine.ts --conf spark.speculaton=true", 2, /Did you mean "speculation"/],
  ["run fine.ts --conf run.timeout=soon", 2, /run\.timeout must be a time/],
  ["run fine.ts --id ../up", 2, /cannot be a run id/],
  ["run syntax.ts --detach", 2, /syntax\.ts:3:11/],
  ["status absent", 2, /no run absent/],
  ["run reads.ts --arg input=absent.txt", 1, /absent\.txt.*\n +at reads\.ts:3\n$/],
  ["run empty.ts", 1, /the RDD is empty\n +at empty\.ts:4\n$/],
  ["run saves.ts", 1, /lib already exists.*\n +at saves\.ts:4\n$/],
  ["run forgets.ts", 1, /lib already exists.*\n +at forgets\.ts:3\n$/],
  ["run lazy.ts", 1, /an RDD\. Call an action/],
  ["run unawaited.ts", 1, /a Promise \(at value\.count\)\. Await it/],
  ["run early.ts", 1, /not \[Promise of an action: await it\].*early\.ts:3/s],
  ["run pairs.ts", 1, /failed: Expected a \[key, value\] pair.*pairs\.ts:3/s],
  ["explain loads.ts", 1, /before its first job: .*reading 'b'.*loads\.ts:2/s],
  ["explain typed.ts", 2, /day is missing/],
  ["run loads.ts", 1, /reading 'b'.*loads\.ts:2/s],
  ["run body.ts", 1, /too far.*body\.ts:4/s],
  ["run task.ts", 1, /TypeError: three.*lib\/check\.ts:2/s],
])("flintwork %s exits with %i and a short message", async (line, expected, message) => {
  const { status, stdout, stderr } = await user.flintwork(...line.split(" "), "--json");
  const said = stderr
    .slice(stderr.indexOf("flintwork: "))
    .replace(/(A retry can .*\n)?To retry: flintwork retry \S+\n$/, "");
  expect(said).toMatch(message);
  expect(said.trim().split("\n").length).toBeLessThanOrEqual(5);
  expect(said).not.toMatch(/node:internal|dist\/|\.mjs/);
  expect({ status, stdout }).toEqual({ status: expected, stdout: "" });
});

test("a home that cannot be written is named, with the variable that moves it", async () => {
  const { status, stderr } = await user.spawn(process.execPath, [CLI, "run", "fine.ts"], { FLINTWORK_HOME: "fine.ts" })
    .ended;
  expect(stderr).toMatch(/^flintwork: Cannot keep runs in .*fine\.ts .*FLINTWORK_HOME.*\n$/);
  expect(status).toBe(1);
});

test("a program that cannot be bundled leaves no run", async () => {
  const fresh = project({ "syntax.ts": program("const a = ;") });
  await fresh.flintwork("run", "syntax.ts");
  const runs = fresh.path(".flintwork/runs");
  expect(existsSync(runs) ? readdirSync(runs) : []).toEqual([]);
});
