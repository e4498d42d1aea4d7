import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { blocksOf, pages } from "./manual-pages.ts";

test("every TypeScript sample compiles against the package", () => {
  // Inside the project, so that the samples find its packages.
  mkdirSync(".flintwork", { recursive: true });
  const folder = mkdtempSync(".flintwork/samples-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  // A folder for each page, because a sample may import another of its page by name.
  const samples = pages.flatMap(({ file, text }) =>
    blocksOf(text)
      .filter(({ language }) => language === "ts")
      .map(({ name, code }, index) => ({ path: join(folder, file, name ?? `${index}.ts`), code })),
  );
  for (const { path, code } of samples) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, `${code}\nexport {};`);
  }
  const config = { extends: resolve("tsconfig.json"), include: ["**/*.ts", resolve("lib/**/*.d.ts")] };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config));

  const { stdout, status } = spawnSync("npx", ["tsc", "-p", folder], { encoding: "utf8" });
  expect(samples.length).toBeGreaterThan(3);
  expect({ stdout, status }).toEqual({ stdout: "", status: 0 });
});

test("every link, and every source file that a page names, exists", () => {
  const missing = pages.flatMap(({ file, text }) => {
    const links = [...text.matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, path = ""]) => join(dirname(file), path));
    const named = [...text.matchAll(/`((?:lib|test|infra|functions|examples|scripts)\/[\w./-]*)`/g)].map(
      ([, path = ""]) => path,
    );
    return [...links, ...named].filter((path) => !existsSync(path)).map((path) => `${file}: ${path}`);
  });
  expect(missing).toEqual([]);
});

test("every link to a heading finds it", () => {
  const anchorsOf = (file: string) =>
    [...readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const links = [...pages, { file: "CHANGELOG.md", text: readFileSync("CHANGELOG.md", "utf8") }].flatMap(
    ({ file, text }) =>
      [...text.matchAll(/\]\((?!https?:)([^)#]*)#([^)]+)\)/g)].map(([, path, anchor]) => ({
        file,
        target: path ? join(dirname(file), path) : file,
        anchor,
      })),
  );
  expect(links.length).toBeGreaterThan(50);
  expect(links.filter(({ target, anchor }) => !anchorsOf(target).includes(anchor))).toEqual([]);
});
