import type { JSX } from "preact";
import type { BookmarkInfo } from "../../client/bookmarks.ts";
import { formatCount, formatDuration, plural } from "../../history/units.ts";
import type { ListedRun, RunList } from "../api.ts";
import { Card, Choice, Empty, Frame, RetriedAs, RunLink, Search, Status } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { request, usePoll } from "./server-data.ts";
import { amounts, byId, Table, type TableColumn } from "./table.tsx";
import { useKept } from "./visit.ts";

export function RunListPage(): JSX.Element {
  const { data, error } = usePoll<RunList>(
    "runs",
    (previous) => request(previous ? "runs" : "runs?afresh"),
    () => false,
    2000,
  );
  return (
    <Frame master={data?.master} error={error}>
      {data && (
        <>
          <h1>Runs</h1>
          {data.runs.length > 0 ? <Runs {...data} /> : <NoRuns {...data} />}
          <Bookmarks />
        </>
      )}
    </Frame>
  );
}

function NoRuns({ master, folder }: RunList): JSX.Element {
  // A command finds `.flintwork` in the folder that it is run in. Any other home must be named.
  const parent = folder && /^(.+)[\\/]\.flintwork$/.exec(folder)?.[1];
  return (
    <Empty title="No runs yet">
      Run <code>flintwork run PROGRAM{!folder && ` --master ${master}`}</code>
      {folder && (parent ? " in " : " with FLINTWORK_HOME set to ")}
      {folder && <code>{parent ?? folder}</code>}, and it will appear here.
    </Empty>
  );
}

function Runs({ runs, now }: RunList): JSX.Element {
  const [text, setText] = useKept("search", "");
  const [program, setProgram] = useKept("program", "");
  const [status, setStatus] = useKept("status", "");
  const words = text.toLowerCase().split(/\s+/);
  const matching = runs.filter((run) => {
    const searched = [run.id, run.program, run.argsPreview, run.error?.message].join(" ").toLowerCase();
    const isChosen = (!program || run.program === program) && (!status || run.status === status);
    return isChosen && words.every((word) => searched.includes(word));
  });
  const columns: TableColumn<ListedRun>[] = [
    {
      label: "Run",
      cell: (run) => (
        <>
          <a class="call" href={linkTo(run.id)}>
            <strong>{run.program}</strong> <code>{run.id}</code>
          </a>
          {run.argsPreview && (
            <p class="why args" title={run.argsPreview}>
              {run.argsPreview}
            </p>
          )}
          {run.status === "failed" && <p class="why">{run.error?.message}</p>}
        </>
      ),
    },
    {
      label: "Status",
      cell: (run) => (
        <>
          <Status of={run.status} /> {run.retriedAs && <RetriedAs retry={run.retriedAs} />}
        </>
      ),
    },
    amounts("Submitted", (run) => run.submittedAt, formatTime),
    amounts(
      "Duration",
      (run) =>
        run.status === "interrupted" ? undefined : (run.endedAt ?? now) - run.submittedAt - (run.interruptedMs ?? 0),
      formatDuration,
    ),
  ];
  const active = runs.filter((run) => run.status === "running" || run.status === "waiting").length;
  const count =
    (matching.length < runs.length ? `${formatCount(matching.length)} of ` : "") + plural(runs.length, "run");
  const filters = (
    <>
      <Search label="Search the runs" hint="Id, argument or error" value={text} onChange={setText} />
      <Choice
        label="Program"
        all="All programs"
        of={runs.map((run) => run.program)}
        value={program}
        onChange={setProgram}
      />
      <Choice label="Status" all="Any status" of={runs.map((run) => run.status)} value={status} onChange={setStatus} />
    </>
  );
  return (
    <Card title={active > 0 ? `${count}, ${active} active` : count} aside={filters}>
      {matching.length > 0 ? (
        <Table rows={matching} columns={columns} pageSize={25} keyOf={byId} />
      ) : (
        <Empty title="No runs match" />
      )}
    </Card>
  );
}

function Bookmarks(): JSX.Element | null {
  const { data = [], error } = usePoll(
    "bookmarks",
    () => request<BookmarkInfo[]>("bookmarks"),
    () => false,
    10_000,
  );
  if (data.length === 0) return null;
  const columns: TableColumn<BookmarkInfo>[] = [
    { label: "Bookmark", cell: ({ name }) => <strong>{name}</strong> },
    {
      label: "Last batch",
      cell: ({ lastBatch: last }) =>
        last && (
          <>
            {plural(last.files, "file")}, by <RunLink id={last.runId} /> on {formatTime(last.closedAt)}
          </>
        ),
    },
    {
      label: "Open batch",
      cell: ({ openBatch: open }) =>
        open && (
          <>
            {plural(open.files, "file")}, {open.running ? "being read" : "left for the next run"} by{" "}
            <RunLink id={open.runId} />
          </>
        ),
    },
    amounts("Batches", ({ batches }) => batches),
    amounts("Files read", ({ files }) => files),
  ];
  return (
    <Card title="Bookmarks" aside={error}>
      <Table rows={data} columns={columns} keyOf={({ name }) => name} />
    </Card>
  );
}

export function formatTime(at: number): string {
  return new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}
