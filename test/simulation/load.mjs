import { randomUUID } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

/** Bundles one of the simulator's modules with Flintwork's source, and imports it. `bug` edits that source on the way. */
export async function load(name, bug) {
  const outfile = resolve(`.bench/simulation/${randomUUID()}.mjs`);
  const plant = ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, ({ path }) => {
      if (path !== resolve(bug.file)) return undefined;
      const source = readFileSync(path, "utf8");
      if (!source.includes(bug.replace)) throw new Error(`${bug.file} no longer holds: ${bug.replace}`);
      return { contents: source.replace(bug.replace, bug.with), loader: "ts" };
    });
  await build({
    entryPoints: [`test/simulation/${name}.ts`],
    outfile,
    bundle: true,
    packages: "external",
    format: "esm",
    platform: "node",
    plugins: bug ? [{ name: "plant", setup: plant }] : [],
  });
  try {
    return await import(pathToFileURL(outfile).href);
  } finally {
    rmSync(outfile);
  }
}
