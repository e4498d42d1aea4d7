import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { unpackArchive } from "../../lib/data/archive.ts";
import { filesUnder } from "../../lib/tools/shipping/installed-package.ts";
import { devDependencies, version } from "../../package.json";

const COUNTS = [
  ["flint", 3],
  ["steel", 2],
];
const ELF_MACHINE = { arm64: 183, x64: 62 };
const root = process.cwd();
const scratch = mkdtempSync(join(tmpdir(), "flintwork-package-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** `npm run` puts this repository's tools on the path, and its folder in npm's settings. A user has neither. */
const env = {
  ...process.env,
  PATH: process.env.PATH?.split(delimiter)
    .filter((folder) => !folder.startsWith(root))
    .join(delimiter),
  npm_config_local_prefix: undefined,
  FLINTWORK_HOME: undefined,
};

async function run(cwd: string, command: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

async function tarball() {
  await run(root, "npm", "pack", "--pack-destination", scratch);
  return join(scratch, `flintwork-${version}.tgz`);
}

/** A repository of the files as they are now, committed or not. It has no `dist`, so npm must build it. */
async function gitUrl() {
  const repository = join(scratch, "flintwork.git");
  const git = (...args: string[]) => run(root, "git", "--git-dir", repository, "--work-tree", root, ...args);
  await run(scratch, "git", "init", "--bare", repository);
  await git("add", "--all");
  await git("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgSign=false", "commit", "-m", "Test");
  return `git+${pathToFileURL(repository)}`;
}

describe.each([
  ["a tarball", tarball],
  ["a git URL", gitUrl],
])("installed from %s in an empty folder", (_, source) => {
  const project = join(scratch, source.name);
  const inProject = (command: string, ...args: string[]) => run(project, command, ...args);
  const install = (...specs: string[]) => inProject("npm", "install", "--no-audit", "--no-fund", ...specs);
  const pinned = (name: keyof typeof devDependencies) => `${name}@${devDependencies[name]}`;
  const flintwork = async (...args: string[]) =>
    JSON.parse(await inProject("node_modules/.bin/flintwork", ...args, "--json"));
  const compile = (file: string, ...options: string[]) =>
    inProject("node_modules/.bin/tsc", file, "--strict", "--module", "nodenext", "--outDir", "out", ...options);

  beforeAll(async () => {
    cpSync("test/package/project", project, { recursive: true });
    writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
    // No dependency may ask for a later Node than this one.
    await install("--engine-strict", await source(), pinned("typescript"));
  });

  test("it brings neither the CDK nor its own sources", () => {
    expect(readdirSync(join(project, "node_modules")).filter((name) => /cdk|constructs/.test(name))).toEqual([]);
    expect(readdirSync(join(project, "node_modules/flintwork"))).not.toContain("lib");
  });

  test("it brings its docs and its examples", () => {
    for (const folder of ["docs", "examples"]) {
      expect(readdirSync(join(project, "node_modules/flintwork", folder))).toEqual(readdirSync(folder));
    }
  });

  test.each(["local[2]", "local-cluster[2,1,1024]"])("it runs a program on %s", async (master) => {
    expect(await flintwork("run", "count.ts", "--master", master, "--conf", "scheduler.mode=FAIR")).toEqual(COUNTS);
  });

  test("it goes on with a detached run", async () => {
    await flintwork("run", "count.ts", "--detach", "--id", "detached");
    expect(await flintwork("result", "detached")).toEqual(COUNTS);
  });

  test("its libraries type-check, declarations included, and run", async () => {
    await compile("libraries.ts", "--skipLibCheck", "false");
    expect(JSON.parse(await inProject("node", "out/libraries.js"))).toEqual([COUNTS, COUNTS]);
  });

  test("once the CDK is added, it synthesises a stack whose driver holds the program", async () => {
    await install(pinned("aws-cdk-lib"), pinned("constructs"), pinned("@types/node"));
    await compile("app.ts", "--types", "node", "--skipLibCheck", "false");
    await inProject("node", "out/app.js");

    const { Resources } = JSON.parse(readFileSync(join(project, "cdk.out/Counts.template.json"), "utf8"));
    const folders = Object.values(Resources)
      .filter(({ Properties }) => Properties?.RecursiveLoop)
      .map(({ Properties }) => join(project, `cdk.out/asset.${Properties.Code.S3Key.replace(".zip", "")}`));
    expect(folders.map((folder) => existsSync(join(folder, "index.mjs")))).toEqual([true, true, true]);
    const programs = folders.map((folder) => join(folder, "programs/0.cjs")).filter(existsSync);
    expect(programs.map((file) => readFileSync(file, "utf8"))).toEqual([expect.stringContaining("reduceByKey")]);
  });

  test.runIf(source === tarball)("it runs sharp, and ships its build for another processor", async () => {
    await install(pinned("sharp"));
    expect(await flintwork("run", "picture.js", "--master", "local-cluster[1,1,1024]")).toEqual([6, 9]);
    await inProject("node", "picture-app.js");

    const unpacked = join(scratch, "unpacked");
    const archives = filesUnder(join(project, "picture.out")).filter((file) => file.endsWith(".archive"));
    for (const file of archives) await unpackArchive(readFileSync(file), unpacked);
    const binaries = filesUnder(unpacked).filter((file) => /\.(node|so[.\d]*)$/.test(file));
    const machine = process.arch === "x64" ? ELF_MACHINE.arm64 : ELF_MACHINE.x64;
    expect(binaries.map((file) => readFileSync(file).readUInt16LE(18))).toEqual([machine, machine]);
  });
});
