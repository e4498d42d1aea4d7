import { DEFAULT_MASTER } from "../../backends/master.ts";
import { describeKept } from "../history/describe-work.ts";
import type { RunView } from "../history/run-view.ts";
import { timeOf } from "./lines.ts";
import { plainLine } from "./plain-text.ts";

export function keptLines({ retry }: RunView): string[] {
  return retry ? describeKept(retry).map(plainLine) : [];
}

export function noRetryLine(why: string, isInterrupted = false): string {
  return `This run cannot be ${isInterrupted ? "resumed" : "retried"}. ${plainLine(why)}`;
}

/** The last lines of a run that did not succeed. */
export function retryHint(id: string, { keptUntil }: RunView, masterUrl: string): string {
  // A local run remembers its master, so any local master leads back to it.
  const [own, usual] = [masterUrl, process.env.FLINTWORK_MASTER || DEFAULT_MASTER].map(
    (url) => url.startsWith("aws://") && url,
  );
  const master = own === usual ? "" : ` --master "${masterUrl}"`;
  const until = keptUntil === undefined ? "" : `A retry can reuse the finished tasks until ${timeOf(keptUntil)}.\n`;
  return `${until}To retry: flintwork retry ${id}${master}`;
}
