import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { makeHome } from "../../../backends/local/run-folder.ts";
import { flintworkHome } from "../../../backends/open-backend.ts";

export const HISTORY_SIZE = 1000;

/** A JSON string a line. It is only added to, so two prompts can be open at once. */
const FILE = "sql-history";

/** Newest first. A prompt works without it. */
export function readHistory(): string[] {
  try {
    const lines = readFileSync(join(flintworkHome(), FILE), "utf8").trimEnd().split("\n");
    return lines
      .slice(-HISTORY_SIZE)
      .map((line) => String(JSON.parse(line)))
      .reverse();
  } catch {
    return [];
  }
}

export function addToHistory(statement: string): void {
  try {
    makeHome(flintworkHome());
    appendFileSync(join(flintworkHome(), FILE), `${JSON.stringify(statement)}\n`, { mode: 0o600 });
  } catch {
    // It is then kept only until the prompt closes.
  }
}
