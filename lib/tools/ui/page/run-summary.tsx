import type { ComponentChildren, JSX } from "preact";
import { isWorthRetrying } from "../../history/describe-work.ts";
import type { RunOutcome } from "../api.ts";
import { RunLink } from "./parts.tsx";
import { type Run, request, usePoll } from "./server-data.ts";

/** What went into a run, and what came of it. */
export function RunSummary({ run }: { run: Run }): JSX.Element | null {
  const hasEnded = run.endedAt !== undefined;
  const { data: outcome, error } = usePoll<RunOutcome>(
    run.status,
    async () => (hasEnded ? request(`runs/${run.id}/outcome`) : {}),
    // A run that did not succeed may be retried at any time.
    ({ result, retriedAs, noRetry }) => !hasEnded || (result ?? retriedAs ?? noRetry) !== undefined,
    run.status === "succeeded" ? 1000 : 5000,
  );
  const args = Object.entries(run.args);
  const retry = outcome?.retriedAs ? (
    <RunLink id={outcome.retriedAs} />
  ) : (
    <span>
      To retry:{" "}
      <code>
        flintwork retry {run.id}
        {!run.estimate && ` --master ${run.master}`}
      </code>
      . If you have fixed the code, add its file and <code>--keep-work</code> or <code>--redo</code>.
    </span>
  );
  const parts: Record<string, ComponentChildren> = {
    Arguments: args.length > 0 && <pre>{args.map(([name, value]) => `${name}=${value}`).join("\n")}</pre>,
    "Earlier work": run.retry?.kept.join("\n"),
    Files: run.transfers.join("\n"),
    Result: run.status === "succeeded" && (error ?? (outcome?.result && <pre>{outcome.result}</pre>)),
    Retry: isWorthRetrying(run) && outcome && (outcome.noRetry ?? retry),
  };
  const shown = Object.entries(parts).filter(([, part]) => part);
  if (shown.length === 0) return null;
  return (
    <dl class="card summary">
      {shown.map(([label, part]) => (
        <div key={label}>
          <dt>{label}</dt>
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a long one scrolls, which the keyboard must be able to do. */}
          <dd tabIndex={0}>{part}</dd>
        </div>
      ))}
    </dl>
  );
}
