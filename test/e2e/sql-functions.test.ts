import { expect, test } from "vitest";
import { CLUSTER, LOCAL, program, project } from "./harness.ts";

const main = program(
  `const db = sqlContext(sc);
db.function("browser", { args: ["varchar"], returns: "varchar" }, (agent) => parse(agent).browser);
const hits = db.table(sc.parallelize([{ agent: "a/1" }, { agent: "b/1" }, { agent: "a/2" }], 2), { agent: "varchar" });
console.log(JSON.stringify(await db.sql\`select browser(agent) b, count(*)::int n from \${hits} group by 1 order by 1\`.collect()));
await db.sql\`select browser('none')\`.collect();`,
  'import { sqlContext } from "flintwork/sql"; import { parse } from "agents";',
);

test.each([LOCAL, CLUSTER])("on %s a function uses a package, and its throw names the user's line", async (master) => {
  const { status, stderr } = await project({
    "main.ts": main,
    "node_modules/agents/index.js": "exports.parse = (agent) => ({ browser: /(.*)\\//.exec(agent)[1] });",
  }).flintwork("run", "main.ts", "--master", master, "--conf", "task.maxFailures=1");
  expect(stderr).toContain('[{"b":"a","n":2},{"b":"b","n":1}]');
  expect(stderr).toMatch(/The function browser, defined at main.ts:4, threw for \('none'\)[\s\S]*main.ts:4:\d+/);
  expect(status).toBe(1);
});

test("a function that ends its process fails the run, which does not hang", async () => {
  const exiting = main.replace("parse(agent).browser", "process.exit(3)");
  const { status, stderr } = await project({ "main.ts": exiting.replace(/import \{ parse.*/, "") }).flintwork(
    "run",
    "main.ts",
  );
  expect([status, stderr]).toEqual([1, expect.stringContaining("exited with code 3 while a query was calling")]);
});
