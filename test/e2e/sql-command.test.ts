import { expect, test } from "vitest";
import { CLI, CLUSTER, PATIENTLY, project } from "./harness.ts";

const FILES = { "orders.csv": "day,amount,note\n2026-01-05,20.5,\n2026-01-06,8,\x1b[31mred\n" };

test("a query prints a table, and one that fails stops those after it", async () => {
  const command = project(FILES).start("sql");
  command.child.stdin?.end("select day, amount::decimal(9, 2) total, note from 'orders.csv'; select nope; select 1");
  const { status, stdout, stderr } = await command.ended;
  expect(stdout).toBe("day         total  note\n2026-01-05  20.50  NULL\n2026-01-06   8.00  red\n");
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^flintwork: Binder Error.*nope/)]);
  expect(stderr).not.toContain("query-program");
});

test("advice to set a reader's option says where that can be done", async () => {
  const { status, stderr } = await project({ "bare.csv": "1,a\n2,b\n" }).flintwork("sql", "from 'bare.csv'");
  expect([status, stderr]).toEqual([1, expect.stringMatching(/set header: false.*\nOnly a program can set/)]);
});

test("a query runs on a cluster, and prints JSON", async () => {
  const rows = await project(FILES).json("sql", "select max(day) d from 'orders.csv'", "--master", CLUSTER);
  expect(rows).toEqual([{ d: "2026-01-06" }]);
});

test.runIf(process.platform === "linux")("the prompt takes lines, recalls queries and survives Ctrl-C", async () => {
  const user = project({ ".flintwork/sql-history": '"select 6 * 7 earlier;"\n' });
  // This gives it a terminal.
  const prompt = user.spawn("script", ["-qec", `exec "${process.execPath}" "${CLI}" sql`, "/dev/null"], {
    TERM: "xterm",
  });
  async function type(keys: string, awaited: RegExp) {
    prompt.stdout = "";
    prompt.child.stdin?.write(keys);
    await expect.poll(() => prompt.stdout, PATIENTLY).toMatch(awaited);
  }
  await type("", /sql> /);
  await type("\x1b[A\r", /\b42\r\n.*sql> /s);
  await type("select 'dropped\r", /\.\.\. /);
  await type("half\x03", /\^C.*sql> /s);
  await type("select max(hash(range)) -- for ever\rfrom range(9e14::bigint);\r", /Stage 0/);
  await type("\x03", /The query was cancelled.*sql> /s);
  await type("\x1b[A", /select max\(hash\(range\)\) from range/);
  await type("\x03\x04", /\^C/);
  expect((await prompt.ended).status).toBe(0);
  expect(user.read(".flintwork/sql-history").trim().split("\n")).toHaveLength(2);
});
