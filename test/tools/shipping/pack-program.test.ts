import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, readFileSync, truncateSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { type Architecture, shipmentOf } from "../../../lib/core/shipment.ts";
import { unpackArchive } from "../../../lib/data/archive.ts";
import { bundleProgramSync, type ShippingOptions } from "../../../lib/tools/client/bundle.ts";
import { filesUnder, pathFrom } from "../../../lib/tools/shipping/installed-package.ts";
import { LockFile } from "../../../lib/tools/shipping/lock-file.ts";
import { packProgram } from "../../../lib/tools/shipping/pack-program.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";
import { addon, type Files, fakeProject, pkg, WASM, wasmPackage, writeFiles } from "./fake-project.ts";

const importing = (...names: string[]) => ({ "main.ts": names.map((name) => `import "${name}";`).join("\n") });

function pack(files: Files, architecture: Architecture = "arm64", options?: ShippingOptions) {
  return packProgram(bundleProgramSync("main.ts", fakeProject(files), options), architecture);
}

async function unpack({ archives }: ReturnType<typeof pack>) {
  const folder = temporaryFolder();
  for (const { file } of archives) await unpackArchive(readFileSync(file), folder);
  const files = filesUnder(folder).map((file) => pathFrom(folder, file));
  return { files, require: createRequire(join(folder, "main.js")) };
}

const shipped = (packed: { code: string }) => Object.keys(shipmentOf(packed.code)?.packages ?? {});

/** As sharp and DuckDB are published: a package for each platform, of which this machine has one. */
const SPLIT = {
  ...importing("split"),
  ...pkg(
    "node_modules/split",
    {
      optionalDependencies: { "split-linux-x64": "1.0.0", "split-linux-arm64": "1.0.0", "split-darwin-arm64": "1.0.0" },
    },
    { "index.js": 'require("split-linux-x64/a.node"); require("split-darwin-arm64/a.node")' },
  ),
  ...pkg("node_modules/split-linux-x64", { os: ["linux"], cpu: ["x64"] }, { "a.node": addon("x64") }),
};

const compiled = (bytes: Uint8Array, name = "compiled") =>
  pkg(`node_modules/${name}`, {}, { "index.js": "require(__dirname + '/find')", "build/Release/a.node": bytes });

describe("which packages are shipped", () => {
  test("none, and nothing is added, if none holds a binary that it loads", () => {
    const packed = pack({ ...importing("inlined"), ...pkg("node_modules/inlined", {}, { "unused.wasm": WASM }) });
    expect(packed).toEqual({ code: expect.not.stringContaining("__flintwork"), archives: [] });
    expect(shipmentOf(packed.code)).toBeUndefined();
  });

  test("one that a bundled package imports, and one that is named", () => {
    const files = {
      ...importing("plain"),
      ...pkg("node_modules/plain", {}, { "index.js": 'require("adder")' }),
      ...wasmPackage("node_modules/plain/node_modules/adder"),
      ...pkg("node_modules/fonts"),
    };
    expect(shipped(pack(files, "arm64", { nodeModules: ["fonts"] }))).toEqual(["adder", "fonts"]);
    expect(() => pack(files, "arm64", { nodeModules: ["font"] })).toThrow("nodeModules names font, which is not");
  });

  test("DuckDB, for a program that imports flintwork/sql", () => {
    const bundle = bundleProgramSync("main.ts", fakeProject(importing("flintwork/sql")));
    expect(shipmentOf(bundle.code)?.imports).toEqual(["@duckdb/node-api"]);
  });

  test("not an optional one that Lambda could not load", () => {
    const packed = pack({
      ...importing("plain"),
      ...pkg("node_modules/plain", { optionalDependencies: { compiled: "1" } }, { "index.js": 'require("compiled")' }),
      ...compiled(addon("x64")),
    });
    expect([shipped(packed), packed.archives]).toEqual([[], []]);
  });
});

