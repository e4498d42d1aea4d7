import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const REQUIREMENTS = fileURLToPath(new URL("requirements.txt", import.meta.url));
const VENV = fileURLToPath(new URL("../.venv", import.meta.url));
const INSTALLED = `${VENV}/requirements.txt`;

export const PYTHON_BIN = `${VENV}/bin`;

/** Installs MiniStack and cfn-lint in `.venv`, unless the pinned versions are there already. */
export function installPythonTools(): void {
  if (existsSync(INSTALLED) && readFileSync(INSTALLED).equals(readFileSync(REQUIREMENTS))) return;
  execFileSync("python3", ["-m", "venv", VENV], { stdio: "inherit" });
  execFileSync(`${PYTHON_BIN}/pip`, ["install", "--quiet", "--disable-pip-version-check", "-r", REQUIREMENTS], {
    stdio: "inherit",
  });
  copyFileSync(REQUIREMENTS, INSTALLED);
}
