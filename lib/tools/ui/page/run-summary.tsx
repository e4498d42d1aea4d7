import type { ComponentChildren, JSX } from "preact";
import type { Sentence } from "../../history/sentence.ts";
import type { RunOutcome } from "../api.ts";
import { Linked } from "./parts.tsx";
import type { Polled, Run } from "./server-data.ts";

/** What went into a run, and what came of it. */
export function RunSummary({ run, outcome }: { run: Run; outcome: Polled<RunOutcome> }): JSX.Element | null {
  const { data, error } = outcome;
  const args = Object.entries(run.args);
  const lines = (sentences: readonly Sentence[] = []): JSX.Element[] | false =>
    sentences.length > 0 &&
    sentences.map((sentence) => (
      <p>
        <Linked runId={run.id} sentence={sentence} />
      </p>
    ));
  const parts: Record<string, ComponentChildren> = {
    Arguments: args.length > 0 && <pre>{args.map(([name, value]) => `${name}=${value}`).join("\n")}</pre>,
    "Earlier work": run.retry?.kept.join("\n"),
    Files: lines(data?.files),
    Commits: lines(data?.commits),
    Result: data?.result && <pre>{data.result}</pre>,
    Retry: data?.canRetry && <RetryCommand run={run} />,
    Error: error,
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

function RetryCommand({ run }: { run: Run }): JSX.Element {
  return (
    <>
      <pre>
        flintwork retry {run.id}
        {!run.estimate && ` --master ${run.master}`}
      </pre>
      If you have fixed the code, add its file and <code>--keep-work</code> or <code>--redo</code>.
    </>
  );
}