describe("each package finds the versions that it was installed with", () => {
  const user = (folder: string, range: string) =>
    wasmPackage(folder, { dependencies: { dep: range } }, 'exports.dep = require("dep/package.json").version');
  const store = (name: string) => `node_modules/.pnpm/${name}/node_modules`;
  const layouts = {
    npm: {
      ...user("node_modules/a", "1"),
      ...user("node_modules/b", "2"),
      ...pkg("node_modules/dep", { version: "2.0.0" }),
      ...pkg("node_modules/a/node_modules/dep", { dependencies: { a: "1" } }),
    },
    pnpm: {
      ...user(`${store("a@1")}/a`, "1"),
      ...user(`${store("b@1")}/b`, "2"),
      ...pkg(`${store("dep@1")}/dep`),
      ...pkg(`${store("dep@2")}/dep`, { version: "2.0.0" }),
      [`${store("a@1")}/dep`]: { linkTo: `${store("dep@1")}/dep` },
      [`${store("b@1")}/dep`]: { linkTo: `${store("dep@2")}/dep` },
      "node_modules/a": { linkTo: `${store("a@1")}/a` },
      "node_modules/b": { linkTo: `${store("b@1")}/b` },
    },
  };

  test.each(Object.entries(layouts))("as %s lays them out", async (_, files) => {
    const { require } = await unpack(pack({ ...importing("a", "b"), ...files }));
    expect([require("a").dep, require("b").dep, require("a").add(2, 3)]).toEqual(["1.0.0", "2.0.0", 5]);
  });

  test("where the bundle would need two versions under one name", async () => {
    const { require } = await unpack(
      pack({
        ...importing("adder", "plain"),
        ...wasmPackage("node_modules/adder", {}, "exports.version = 2"),
        ...pkg(
          "node_modules/plain",
          { dependencies: { adder: "1" } },
          { "index.js": 'module.exports = require("adder")' },
        ),
        ...wasmPackage("node_modules/plain/node_modules/adder", {}, "exports.version = 1"),
      }),
    );
    expect([require("adder").version, require("plain").version]).toEqual([2, 1]);
  });
});

describe("builds", () => {
  test("only the function's is kept of those that a package holds", async () => {
    const prebuilds = { "linux-x64/a.node": addon("x64"), "linux-arm64/a.node": addon("arm64") };
    const files = { ...prebuilds, "android-arm64/a.node": addon("arm64"), "index.js": "require(__dirname)" };
    const packed = pack({ ...importing("all"), ...pkg("node_modules/all", {}, files) });
    expect((await unpack(packed)).files.filter((file) => file.endsWith(".node"))).toEqual([
      "node_modules/all/linux-arm64/a.node",
    ]);
    expect(shipmentOf(packed.code)).toMatchObject({ builtFor: { platform: "linux-arm64", packages: ["all"] } });
  });

  test.each([
    [addon("x64"), "is built for x64"],
    [Buffer.from("cffaedfe", "hex"), "is built for macOS"],
    [addon("arm64", "node_register_module_v115"), "is built for another version of Node"],
    [addon("arm64", "napi_register_module_v1\0GLIBC_2.17\0GLIBC_2.38\0"), "needs glibc 2.38"],
  ])("one that an install script made for this machine is refused: %#", (bytes, why) => {
    expect(() => pack({ ...importing("compiled"), ...compiled(bytes) })).toThrow(
      `Cannot ship compiled for linux-arm64: compiled/build/Release/a.node ${why}`,
    );
  });

  const linked = (minor: number) => addon("arm64", `napi_register_module_v1\0GLIBC_2.${minor}\0`);
  const prebuilt = (files) => ({
    ...importing("prebuilt"),
    ...pkg("node_modules/prebuilt", {}, { "index.js": 'require("./a.node")', ...files }),
  });

  test.each([
    [{ "a.node": linked(35) }, "a.node"],
    [{ "a.node": linked(34), "lib/libpdf.so.1": linked(35) }, "lib/libpdf.so.1"],
  ])("a prebuilt binary that needs a newer glibc than Lambda's is refused: %#", (files, path) => {
    expect(() => pack(prebuilt(files))).toThrow(`prebuilt/${path} needs glibc 2.35, and Lambda has 2.34`);
  });

  test("one that has an older build beside it, or is only a tool, is not", () => {
    const files = { "a.node": linked(28), "new/a.node": linked(38), "bin/tool": linked(38) };
    expect(() => pack(prebuilt(files))).not.toThrow();
  });

  /** Stands in for npm, which gives one tarball. The package suite asks the real one. */
  function offerTarball() {
    const folder = temporaryFolder();
    const manifest = { name: "split-linux-arm64", os: ["linux"], cpu: ["arm64"] };
    const npm = `#!/bin/sh
      [ "$2" = split-linux-arm64@1.0.0 ] || { echo 404 >&2; exit 1; }
      cp "${folder}/a.tgz" "$npm_config_pack_destination"`;
    writeFiles(folder, { ...pkg("package", manifest, { "a.node": addon("arm64") }), npm });
    chmodSync(join(folder, "npm"), 0o755);
    execFileSync("tar", ["-czf", "a.tgz", "package"], { cwd: folder });
    vi.stubEnv("PATH", folder + delimiter + process.env.PATH);
    onTestFinished(() => void vi.unstubAllEnvs());
    return `sha512-${createHash("sha512")
      .update(readFileSync(join(folder, "a.tgz")))
      .digest("base64")}`;
  }
  const locking = (name: string, entry: object) => ({
    "package-lock.json": JSON.stringify({ packages: { [`node_modules/${name}`]: entry } }),
  });

  test("another platform's is fetched, and must be the one that the lock file knows", async () => {
    const withChecksum = (integrity: string) => ({
      ...SPLIT,
      ...locking("split-linux-arm64", { version: "1.0.0", integrity }),
    });
    const { files } = await unpack(pack(withChecksum(offerTarball())));
    expect(files.filter((file) => file.endsWith(".node"))).toEqual(["node_modules/split-linux-arm64/a.node"]);
    expect(() => pack(withChecksum("sha512-other"))).toThrow("does not have the checksum in package-lock.json");
  });

  test.each([
    [{ "split-linux-arm64": "2.0.0" }, "npm could not fetch split-linux-arm64@2.0.0: 404"],
    [{ "split-linux-arm64": "^1.0.0" }, "no lock file gives the version of split-linux-arm64@^1.0.0"],
    [{ "split-linux-x64": "1.0.0" }, "split has no build for it"],
  ])("if there is none to fetch, the package is named: %j", (optionalDependencies, why) => {
    offerTarball();
    const files = { ...SPLIT, ...pkg("node_modules/split", { optionalDependencies }) };
    expect(() => pack(files)).toThrow(`Cannot ship split for linux-arm64: ${why}`);
  });

  test("an install that is behind the lock file is refused", () => {
    expect(shipped(pack({ ...SPLIT, ...locking("split", { version: "1.0.0" }) }, "x64"))).toEqual(["split"]);
    expect(() => pack({ ...SPLIT, ...locking("split", { version: "1.1.0" }) }, "x64")).toThrow(
      "split 1.0.0 is installed, and package-lock.json has 1.1.0",
    );
  });
});

