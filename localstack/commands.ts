import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { PYTHON_BIN } from "./python-tools.ts";

const exec = promisify(execFile);

export type Outputs = Readonly<Record<string, string>>;

export async function cdk(args: string[]): Promise<void> {
  await exec("node_modules/.bin/cdk", [...args, "--no-notices"]);
}

/** Runs the real `cdk deploy`, and returns the stack's outputs. */
export async function deploy(stackName: string, ...args: string[]): Promise<Outputs> {
  const file = `cdk.out/${stackName}.outputs.json`;
  await cdk(["deploy", "--require-approval", "never", "--outputs-file", file, ...args]);
  return JSON.parse(await readFile(file, "utf8"))[stackName];
}

/** What cfn-lint has to say about a template. */
export async function cfnLint(template: string): Promise<string> {
  // W3005: the CDK makes every function depend on its role, which the function also names.
  const linted = exec(`${PYTHON_BIN}/cfn-lint`, ["--ignore-checks", "W3005", "--template", template]);
  return linted.then(
    () => "",
    (error) => `${error.message}${error.stdout}`,
  );
}

export interface Exit {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export function flintwork(args: string[], env: NodeJS.ProcessEnv = {}): Promise<Exit> {
  const options = { env: { ...process.env, ...env }, timeout: 240_000, maxBuffer: Infinity };
  return exec(process.execPath, ["dist/cli.mjs", ...args], options).then(
    (output) => ({ code: 0, ...output }),
    ({ code, stdout, stderr }: Exit) => ({ code, stdout, stderr }),
  );
}
