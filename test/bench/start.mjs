// Builds Flintwork, then runs the benchmark named by the first argument. Node 20 cannot run TypeScript itself.
import { fileURLToPath } from "node:url";
import "../../scripts/ready.mjs";

process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
const [name] = process.argv.splice(2, 1);

// Imported late, because a fresh clone has no esbuild until `ready.mjs` has run.
const { build } = await import("esbuild");
await build({
  entryPoints: [`test/bench/${name}.ts`, "test/bench/peers/plain-node.ts"],
  entryNames: "[name]",
  outdir: ".bench/build",
  bundle: true,
  packages: "external",
  format: "esm",
  platform: "node",
});

try {
  await import(`../../.bench/build/${name}.js`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
