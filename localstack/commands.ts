import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";

export const exec = promisify(execFile);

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

export interface Exit {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export function flintwork(args: string[], env: NodeJS.ProcessEnv = {}): Promise<Exit> {
  return exec(process.execPath, ["dist/cli.mjs", ...args], { env: { ...process.env, ...env }, timeout: 240_000 }).then(
    (output) => ({ code: 0, ...output }),
    ({ code, stdout, stderr }: Exit) => ({ code, stdout, stderr }),
  );
}
