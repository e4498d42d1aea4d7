import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { CLI, project, ROOT } from "../e2e/harness.ts";
import { blocksOf } from "../project/manual-pages.ts";

/** Stands in for npx, which would look for a package that it does not find in the registry. */
const PRELUDE = `set -e; exec 2>&1
flintwork() { node "${CLI}" "$@"; }
tsx() { node node_modules/tsx/dist/cli.mjs "$@"; }
npx() { "$@"; }
`;

/** An empty folder, after the install of Getting started. */
function installed(packages: string[]) {
  const here = project({ "package.json": '{ "type": "module" }' });
  mkdirSync(here.path("node_modules"));
  symlinkSync(ROOT, here.path("node_modules/flintwork"));
  for (const name of ["zod", "tsx", "@duckdb", ...packages]) {
    symlinkSync(join(ROOT, "node_modules", name), here.path(`node_modules/${name}`));
  }
  return here;
}

/** The lines that a page shows must be printed whole and in order, among others. `…` stands for any text. */
function printing(shown: string) {
  const lines = shown.trimEnd().split("\n");
  const patterns = lines.map((line) => line.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replaceAll("…", ".*"));
  return new RegExp(patterns.map((pattern) => `^${pattern}$`).join("[^]*?"), "m");
}

/**
 * Does what a page says, in an empty folder. A block marked `sh` is run, and the `text` block after it is what it prints.
 * One marked `shell` needs a registry or AWS, and is left out.
 */
export async function follow(page: string, { env = {}, packages = [] } = {}) {
  const [here, blocks] = [installed(packages), blocksOf(readFileSync(`docs/${page}.md`, "utf8"))];
  expect(blocks.map(({ language }) => language)).toContain("sh");
  for (const [at, { language, code, name }] of blocks.entries()) {
    if (name) here.write(name, code);
    if (language !== "sh") continue;
    const shown = blocks[at + 1];
    expect(shown?.language).toBe("text");
    const { stdout, status } = await here.spawn("bash", ["-c", PRELUDE + code], { ...env, NO_COLOR: "1" }).ended;
    expect(stdout).toMatch(printing(shown.code));
    expect(status, stdout).toBe(/^flintwork: /m.test(shown.code) ? 1 : 0);
  }
}
