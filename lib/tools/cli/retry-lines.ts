import { DEFAULT_MASTER } from "../../backends/master.ts";
import { describeKept } from "../history/describe-work.ts";
import type { RunView } from "../history/run-view.ts";
import { timeOf } from "./lines.ts";
import { plainLine } from "./plain-text.ts";

export function keptLines({ retry }: RunView): string[] {
  return retry ? describeKept(retry).map(plainLine) : [];
}

/** The last lines of a run that did not succeed. */
export function retryHint(id: string, { keptUntil }: RunView, masterUrl: string): string {
  const master = masterUrl === (process.env.FLINTWORK_MASTER || DEFAULT_MASTER) ? "" : ` --master "${masterUrl}"`;
  const until = keptUntil === undefined ? "" : `A retry can reuse the finished tasks until ${timeOf(keptUntil)}.\n`;
  return `${until}To retry: flintwork retry ${id}${master}`;
}
