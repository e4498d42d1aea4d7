// Makes a fresh clone runnable with no step before it, and keeps `dist` in step with the source.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

const root = new URL("..", import.meta.url);
const installed = existsSync(new URL("node_modules/.package-lock.json", root));

// `npm ci` builds too. Its output goes to standard error, which leaves standard output to the command that follows.
execSync(installed ? "node scripts/build.mjs" : "npm ci --include=dev", { cwd: root, stdio: ["ignore", 2, 2] });
