import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** A file may import from its own layer and from those before it. The longest matching path decides its layer. */
const LAYERS = [
  ["lib/protocol/", "lib/conf/", "lib/platform/"],
  ["lib/codec/", "lib/store/", "lib/journal/", "lib/history/", "lib/platform/local/"],
  ["lib/formats/"],
  ["lib/shuffle/"],
  ["lib/rdd/", "lib/index.ts"],
  ["lib/replay/"],
  ["lib/scheduler/", "lib/executor/"],
  ["lib/driver/"],
  [
    "lib/triggers/",
    "lib/platform/aws/",
    "lib/platform/cluster/",
    "lib/platform/local/local-backend.ts",
    "lib/platform/local/local-files.ts",
    "lib/platform/backend.ts",
  ],
  ["lib/client/", "lib/ui/", "lib/rdd/direct/", "lib/testing.ts"],
  ["lib/cli/", "functions/", "infra/"],
];

/** The only files of the driver and the matcher that may do I/O. */
const SHELLS = /(handler|carry-out|run-driver|driver-program|explain|restart)\.ts$/;

const sources = ["lib", "functions", "infra"]
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)))
  .filter((file) => /\.tsx?$/.test(file))
  .map((file) => {
    const text = readFileSync(file, "utf8");
    // Imports of types alone leave nothing in the bundles.
    const found = text.matchAll(/^(?:import|export) (?!type\b)[^;]*?from "([^"]+)"|\bawait import\("([^"]+)"\)/gm);
    const imports = [...found].map(([, name, late = ""]) => name ?? late);
    return { file, text, imports: imports.map((name) => (name.startsWith(".") ? join(dirname(file), name) : name)) };
  });

function layerOf(file: string) {
  const matches = LAYERS.flatMap((paths, layer) =>
    paths.filter((path) => file.startsWith(path)).map((path) => ({ path, layer })),
  );
  return matches.sort((a, b) => b.path.length - a.path.length)[0]?.layer;
}

function importsWhere(isWrong: (file: string, imported: string) => boolean) {
  return sources.flatMap(({ file, imports }) =>
    imports.filter((name) => isWrong(file, name)).map((name) => `${file} → ${name}`),
  );
}

test("every file has a layer, and imports from no later one", () => {
  expect(sources.filter(({ file }) => layerOf(file) === undefined).map(({ file }) => file)).toEqual([]);
  expect(importsWhere((file, name) => (layerOf(name) ?? -1) > (layerOf(file) ?? -1))).toEqual([]);
});

test("only the AWS ports, the emulators' wiring and the construct import AWS packages", () => {
  const isAws = (name: string) => /^(@aws-sdk|@smithy|aws-cdk-lib|constructs)/.test(name);
  expect(importsWhere((file, name) => isAws(name) && !/^(lib\/platform\/(aws|cluster)|infra)\//.test(file))).toEqual(
    [],
  );
});

test("the driver's and the matcher's decisions read no clock, draw no random number and wait for nothing", () => {
  const cores = sources.filter(({ file }) => /^lib\/(driver|scheduler)\//.test(file) && !SHELLS.test(file));
  const impure = /\b(await|async|Date|Platform)\b|Math\.random\(|\bprocess\.|"node:(?!util)|\/store\//;
  expect(cores.length).toBeGreaterThan(30);
  const code = (text: string) => text.replace(/\/\*[\s\S]*?\*\/|\/\/ .*/g, "");
  expect(cores.filter(({ text }) => impure.test(code(text))).map(({ file }) => file)).toEqual([]);
});
