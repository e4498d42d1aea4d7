import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { formatDuration } from "../../history/units.ts";
import { titleOf } from "../../history/views.ts";
import type { JobRow, RunOutcome, StageRow } from "../api.ts";
import { RunError } from "./errors-tab.tsx";
import { Findings } from "./findings.tsx";
import { Call, Card, Empty, Progress, Status, unskipped } from "./parts.tsx";
import { linkTo, replaceRoute } from "./route.ts";
import { RunSummary } from "./run-summary.tsx";
import type { Polled, Run } from "./server-data.ts";
import { StageGraph } from "./stage-graph.tsx";
import { amounts, byId, Table, type TableColumn } from "./table.tsx";
import { Timeline } from "./timeline/timeline.tsx";

/** `item` is a job's id, or `task-N` for a task on the timeline. */
export function OverviewTab(props: { run: Run; item: string; outcome: Polled<RunOutcome> }): JSX.Element {
  const { run, item, outcome } = props;
  const wasLive = useRef(run.endedAt === undefined).current;
  const job = run.jobs.find(({ id }) => String(id) === item) ?? mostTelling(run, wasLive);
  const taskId = item.startsWith("task-") ? Number(item.slice("task-".length)) : undefined;
  return (
    <>
      <RunError run={run} />
      <Findings run={run} />
      <RunSummary run={run} outcome={outcome} />
      {job ? (
        <>
          <Card title="Stage graph" aside={`Job ${job.id}: ${titleOf(job)}`}>
            {job.stageIds.length > 0 ? (
              <StageGraph run={run} stages={worthDrawing(stagesOf(run, job))} />
            ) : (
              <Empty title="No stages">This job had no partitions to compute.</Empty>
            )}
          </Card>
          {run.jobs.length > 1 && <Jobs run={run} current={job} />}
          <Timeline key="timeline" run={run} taskId={taskId} />
        </>
      ) : (
        <Empty title="No jobs">
          {run.status === "waiting" && "The run has not started yet."}
          {run.status === "running" && "The program has not started a job yet."}
          {run.endedAt !== undefined && "The run ended without starting a job."}
        </Empty>
      )}
    </>
  );
}

/** Where the run is, or where it failed, or where its time went. One that is being watched stays at its latest job. */
function mostTelling({ jobs, status }: Run, wasLive: boolean): JobRow | undefined {
  return (
    jobs.find((job) => job.status === "running") ??
    jobs.findLast((job) => job.status === "failed" && status === "failed") ??
    (wasLive ? jobs.at(-1) : jobs.toSorted((a, b) => b.durationMs - a.durationMs)[0])
  );
}

function statusOf({ status, isReused }: JobRow): string {
  return isReused ? "reused" : status;
}

function stagesOf(run: Run, job: JobRow): StageRow[] {
  const ids = new Set(job.stageIds);
  return run.stages.filter(({ id }) => ids.has(id));
}

/** The stages that the job runs, and those that they read. A loop's earlier turns would push them out of view. */
function worthDrawing(stages: readonly StageRow[]): StageRow[] {
  const ids = new Set(unskipped(stages).flatMap(({ id, parentIds }) => [id, ...parentIds]));
  return stages.filter(({ id }) => ids.has(id));
}

function Jobs({ run, current }: { run: Run; current: JobRow }): JSX.Element {
  const choose = (job: JobRow): JSX.Element => {
    const href = linkTo(run.id, "overview", job.id);
    const onClick = (event: Event): void => {
      event.preventDefault();
      replaceRoute(href);
    };
    return (
      <>
        <Call of={job} href={href} onClick={onClick} />
        {job.purpose && <small class="purpose">{job.purpose}</small>}
      </>
    );
  };
  const columns: TableColumn<JobRow>[] = [
    { label: "Job", cell: (job) => job.id },
    { label: "Action", cell: choose },
    { label: "Status", cell: (job) => <Status of={statusOf(job)} /> },
    { label: "Tasks", cell: (job) => <Progress stages={stagesOf(run, job)} status={statusOf(job)} /> },
    amounts("Duration", (job) => job.durationMs, formatDuration),
  ];
  return (
    <Card title="Jobs" aside="Choose one to see its graph">
      <Table
        rows={run.jobs}
        columns={columns}
        pageSize={8}
        keyOf={byId}
        isCurrent={(job) => job === current}
        isPinned={(job) => job === current || job.status === "running" || job.status === "failed"}
      />
    </Card>
  );
}
