// Builds `dist`: the package's entry points, and one self-contained folder for each Lambda function.
import { readdir, rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const WORKER = { worker: "lib/engine/replay/worker.ts" };

/** Small libraries are bundled, because loading them file by file would slow every start. These are not. */
const INSTALLED = ["esbuild", "dynalite", "fauxqs", "@aws-sdk/*", "@smithy/*", "aws-cdk-lib", "constructs"];

const SMALL = { minifyWhitespace: true, minifySyntax: true };

async function bundle(outdir, entries, options) {
  const { metafile } = await build({
    entryPoints: entries,
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    mainFields: ["module", "main"],
    // Bundled CommonJS packages still require Node's own modules.
    banner: { js: 'import { createRequire as __cr } from "node:module"; const require = __cr(import.meta.url);' },
    logLevel: "warning",
    metafile: true,
    ...options,
  });
  return Object.keys(metafile.outputs);
}

/** Chunks are named by their content, so those of earlier builds would be packed and deployed too. */
async function keepOnly(outdir, outputs) {
  const modules = (await readdir(outdir)).filter((name) => name.endsWith(".mjs")).map((name) => `${outdir}/${name}`);
  await Promise.all(modules.filter((file) => !outputs.includes(file)).map((file) => rm(file)));
}

async function bundleFunction(name, more) {
  const outdir = `dist/functions/${name}`;
  await keepOnly(outdir, await bundle(outdir, { index: `functions/${name}.ts`, ...more }, SMALL));
  await writeFile(`${outdir}/package.json`, JSON.stringify({ imports: { "#worker": "./worker.mjs" } }));
}

/** What starts a process or a thread is bundled by itself, as it then has far fewer chunks to load. */
async function bundlePackage() {
  const libraries = {
    index: "lib/api/index.ts",
    sql: "lib/api/sql/index.ts",
    testing: "lib/tools/testing.ts",
    client: "lib/tools/client/index.ts",
    "lambda-runtime": "lib/backends/local-cluster/lambda-runtime.ts",
    "detached-host": "lib/tools/client/detached-host.ts",
    cdk: "infra/index.ts",
  };
  const outputs = await Promise.all([
    bundle("dist", libraries, { external: INSTALLED }),
    bundle("dist", { cli: "lib/tools/cli/main.ts" }, { external: INSTALLED, chunkNames: "cli-[hash]" }),
    bundle("dist", WORKER, { external: INSTALLED, chunkNames: "worker-[hash]" }),
    // It is bundled again for each run, as a user's program is.
    bundle(
      "dist",
      { "query-program": "lib/tools/cli/prompt/query-program.ts" },
      { bundle: false, splitting: false, banner: {} },
    ),
  ]);
  await keepOnly("dist", outputs.flat());
}

function bundlePage() {
  return build({
    entryPoints: ["main.tsx", "main.css", "index.html", "icon.svg"].map((file) => `lib/tools/ui/page/${file}`),
    outdir: "dist/page",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    logLevel: "warning",
  });
}

await Promise.all([
  bundlePage(),
  bundlePackage(),
  bundleFunction("driver", WORKER),
  bundleFunction("scheduler"),
  bundleFunction("workflow"),
  bundleFunction("executor", WORKER),
]);
