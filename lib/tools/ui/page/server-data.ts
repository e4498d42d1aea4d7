import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../core/errors.ts";
import type { RunOutcome, RunUpdate, TaskRow } from "../api.ts";

const POLL_MS = 1000;

/** The scheduler's last facts about a run, its usage among them, follow the run's end. */
const SETTLING_MS = 60_000;

export interface Polled<T> {
  readonly data?: T;
  readonly error?: string;
}

/** A run with all its tasks. Nothing more is recorded about a `settled` one. */
export interface Run extends RunUpdate {
  readonly settled: boolean;
}

export async function request<T>(path: string, method = "GET"): Promise<T> {
  const token = new URLSearchParams(location.search).get("token");
  const headers = token ? { authorization: `Bearer ${encodeURIComponent(token)}` } : undefined;
  const response = await fetch(`api/${path}`, { method, headers }).catch(() => {
    throw new Error("The server does not answer. Is flintwork ui still running?");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

/** Loads again and again while the page is in view, until `isFinal`. A new `key` starts afresh. */
export function usePoll<T>(
  key: string,
  load: (previous?: T) => Promise<T>,
  isFinal: (data: T) => boolean,
  everyMs = POLL_MS,
): Polled<T> {
  const [state, setState] = useState<Polled<T>>({});
  const latest = useRef({ load, isFinal });
  latest.current = { load, isFinal };
  useEffect(() => {
    let active = true;
    let data: T | undefined;
    async function poll(): Promise<void> {
      if (!active) return;
      let error: string | undefined;
      try {
        if (!data || !document.hidden) data = await latest.current.load(data);
      } catch (caught) {
        error = messageOf(caught);
      }
      if (active) setState({ data, error });
      if (!data || !latest.current.isFinal(data)) setTimeout(poll, everyMs);
    }
    void poll();
    return () => {
      active = false;
    };
  }, [key, everyMs]);
  return state;
}

export function useRun(runId: string): Polled<Run> {
  async function load(previous?: Run): Promise<Run> {
    const report = await request<RunUpdate>(`runs/${encodeURIComponent(runId)}?since=${previous?.cursor ?? ""}`);
    return {
      ...report,
      tasks: report.whole || !previous ? report.tasks : merge(previous.tasks, report.tasks),
      settled: report.endedAt !== undefined && report.now - report.endedAt > SETTLING_MS,
    };
  }
  return usePoll(runId, load, (run) => run.settled);
}

/** A live run's outcome changes only with its transfers. Once it has stopped, a retry or a later run can change it. */
export function useOutcome(run: Run): Polled<RunOutcome> {
  const isLive = run.status === "running" || run.status === "waiting";
  return usePoll<RunOutcome>(
    `${run.status} ${run.transfers}`,
    () => request(`runs/${run.id}/outcome`),
    ({ isFinal }) => isLive || isFinal,
    run.status === "succeeded" ? 2000 : 5000,
  );
}

/** Keeps the old array when nothing changed, so that nothing is laid out again. */
function merge(tasks: readonly TaskRow[], changed: readonly TaskRow[]): readonly TaskRow[] {
  if (changed.length === 0) return tasks;
  const ids = new Set(changed.map((task) => task.id));
  return tasks.filter((task) => !ids.has(task.id)).concat(changed);
}
