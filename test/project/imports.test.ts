import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** A folder may import from itself and from those before it, types included. */
const LAYERS = ["core", "state", "data", "api", "engine", "backends", "tools"];

/** The only files of the driver and the scheduler that may do I/O. */
const SHELLS =
  /(handler|carry-out|earlier-run|read-carried|older-batches|leftovers|run-driver|driver-program|explain|restart)\.ts$/;

const sources = ["lib", "functions", "infra"]
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)))
  .filter((file) => /\.tsx?$/.test(file))
  .map((file) => {
    const text = readFileSync(file, "utf8");
    const found = text.matchAll(/^(?:import|export) (?:[^;]*? from )?"([^"]+)";|\bimport\("([^"]+)"\)/gm);
    const imports = [...found].map(([, name, late = ""]) => name ?? late);
    return { file, text, imports: imports.map((name) => (name.startsWith(".") ? join(dirname(file), name) : name)) };
  });

function layerOf(file: string) {
  const [top, folder = ""] = file.split("/");
  if (top === "functions" || top === "infra") return LAYERS.length;
  return top === "lib" ? LAYERS.indexOf(folder) : -1;
}

function importsWhere(isWrong: (file: string, imported: string) => boolean) {
  return sources.flatMap(({ file, imports }) =>
    imports.filter((name) => isWrong(file, name)).map((name) => `${file} → ${name}`),
  );
}

test("every file has a layer, and imports from no later one", () => {
  expect(sources.filter(({ file }) => layerOf(file) === -1).map(({ file }) => file)).toEqual([]);
  expect(importsWhere((file, name) => layerOf(name) > layerOf(file))).toEqual([]);
});

test("no two folders of a layer import each other", () => {
  const folderOf = (file: string) => /^lib\/[^/]+\/[^/]+(?=\/)/.exec(file)?.[0];
  const edges = new Set(
    sources.flatMap(({ file, imports }) => imports.map((name) => `${folderOf(file)} ${folderOf(name)}`)),
  );
  const isMutual = (from?: string, to?: string) => !!from && !!to && from !== to && edges.has(`${to} ${from}`);
  expect(edges).toContain("lib/engine/driver lib/engine/replay");
  expect(importsWhere((file, name) => isMutual(folderOf(file), folderOf(name)))).toEqual([]);
});

test("the architecture page lists the same layers, in the same order", () => {
  const picture = /^lib\/\n((?: {2}.*\n)+)/m.exec(readFileSync("docs/architecture.md", "utf8"))?.[1] ?? "";
  expect([...picture.matchAll(/^ {2}(\w+)\//gm)].map(([, name]) => name)).toEqual(LAYERS);
});

test("only the AWS backend and the construct import AWS packages", () => {
  const isAws = (name: string) => /^(@aws-sdk|@smithy|aws-cdk-lib|constructs)/.test(name);
  expect(importsWhere((file, name) => isAws(name) && !/^(lib\/backends\/aws|infra)\//.test(file))).toEqual([]);
});

test("the driver's and the scheduler's decisions read no clock, draw no random number and wait for nothing", () => {
  const cores = sources.filter(({ file }) => /^lib\/engine\/(driver|scheduler)\//.test(file) && !SHELLS.test(file));
  const impure =
    /\b(await|async|Date|Platform)\b|Math\.random\(|\bprocess\.|"node:(?!util)|\/state\/(?!journal\/round)/;
  expect(cores.length).toBeGreaterThan(20);
  const code = (text: string) => text.replace(/\/\*[\s\S]*?\*\/|\/\/ .*/g, "");
  expect(cores.filter(({ text }) => impure.test(code(text))).map(({ file }) => file)).toEqual([]);
});

test("no files of the data layer import each other in a circle, types included", () => {
  const data = sources.filter(({ file }) => file.startsWith("lib/data/"));
  const left = new Map(data.map(({ file, imports }) => [file, imports]));
  expect(left.size).toBeGreaterThan(100);
  // What is in no circle goes, from both ends.
  for (let size = 0; size !== left.size; ) {
    size = left.size;
    const imported = new Set([...left.values()].flat());
    for (const [file, imports] of left) {
      if (!imported.has(file) || !imports.some((name) => left.has(name))) left.delete(file);
    }
  }
  expect([...left].map(([file, imports]) => `${file} → ${imports.filter((name) => left.has(name))}`)).toEqual([]);
});
