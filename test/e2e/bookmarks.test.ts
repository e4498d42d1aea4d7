import { expect, test } from "vitest";
import { CLUSTER, program, project } from "./harness.ts";

test("the local masters share a bookmark, which the command lists, shows and resets", async () => {
  const body = `return (await sc.textFile("in", { bookmark: "logs" }).saveAsTextFile("out", { append: true })).rows;`;
  const here = project({ "main.ts": program(body), "in/a": "1\n2\n" });
  expect(await here.json("run", "main.ts")).toBe(2);
  here.write("in/b", "3\n");
  expect(await here.json("run", "main.ts", "--master", CLUSTER, "--id", "second")).toBe(1);

  const [status, shown, wrong] = await Promise.all([
    here.flintwork("status", "second"),
    here.flintwork("bookmarks", "show", "logs"),
    here.flintwork("bookmarks", "reset"),
  ]);
  expect(status.stdout).toContain(
    `\n\nTook 1 file (2 B) from the bookmark logs\nAppended 1 row to ${here.path("out")}, as 1 file (2 B)\n\n`,
  );
  expect(shown.stdout).toMatch(/^logs +2 +2 .*by second\n\n.*WRITES TO\n.*out\/\n\n.*LAST BATCH\n.*in\/b\n$/m);
  expect(wrong).toMatchObject({ status: 2, stderr: expect.stringContaining("reset NAME") });
  await here.json("bookmarks", "reset", "logs");
  expect(await here.json("bookmarks")).toEqual([{ name: "logs", batches: 0, files: 0, tables: [] }]);
});

test("a run's last line says what it left undone, and the command repairs a bookmark", async () => {
  const body = `const lines = sc.textFile("in", { bookmark: "logs" });
    return args.look ? lines.take(1) : (await lines.saveAsTextFile("out", { append: true })).rows;`;
  const here = project({ "main.ts": program(body), "in/a": "1\n2\n", "in/b": "3\n" });
  const lastLine = async (...args: string[]) =>
    (await here.flintwork("run", "main.ts", ...args)).stderr.trim().split("\n").at(-1);
  expect(await lastLine("--dry-run")).toMatch(/^Would have appended 3 rows to .*out, as/);
  expect(await lastLine("--arg", "look=1")).toMatch(
    /bookmark logs did not advance, .* only a part of it. The next run/,
  );
  expect(await here.json("bookmarks", "mark-read", "logs", "in/b")).toEqual({ name: "logs", files: 1 });
  expect(await here.json("run", "main.ts")).toBe(2);
  await here.json("bookmarks", "reset", "logs");
  expect(await here.json("bookmarks", "take-over", "logs", "out")).toEqual({ name: "logs", files: 2 });
  await here.json("bookmarks", "forget", "logs", "in/b");
  expect(await here.json("run", "main.ts")).toBe(1);
});
