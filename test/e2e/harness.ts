import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(ROOT, "dist/cli.mjs");

export const LOCAL = "local[2]";
export const CLUSTER = "local-cluster[2,1,1024]";

export const PATIENTLY = { timeout: 90_000, interval: 50 };

/** A program file whose function has this body, which starts on line 3. */
export function program(body: string, imports = "") {
  return `import { defineProgram } from "flintwork"; ${imports}
export default defineProgram(async (sc, args) => {
${body.trim()}
});
`;
}

/** A command that is under way. It leads a process group, as it would in a shell. */
export class Command {
  stdout = "";
  stderr = "";
  status: number | string | undefined;
  readonly ended: Promise<this>;

  constructor(readonly child: ChildProcess) {
    for (const name of ["stdout", "stderr"] as const) {
      child[name]?.setEncoding("utf8").on("data", (text) => {
        this[name] += text;
      });
    }
    this.ended = once(child, "close").then(([code, signal]) => Object.assign(this, { status: code ?? signal }));
  }

  /** Signals the whole group, as a terminal does. */
  signalGroup(signal: NodeJS.Signals) {
    process.kill(-Number(this.child.pid), signal);
  }

  async says(text: string | RegExp) {
    await expect.poll(() => this.stderr, PATIENTLY).toMatch(text);
  }

  /** What it printed as JSON. It must succeed. */
  async json() {
    await this.ended;
    expect(this.status, this.stderr).toBe(0);
    return JSON.parse(this.stdout);
  }
}

/** A user's folder, outside the repository, in which the built `flintwork` is run. */
export class Project {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "flintwork-e2e-")));
  readonly commands: Command[] = [];

  constructor(files: Record<string, string> = {}) {
    for (const [name, text] of Object.entries(files)) this.write(name, text);
  }

  path(name: string) {
    return join(this.folder, name);
  }

  write(name: string, text = "") {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text);
  }

  read(name: string) {
    return readFileSync(this.path(name), "utf8");
  }

  async appears(name: string) {
    await expect.poll(() => existsSync(this.path(name)), PATIENTLY).toBe(true);
  }

  spawn(file: string, args: string[], env: NodeJS.ProcessEnv = {}) {
    const clean = { ...process.env, FLINTWORK_HOME: "", FLINTWORK_MASTER: LOCAL, FLINTWORK_PRICES: "", ...env };
    const command = new Command(spawn(file, args, { cwd: this.folder, env: clean, detached: true }));
    this.commands.push(command);
    return command;
  }

  start(...args: string[]) {
    return this.spawn(process.execPath, [CLI, ...args]);
  }

  flintwork(...args: string[]) {
    return this.start(...args).ended;
  }

  json(...args: string[]) {
    return this.start(...args, "--json").json();
  }
}

const projects: Project[] = [];

/** A project that is removed, with whatever still runs in it, when the test file ends. */
export function project(files?: Record<string, string>) {
  const made = new Project(files);
  projects.push(made);
  return made;
}

/** Runs a body as `main.ts`, in a project of its own. */
export function runBody(body: string, ...options: string[]) {
  return project({ "main.ts": program(body) }).start("run", "main.ts", "--json", ...options);
}

afterAll(async () => {
  for (const { folder, commands } of projects.splice(0)) {
    for (const command of commands) if (command.status === undefined) command.signalGroup("SIGKILL");
    await Promise.all(commands.map((command) => command.ended));
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
});
