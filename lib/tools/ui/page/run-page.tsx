import type { ComponentChildren, JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { messageOf } from "../../../core/errors.ts";
import { formatBytes, formatCount, formatDollars, formatDuration, plural } from "../../history/units.ts";
import type { RunOutcome } from "../api.ts";
import { CostTab } from "./cost-tab.tsx";
import { ErrorsTab } from "./errors-tab.tsx";
import { ExecutorsTab } from "./executors-tab.tsx";
import { LogsTab } from "./logs-tab.tsx";
import { OverviewTab } from "./overview-tab.tsx";
import { Bar, Frame, Linked, progressOf, RetriedAs, RunLink, Status, sum, unskipped } from "./parts.tsx";
import { linkTo, type Route } from "./route.ts";
import { formatTime } from "./run-list-page.tsx";
import { type Run, request, useOutcome, useRun } from "./server-data.ts";
import { StagesTab } from "./stages-tab.tsx";

const TABS = new Map<string, typeof OverviewTab>([
  ["overview", OverviewTab],
  ["stages", StagesTab],
  ["executors", ExecutorsTab],
  ["errors", ErrorsTab],
  ["logs", LogsTab],
  ["cost", CostTab],
]);

export function RunPage({ route }: { route: Route }): JSX.Element {
  const { data: run, error } = useRun(route.runId);
  return (
    <Frame title={run && `${run.program} ${run.status}`} master={run?.master} error={error}>
      {run && <LoadedRun run={run} route={route} />}
    </Frame>
  );
}

function LoadedRun({ run, route }: { run: Run; route: Route }): JSX.Element {
  const outcome = useOutcome(run);
  const Tab = TABS.get(route.tab) ?? OverviewTab;
  return (
    <>
      <Heading run={run} retriedAs={outcome.data?.retriedAs} />
      <Notices run={run} outcome={outcome.data} />
      <Figures run={run} />
      <nav class="tabs">
        {[...TABS].map(([name, each]) => (
          <a href={linkTo(run.id, name)} aria-current={each === Tab && "page"}>
            {name}
            {name === "errors" && run.counts.failed > 0 && <b>{formatCount(run.counts.failed)}</b>}
          </a>
        ))}
      </nav>
      <Tab key={route.visit} run={run} item={route.item} outcome={outcome} />
    </>
  );
}

function Notices({ run, outcome }: { run: Run; outcome: RunOutcome | undefined }): JSX.Element {
  const isInterrupted = run.status === "interrupted";
  return (
    <>
      {run.waits.length > 0 && (
        <div class="notice waits" role="status">
          {run.waits.map((sentence) => (
            <p>
              <Linked runId={run.id} sentence={sentence} />
            </p>
          ))}
        </div>
      )}
      {outcome?.noRetry && (
        <p class="notice retry">
          This run cannot be {isInterrupted ? "resumed" : "retried"}.{" "}
          <Linked runId={run.id} sentence={outcome.noRetry} />
        </p>
      )}
      {isInterrupted && !outcome?.noRetry && (
        <p class="notice interrupted">
          This run's process has died. To resume it: <code>{run.resumeCommand}</code>
        </p>
      )}
    </>
  );
}

function Heading({ run, retriedAs }: { run: Run; retriedAs: RunOutcome["retriedAs"] }): JSX.Element {
  return (
    <div class="heading">
      <div>
        <h1>{run.program}</h1>
        <Status of={run.status} />
        <p>
          <code>{run.id}</code>
          <span>{formatTime(run.submittedAt)}</span>
          {run.ranOn && <code>{run.ranOn}</code>}
          {retriedAs && <RetriedAs retry={retriedAs} />}
          {run.retry && (
            <span>
              retry of <RunLink id={run.retry.of} />
            </span>
          )}
        </p>
      </div>
      {run.endedAt === undefined && <Cancel run={run} />}
    </div>
  );
}

function Cancel({ run }: { run: Run }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [outcome, setOutcome] = useState("");
  const close = (): void => {
    dialog.current?.close();
    addEventListener("click", ignoreSecondClick, { capture: true, once: true });
  };
  const cancel = (): void => {
    close();
    setOutcome("Cancelling…");
    request(`runs/${run.id}/cancel`, "POST").catch((error) => setOutcome(`Could not cancel: ${messageOf(error)}`));
  };
  return (
    <div class="cancel">
      <span role="status">{outcome}</span>
      <button type="button" onClick={() => dialog.current?.showModal()}>
        Cancel run
      </button>
      <dialog ref={dialog} aria-label="Cancel this run?">
        <h2>Cancel this run?</h2>
        <p>Its tasks will be stopped. You can retry it later, and reuse its finished work.</p>
        <button type="button" onClick={close}>
          Keep running
        </button>
        <button type="button" class="danger" onClick={cancel}>
          Yes, cancel it
        </button>
      </dialog>
    </div>
  );
}

/** The first click of a double click closes the dialog, and the second would land on whatever was behind it. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

function Figures({ run }: { run: Run }): JSX.Element {
  const { stages, executors, counts } = run;
  const { done, total } = progressOf(stages);
  const live = run.endedAt === undefined && run.status !== "interrupted";
  const active = executors.filter(({ removedAt }) => removedAt === undefined);
  const shown = live ? active : executors;
  const lost = executors.filter(({ status, cause }) => status === "lost" && cause !== "restart").length;
  const interruptedMs = sum(run.interruptions, ({ from, to }) => to - from);
  const reused = sum(stages, (stage) => stage.reused);
  const read = sum(stages, ({ metrics }) => metrics.recordsRead);
  const shuffled = sum(stages, ({ metrics }) => metrics.shuffleBytesWritten);
  return (
    <dl class="figures">
      <Figure label="Tasks" value={formatCount(done)} outOf={formatCount(total)}>
        <Bar share={total && done / total} status={run.status} />
        {reused > 0 && `${formatCount(reused)} reused`}
      </Figure>
      <Figure label="Duration" value={formatDuration(run.durationMs)}>
        {plural(run.jobs.length, "job")}, {plural(unskipped(stages).length, "stage")}
        {interruptedMs > 0 && `; interrupted for ${formatDuration(interruptedMs)}`}
      </Figure>
      <Figure label="Executors" value={formatCount(shown.length)}>
        {plural(
          sum(shown, ({ info }) => info.cores),
          "core",
        )}
        {live && `, ${plural(counts.running + counts.queued, "task")} assigned`}
        {lost > 0 && <b class="bad">, {lost} lost</b>}
      </Figure>
      <Figure label="Rows read" value={formatCount(read)}>
        {formatBytes(shuffled)} shuffled
      </Figure>
      <Figure label={run.estimate ? "Estimated cost" : "Cost"} value={formatDollars(run.cost.dollars)}>
        {live ? "counted so far" : run.estimate ? "had it run on AWS" : "Lambda and requests"}
      </Figure>
    </dl>
  );
}

function Figure(props: { label: string; value: string; outOf?: string; children: ComponentChildren }): JSX.Element {
  return (
    <div>
      <dt>{props.label}</dt>
      <dd class="value">
        {props.value}
        {props.outOf && <small> / {props.outOf}</small>}
      </dd>
      <dd>{props.children}</dd>
    </div>
  );
}
