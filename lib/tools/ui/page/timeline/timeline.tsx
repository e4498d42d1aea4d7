import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { timeBetween } from "../../../history/run-clock.ts";
import { titleOf } from "../../../history/views.ts";
import { Card } from "../parts.tsx";
import type { Run } from "../server-data.ts";
import { keepInView, useKept } from "../visit.ts";
import { Jumps, Readout } from "./around.tsx";
import {
  executorLanes,
  type Lane,
  type LaneMark,
  packTasks,
  type Span,
  stageLanes,
  tasksWorthSeeing,
} from "./lanes.ts";
import { paint } from "./paint.ts";
import { AXIS, placeOfKey, Scene, type SpanPlace, type TimeRange } from "./scene.ts";

const HELP =
  "Choose a task for its details. Drag to pan, Ctrl and scroll to zoom. Arrow keys go from task to task, + and − zoom, 0 shows it all.";

/** A pointer that has moved further than this was dragging, and chooses nothing. */
const STILL_PIXELS = 5;

const STEPS: Readonly<Record<string, [number, number]>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

const ZOOMS: Readonly<Record<string, number>> = { "+": 0.5, "=": 0.5, "-": 2, "0": Number.MAX_VALUE };

/** It opens at the task `taskId`, if one is given. */
export function Timeline({ run, taskId }: { run: Run; taskId?: number }): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [width, setWidth] = useState(1000);
  const [scrollTop, setScrollTop] = useState(0);
  const [range, setRange] = useKept<TimeRange | undefined>("zoom", undefined);
  const [chosenKey, setChosenKey] = useKept<Span["key"] | undefined>("chosen span", undefined);
  const [hoveredKey, setHoveredKey] = useState<Span["key"]>();
  const pressedAt = useRef(0);
  const lastKind = useRef("");

  const lanes = useLanes(run);
  const chosen = useMemo(() => placeOfKey(lanes, chosenKey), [lanes, chosenKey]);
  const hovered = useMemo(() => placeOfKey(lanes, hoveredKey), [lanes, hoveredKey]);
  const stageNames = useMemo(() => new Map(run.stages.map((stage) => [stage.id, titleOf(stage)])), [run]);
  const whole = { from: run.submittedAt, to: run.submittedAt + Math.max(run.durationMs, 1) };
  const scene = new Scene(lanes, whole, range ?? whole, width);
  const shown = hovered ?? chosen;

  useLayoutEffect(() => {
    const repaint = (): void => {
      if (canvas.current) paint(canvas.current, scene, { scrollTop, chosen: shown, stageNames });
    };
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.addEventListener("change", repaint);
    repaint();
    return () => scheme.removeEventListener("change", repaint);
  });

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.max(entry?.contentRect.width ?? 0, 300)));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);

  useEffect(() => {
    if (chosenKey !== undefined || taskId === undefined) return;
    choose(placeOfKey(lanes, taskId));
    canvas.current?.focus({ preventScroll: true });
    if (frame.current) keepInView(frame.current);
  }, []);

  function choose(place: SpanPlace | undefined): void {
    const span = scene.spanOf(place);
    if (!place || !span) return;
    setChosenKey(span.key);
    setHoveredKey(undefined);
    setRange(scene.showing(span));
    frame.current?.scrollIntoView({ block: "nearest" });
    const [least, most] = [scene.top(place.lane + 1) - scene.height, scene.top(place.lane) - AXIS];
    frame.current?.scrollTo({ top: Math.min(Math.max(scrollTop, least), most) });
  }

  function chooseNext(kind: LaneMark | "slowest"): void {
    const spans = tasksWorthSeeing(lanes, kind, whole.to);
    const isAgain = lastKind.current === kind;
    lastKind.current = kind;
    const next = isAgain ? spans.findIndex(({ key }) => key === chosenKey) + 1 : 0;
    choose(placeOfKey(lanes, spans[next % spans.length]?.key));
  }

  function keyAt({ offsetX, offsetY }: MouseEvent): Span["key"] | undefined {
    return offsetY < AXIS ? undefined : scene.spanOf(scene.placeAt(offsetX, offsetY + scrollTop))?.key;
  }

  function zoom(factor: number): void {
    const start = scene.spanOf(chosen)?.start ?? 0;
    setRange(scene.zoomed(factor, start >= scene.range.from && start <= scene.range.to ? start : undefined));
  }

  function onKeyDown(event: KeyboardEvent): void {
    const [step, factor] = [STEPS[event.key], ZOOMS[event.key]];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    if (step) choose(scene.step(chosen, ...step));
    if (factor) zoom(factor);
  }

  function onWheel(event: WheelEvent): void {
    // A pinch on a touchpad arrives as a scroll with Ctrl held.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    setRange(scene.zoomed(2 ** (event.deltaY / 200), scene.timeAt(event.offsetX)));
  }

  function onPointerMove(event: PointerEvent): void {
    if (event.buttons === 1) setRange(scene.moved(-event.movementX * scene.msPerPixel));
    else setHoveredKey(keyAt(event));
  }

  const controls = (
    <>
      <Jumps lanes={lanes} onJump={chooseNext} />
      <button type="button" aria-label="Zoom in" onClick={() => zoom(0.5)}>
        +
      </button>
      <button type="button" aria-label="Zoom out" onClick={() => zoom(2)}>
        −
      </button>
      <button type="button" disabled={!range} onClick={() => setRange(undefined)}>
        Show all
      </button>
    </>
  );
  const span = scene.spanOf(shown);
  return (
    <Card title="Timeline" aside={controls}>
      <div
        class="timeline"
        ref={frame}
        style={{ height: `${scene.height}px` }}
        onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
      >
        <div style={{ height: `${scene.fullHeight}px` }}>
          <canvas
            ref={canvas}
            tabIndex={0}
            aria-label={`Tasks by executor. ${HELP}`}
            style={{ width: `${width}px`, height: `${scene.height}px` }}
            onKeyDown={onKeyDown}
            onWheel={onWheel}
            onPointerMove={onPointerMove}
            onPointerLeave={() => setHoveredKey(undefined)}
            onPointerDown={(event) => {
              pressedAt.current = event.clientX;
            }}
            onClick={(event) =>
              Math.abs(event.clientX - pressedAt.current) <= STILL_PIXELS && setChosenKey(keyAt(event))
            }
          />
        </div>
      </div>
      <p class={span ? "note readout chosen" : "note readout"} aria-live="polite">
        {span ? <Readout run={run} span={span} name={stageNames.get(span.stageId)} /> : HELP}
      </p>
    </Card>
  );
}

function useLanes({ submittedAt, interruptions, tasks, stages, executors }: Run): Lane[] {
  const clock = (at: number): number => submittedAt + timeBetween(submittedAt, at, interruptions);
  const packed = useMemo(() => packTasks(tasks, clock), [tasks, interruptions.length]);
  return useMemo(() => {
    const placed = executors.map((each) => ({ ...each, removedAt: each.removedAt && clock(each.removedAt) }));
    return [...stageLanes(stages, clock), ...executorLanes(placed, packed)];
  }, [stages, executors, packed]);
}
