// `npm run bench:bookmark`: what a run costs once its bookmark has read very many files.
import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { describeMachine } from "./machine.ts";
import { measure, withScratch } from "./measure.ts";
import { whole } from "./options.ts";
import { megabytes, printTable, seconds } from "./report.ts";

const FILES_PER_FOLDER = 1000;
const PROGRAM = `
  import { defineProgram } from "flintwork";
  export default defineProgram(async (sc, { dir }) => {
    const saved = await sc.textFile(dir + "/inbox", { bookmark: "b" }).saveAsTextFile(dir + "/table", { append: true });
    return saved.rows;
  });`;

const { values } = parseArgs({ options: { files: { type: "string", default: "1000000" } } });
const files = whole("files", values.files);
console.log(describeMachine());

await withScratch(async (dir) => {
  const upload = (n: number): void => {
    const folder = join(dir, "inbox", `${Math.floor(n / FILES_PER_FOLDER)}`);
    if (n % FILES_PER_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `${n}.txt`), `${n}\n`);
  };
  const run = async (title: string, expected: number): Promise<string[]> => {
    const argv = [
      process.execPath,
      "dist/cli.mjs",
      "run",
      join(dir, "main.ts"),
      "--arg",
      `dir=${dir}`,
      "--master",
      "local[2]",
    ];
    const taken = await measure({ argv, env: { FLINTWORK_HOME: join(dir, "home") } }, dir);
    if (Number(taken.stdout) !== expected) throw new Error(`${title}: ${taken.stdout} rows, not ${expected}`);
    return [title, seconds(taken.seconds), megabytes(taken.peakBytes)];
  };
  writeFileSync(join(dir, "main.ts"), PROGRAM);
  for (let n = 0; n < files; n++) upload(n);
  const rows = [await run("All of them new", files), await run("None new", 0)];
  upload(files);
  rows.push(await run("One new", 1));
  const receipts = readdirSync(join(dir, "table")).filter((name) => name.includes(".receipt-"));
  const stored = megabytes(statSync(join(dir, "table", String(receipts[0]))).size);
  printTable(
    `An inbox of ${files.toLocaleString("en")} files. Its list takes ${stored}.`,
    ["Run", "Time", "Peak memory"],
    rows,
  );
});
