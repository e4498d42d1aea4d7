import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { formatCount } from "../../history/units.ts";
import { tagOf, titleOf } from "../../history/views.ts";
import { LOG_PAGE_LINES, type LogPage } from "../api.ts";
import { Card, Empty, Search } from "./parts.tsx";
import { linkTo, replaceRoute } from "./route.ts";
import { type Run, request, usePoll } from "./server-data.ts";
import { useKept } from "./visit.ts";

/** Where a reader is who has left the newest line: in which of the matching lines, and how far down them. */
interface Position {
  readonly start: number;
  readonly count: number;
  readonly scrollTop: number;
}

interface ShownPage extends LogPage {
  /** It ended with the newest line when it was loaded, though more may have come since. */
  readonly wasNewest: boolean;
}

const BOTTOM = Number.MAX_SAFE_INTEGER;

export function LogsTab({ run, item: from }: { run: Run; item: string }): JSX.Element {
  const [text, setText] = useKept("search", "");
  const [position, setPosition] = useKept<Position | undefined>("position", undefined);
  const held = useRef(false);
  held.current = position !== undefined;
  // Scrolling changes the position too, but asks for no other lines.
  const turns = useRef(0);
  const turnTo = (next?: Position): void => {
    turns.current++;
    setPosition(next);
  };
  const { data, error } = usePoll<ShownPage>(
    `${turns.current} ${from}`,
    async (previous) => {
      const query = new URLSearchParams({
        from,
        text,
        start: `${position?.start ?? ""}`,
        count: `${position?.count ?? ""}`,
      });
      const page = await request<LogPage>(`runs/${run.id}/logs?${query}`);
      // Executors store lines late, so even the same page may have changed.
      return previous && held.current
        ? { ...previous, matching: page.matching }
        : { ...page, wasNewest: page.before + page.lines.length === page.matching };
    },
    () => run.settled,
    2000,
  );

  const task = useMemo(() => run.tasks.find(({ id }) => `task-${id}` === from), [run.tasks, from]);
  const filters = (
    <>
      <select
        aria-label="Lines from"
        value={from}
        onChange={(event) => {
          replaceRoute(linkTo(run.id, "logs", event.currentTarget.value));
          turnTo(undefined);
        }}
      >
        <option value="">Everything</option>
        <option value="driver">The program, outside its tasks</option>
        {task && (
          <option value={from}>
            Stage {task.stageId}, partition {task.partition}, attempt {task.attempt}
          </option>
        )}
        {run.stages.map((stage) => (
          <option value={`stage-${stage.id}`}>
            Stage {stage.id}: {titleOf(stage)}
          </option>
        ))}
      </select>
      <Search
        label="Search the logs"
        hint="Search"
        value={text}
        onChange={(typed) => {
          setText(typed);
          turnTo(undefined);
        }}
      />
    </>
  );
  return (
    <Card title="Logs" aside={filters}>
      {!data && <Empty title={error ? "The logs could not be read" : "Loading…"}>{error}</Empty>}
      {data?.matching === 0 && (
        <Empty title={from || text ? "No lines match" : "Nothing was printed"}>
          What the program and its tasks print with <code>console.log</code> appears here.
        </Empty>
      )}
      {data && data.matching > 0 && <Lines page={data} position={position} onScroll={setPosition} onTurn={turnTo} />}
    </Card>
  );
}

interface LinesProps {
  readonly page: ShownPage;
  readonly position: Position | undefined;
  readonly onScroll: (position: Position | undefined) => void;
  readonly onTurn: (position: Position | undefined) => void;
}

/** It follows the newest line until the reader scrolls up, and follows again once the reader is back at the bottom. */
function Lines({ page: { lines, before, matching, wasNewest }, position, onScroll, onTurn }: LinesProps): JSX.Element {
  const pane = useRef<HTMLDivElement>(null);
  const end = before + lines.length;
  const earlier = Math.min(before, LOG_PAGE_LINES);
  useLayoutEffect(() => {
    pane.current?.scrollTo({ top: Math.min(position?.scrollTop ?? BOTTOM, pane.current.scrollHeight) });
  }, [lines]);
  const scrolled = ({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void => {
    const isAtBottom = scrollTop + clientHeight >= scrollHeight - 2;
    if (!isAtBottom || !wasNewest) onScroll({ start: before, count: lines.length, scrollTop });
    else if (position) onTurn(undefined);
  };
  const rows = useMemo(
    () =>
      lines.map(({ at, level, task, text }) => (
        <div class={level}>
          <time>{new Date(at).toLocaleTimeString("en-GB")}</time>
          <span>{tagOf({ task })}</span>
          <samp>{text}</samp>
        </div>
      )),
    [lines],
  );
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, which the keyboard must be able to do. */}
      <div class="logs" ref={pane} tabIndex={0} onScroll={(event) => scrolled(event.currentTarget)}>
        {rows}
      </div>
      {lines.length < matching && (
        <p class="note pager">
          Lines {formatCount(before + 1)} to {formatCount(end)} of {formatCount(matching)}
          <button
            type="button"
            disabled={before === 0}
            onClick={() => onTurn({ start: before - earlier, count: earlier, scrollTop: BOTTOM })}
          >
            Earlier
          </button>
          <button
            type="button"
            disabled={end === matching}
            onClick={() => onTurn({ start: end, count: LOG_PAGE_LINES, scrollTop: 0 })}
          >
            Later
          </button>
          <button type="button" disabled={!position} onClick={() => onTurn(undefined)}>
            Newest
          </button>
        </p>
      )}
    </>
  );
}
