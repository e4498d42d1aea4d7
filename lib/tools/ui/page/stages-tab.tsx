import type { JSX } from "preact";
import { bytesIn, rowsIn } from "../../../core/protocol/tasks.ts";
import { formatBytes, formatCount, formatDuration, plural } from "../../history/units.ts";
import { titleOf } from "../../history/views.ts";
import type { StageDetail, StageRow } from "../api.ts";
import { Failures } from "./errors-tab.tsx";
import { Findings } from "./findings.tsx";
import { Call, Card, Empty, Linked, Progress, Status, unskipped } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { type Run, request, usePoll } from "./server-data.ts";
import { amounts, byId, Table, type TableColumn } from "./table.tsx";
import { TasksCard } from "./tasks-card.tsx";

const FORMATS = { time: formatDuration, count: formatCount, bytes: formatBytes };

export function StagesTab({ run, item }: { run: Run; item: string }): JSX.Element {
  const chosen = run.stages.find(({ id }) => String(id) === item);
  if (chosen) return <Stage key={chosen.id} run={run} stage={chosen} />;
  if (run.stages.length === 0) return <Empty title="No stages">They appear when the program calls an action.</Empty>;
  const columns: TableColumn<StageRow>[] = [
    { label: "Stage", cell: (stage) => stage.id },
    { label: "Ends with", cell: (stage) => <Call of={stage} href={linkTo(run.id, "stages", stage.id)} /> },
    { label: "Status", cell: (stage) => <Status of={stage.status} /> },
    { label: "Tasks", cell: (stage) => <Progress stages={[stage]} status={stage.status} /> },
    amounts("Duration", (stage) => stage.durationMs, formatDuration),
    amounts("Median", (stage) => stage.durations[2], formatDuration),
    amounts("Slowest", (stage) => stage.durations[4], formatDuration),
    amounts("Rows in", ({ metrics }) => rowsIn(metrics)),
    amounts("Bytes in", ({ metrics }) => bytesIn(metrics), formatBytes),
    amounts("Bytes out", ({ metrics }) => metrics.bytesWritten + metrics.shuffleBytesWritten, formatBytes),
    amounts("Spill", ({ metrics }) => metrics.bytesSpilled, formatBytes),
  ];
  const rows = unskipped(run.stages);
  const skipped = run.stages.length - rows.length;
  return (
    <Card
      title="Stages"
      aside={skipped > 0 && `${formatCount(skipped)} more skipped, because their output already existed`}
    >
      <Table
        rows={rows}
        columns={columns}
        keyOf={byId}
        isPinned={({ status }) => status === "running" || status === "failed"}
      />
    </Card>
  );
}

function Stage({ run, stage }: { run: Run; stage: StageRow }): JSX.Element {
  const { data: detail, error } = usePoll(
    `${stage.id}`,
    () => request<StageDetail>(`runs/${run.id}/stage?id=${stage.id}`),
    () => run.settled,
  );
  const locality = Object.entries(detail?.locality ?? {}).map(([level, count]) => `${formatCount(count)} ${level}`);
  const facts = Object.entries({
    Tasks: <Progress stages={[stage]} status={stage.status} />,
    Duration: formatDuration(stage.durationMs),
    Steps: stage.steps.join(" → "),
    Locality: locality.join(", "),
    Pool: stage.pool,
    "Invalid rows skipped": stage.metrics.recordsSkipped > 0 && formatCount(stage.metrics.recordsSkipped),
    "Corrupt files skipped": stage.metrics.filesSkipped > 0 && formatCount(stage.metrics.filesSkipped),
    Written:
      stage.metrics.recordsWritten > 0 &&
      `${plural(stage.metrics.recordsWritten, "row")}, ${formatBytes(stage.metrics.bytesWritten)}`,
    Logs: <a href={linkTo(run.id, "logs", `stage-${stage.id}`)}>What its tasks printed</a>,
  });
  return (
    <>
      <Card title={`Stage ${stage.id}: ${titleOf(stage)}`} aside={<Status of={stage.status} />}>
        <dl class="facts">
          {facts.map(
            ([label, value]) =>
              value && (
                <div key={label}>
                  <dt>{label}</dt>
                  <dd>{value}</dd>
                </div>
              ),
          )}
        </dl>
      </Card>
      <Findings run={run} stage={stage} />
      {detail?.sql && (
        <Card title="SQL" aside="What each task runs on its share of the input">
          <pre class="sql">
            <Linked runId={run.id} sentence={detail.sql} />
          </pre>
        </Card>
      )}
      {stage.attempts.length > 1 && <Attempts stage={stage} />}
      <Failures run={run} stage={stage} />
      {(stage.counts.succeeded > 0 || stage.durations[4] > 0) && (
        <Card title="Spread over tasks" aside={error}>
          {detail ? <Spreads detail={detail} /> : <Empty title="Loading…" />}
        </Card>
      )}
      <TasksCard run={run} stage={stage} />
    </>
  );
}

function Attempts({ stage }: { stage: StageRow }): JSX.Element {
  const underWay = stage.status === "interrupted" ? "Interrupted" : "Running";
  const columns: TableColumn<StageRow["attempts"][number]>[] = [
    { label: "Attempt", cell: ({ attempt }) => attempt },
    { label: "Outcome", cell: ({ failure, completedAt }) => failure ?? (completedAt ? "Succeeded" : underWay) },
    amounts("Tasks", ({ numTasks }) => numTasks),
  ];
  return (
    <Card title="Stage attempts">
      <Table rows={stage.attempts} columns={columns} />
    </Card>
  );
}

function Spreads({ detail }: { detail: StageDetail }): JSX.Element {
  type Spread = StageDetail["spreads"][number];
  const columns: TableColumn<Spread>[] = [
    { label: "Measure", cell: ({ label }) => label },
    { label: "Distribution", cell: ({ quartiles }) => <BoxPlot quartiles={quartiles} /> },
    ...["Min", "25%", "Median", "75%", "Max"].map(
      (label, index): TableColumn<Spread> => ({
        label,
        value: ({ quartiles }) => quartiles[index],
        cell: ({ unit, quartiles }) => FORMATS[unit](quartiles[index] ?? 0),
      }),
    ),
  ];
  return <Table rows={detail.spreads} columns={columns} />;
}

function BoxPlot({ quartiles }: { quartiles: readonly number[] }): JSX.Element {
  const most = Math.max(...quartiles) || 1;
  const [least, lower, median, upper] = quartiles.map((amount) => 2 + (236 * amount) / most);
  return (
    <svg class="box-plot" width="240" height="14" aria-hidden="true">
      <path class="axis" d="M2,7 H238" />
      <path d={`M${least},3 v8 m0,-4 H238 m0,-4 v8`} />
      <path class="box" d={`M${lower},1 H${upper} v12 H${lower} z M${median},1 v12`} />
    </svg>
  );
}