test.each([
  ["pnpm-lock.yaml", "packages:\n\n  '@a/b@1.2.3':\n    resolution: {integrity: sha512-x+/=}\n\n  '@a/bc@2.0.0':\n"],
  ["yarn.lock", '# v1\n\n"@a/b@^1.0.0", "@a/b@^1.2.0":\r\n  version "1.2.3"\r\n  integrity sha512-x+/=\r\n'],
  ["bun.lock", '{\n  "@a/b": ["@a/b@1.2.3", "", {}, "sha512-x+/="],\n  "c": ["c@1.0.0", "", { "@a/b": "^1" }],\n}'],
])("%s gives versions and checksums", (name, text) => {
  const lockFile = LockFile.above(fakeProject({ [name]: text }));
  expect(lockFile?.versionsOf("@a/b")).toEqual([{ version: "1.2.3", integrity: "sha512-x+/=" }]);
});

test("what is packed follows the files, and holds nothing of the checkout's place", () => {
  const files = { "main.ts": 'import "adder"; export default [import.meta.url, __dirname];', "data/a": "1" };
  const packWith = (more = {}) =>
    pack({ ...files, ...wasmPackage("node_modules/adder"), ...more }, "arm64", { assets: ["data"] }).code;
  const code = packWith();
  expect(code + atob(code.split("base64,").at(-1))).not.toMatch(/my.{1,3}project/);
  expect(packWith()).toBe(code);
  expect(packWith({ "data/a": "2" })).not.toBe(code);
  expect(packWith({ "node_modules/adder/more.js": "" })).not.toBe(code);
});

test("assets that are missing, or too large, are refused", () => {
  const folder = fakeProject({ "main.ts": "", "model.bin": "" });
  expect(() => bundleProgramSync("main.ts", folder, { assets: ["modle.bin"] })).toThrow("no asset modle.bin");
  const bundle = bundleProgramSync("main.ts", folder, { assets: ["model.bin"] });
  truncateSync(join(folder, "model.bin"), 251 * 2 ** 20);
  expect(() => packProgram(bundle, "arm64")).toThrow("250 MiB, and these take 251. The largest: model.bin (251 MiB)");
});

test("a file that the program opens, and that is not listed, gets a warning", () => {
  const main =
    'export default [new URL("./a.json", import.meta.url), new URL("b/", import.meta.url), new URL("./out.txt", import.meta.url)];';
  const folder = fakeProject({ "src/main.ts": main, "src/a.json": "", "src/b/c": "" });
  const unlisted = (...assets: string[]) => bundleProgramSync("src/main.ts", folder, { assets }).unlisted;
  expect(unlisted("src/b")).toEqual([expect.stringContaining("src/main.ts opens src/a.json, which will be missing")]);
  expect(unlisted("src/a.json")).toEqual([expect.stringContaining("opens src/b,")]);
  expect(unlisted("src")).toEqual([]);
});
