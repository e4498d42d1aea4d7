// Runs the entry point named by the first argument. Node 20 cannot run TypeScript itself.
import { fileURLToPath } from "node:url";
import { load } from "./load.mjs";

process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
await load(process.argv.splice(2, 1)[0]);
