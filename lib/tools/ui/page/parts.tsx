import type { ComponentChildren, JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { ErrorInfo } from "../../../core/errors.ts";
import type { RetryOutcome } from "../../history/aftermath.ts";
import type { Sentence } from "../../history/sentence.ts";
import { formatCount } from "../../history/units.ts";
import type { StageRow } from "../api.ts";
import { linkTo } from "./route.ts";

interface Parent {
  readonly children?: ComponentChildren;
}

export function Frame(props: Parent & { title?: string; master?: string; error?: string }): JSX.Element {
  const { title, master, error, children } = props;
  useEffect(() => {
    document.title = title ? `${title} · Flintwork` : "Flintwork";
  }, [title]);
  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <img src="icon.svg" alt="" /> Flintwork
        </a>
        <a href="#/">All runs</a>
        {master && <code class="master">{master}</code>}
      </header>
      <main>
        {error && !children && <h1>Nothing to show</h1>}
        {error && (
          <p class="notice failed" role="alert">
            {error}
          </p>
        )}
        {children ?? (!error && <Empty title="Loading…" />)}
      </main>
    </>
  );
}

export function Card({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="aside">{aside}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { title: string }): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Status({ of }: { of: string }): JSX.Element {
  return <span class={`status ${of}`}>{of}</span>;
}

export function Bar({ share, status }: { share: number; status: string }): JSX.Element {
  return (
    <span class={`bar ${status}`}>
      <span style={{ width: `${100 * share}%` }} />
    </span>
  );
}

/** An iterating program skips far more stages than it runs. */
export function unskipped(stages: readonly StageRow[]): StageRow[] {
  return stages.filter((stage) => stage.status !== "skipped");
}

export function progressOf(stages: readonly StageRow[]): { done: number; total: number } {
  const needed = unskipped(stages);
  return { done: sum(needed, (stage) => stage.done), total: sum(needed, (stage) => stage.numTasks) };
}

export function Progress({ stages, status }: { stages: readonly StageRow[]; status: string }): JSX.Element {
  const { done, total } = progressOf(stages);
  const isSkipped = stages.length > 0 && unskipped(stages).length === 0;
  const doneBy = stages.at(-1)?.doneBy;
  const reused = sum(stages, (stage) => stage.reused);
  const count = `${formatCount(done)} / ${formatCount(total)}${reused > 0 ? `, ${formatCount(reused)} reused` : ""}`;
  return (
    <span class="progress">
      <Bar share={total && done / total} status={status} />
      <span>{isSkipped ? (doneBy === undefined ? "not needed" : `done by stage ${doneBy}`) : count}</span>
    </span>
  );
}

/** A job or a stage, by the user's own call. */
export function Call(props: {
  of: { name: string; callSite: string };
  href: string;
  onClick?: (event: Event) => void;
}): JSX.Element {
  const { of, href, onClick } = props;
  return (
    <a class="call" href={href} onClick={onClick}>
      <strong>{of.name || "…"}</strong> <code>{of.callSite}</code>
    </a>
  );
}

export function StageLink({ runId, stageId }: { runId: string; stageId: number }): JSX.Element {
  return <a href={linkTo(runId, "stages", stageId)}>Stage {stageId}</a>;
}

export function RunLink({ id }: { id: string }): JSX.Element {
  return <a href={linkTo(id)}>{id}</a>;
}

export function Linked({ runId, sentence }: { runId: string; sentence: Sentence }): JSX.Element {
  return (
    <>
      {sentence.map((part) => {
        if (typeof part === "string") return part;
        if ("runId" in part) return <RunLink id={part.runId} />;
        return (
          <a class="stage-number" href={linkTo(runId, "stages", part.stageId)} aria-label={`Stage ${part.stageId}`}>
            {part.stageId}
          </a>
        );
      })}
    </>
  );
}

/** How a run's latest retry has gone. */
export function RetriedAs({ retry }: { retry: RetryOutcome }): JSX.Element {
  return (
    <span class="retried">
      retried as <RunLink id={retry.id} /> <Status of={retry.status} />
    </span>
  );
}

/** A filter, whose first choice is to have none. */
export function Choice(props: {
  label: string;
  all: string;
  of: readonly string[];
  value: string;
  onChange: (value: string) => void;
}): JSX.Element {
  const { label, all, of, value, onChange } = props;
  const choices = [...new Set([...of, value])].filter(Boolean).sort();
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      <option value="">{all}</option>
      {choices.map((choice) => (
        <option key={choice} value={choice}>
          {choice}
        </option>
      ))}
    </select>
  );
}

export function Search(props: {
  label: string;
  hint: string;
  value: string;
  onChange: (value: string) => void;
}): JSX.Element {
  const { label, hint, value, onChange } = props;
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={hint}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export function Trace({ error }: { error: ErrorInfo }): JSX.Element {
  return (
    <div class="trace">
      <p>
        <strong>{error.name}</strong> {error.message}
      </p>
      {error.stack && <pre>{error.stack}</pre>}
      {error.cause && (
        <>
          <small>Caused by</small>
          <Trace error={error.cause} />
        </>
      )}
    </div>
  );
}

export function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
