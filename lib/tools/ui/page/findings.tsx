import type { JSX } from "preact";
import type { Advice } from "../../history/advice.ts";
import { formatCount } from "../../history/units.ts";
import type { StageRow } from "../api.ts";
import { StageLink } from "./parts.tsx";
import { linkTo, visitAgain } from "./route.ts";
import type { Run } from "./server-data.ts";
import { useKept } from "./visit.ts";

const MAX_OF_A_KIND = 4;

const TOPICS: Record<Advice["topic"], string> = {
  skew: "Skew",
  straggler: "Slow task",
  spill: "Spill",
  failures: "Failures",
};

/** About the whole run, or about one stage of it. */
export function Findings({ run, stage }: { run: Run; stage?: StageRow }): JSX.Element | null {
  const [showsAll, setShowsAll] = useKept("all findings", false);
  const allAdvice = run.advice.filter(({ stageId }) => !stage || stageId === stage.id);
  const allWarnings = stage ? [] : run.warnings;
  const limit = showsAll ? Infinity : MAX_OF_A_KIND;
  const [advice, warnings] = [allAdvice.slice(0, limit), allWarnings.slice(0, limit)];
  const leftOut = allAdvice.length + allWarnings.length - advice.length - warnings.length;
  if (advice.length + warnings.length === 0) return null;
  return (
    <ul class="findings" aria-label="Findings">
      {advice.map(({ topic, finding, remedy, stageId, taskId }) => (
        <li key={`${stageId} ${topic}`}>
          <b>{TOPICS[topic]}</b>
          <p>
            {finding} <span>{remedy}</span>
          </p>
          {!stage && <StageLink runId={run.id} stageId={stageId} />}
          {taskId !== undefined && (
            <a href={linkTo(run.id, "overview", `task-${taskId}`)} onClick={visitAgain}>
              On the timeline
            </a>
          )}
        </li>
      ))}
      {warnings.map((message) => (
        <li key={message}>
          <b>Warning</b>
          <p>{message}</p>
        </li>
      ))}
      {leftOut > 0 && (
        <li key="more">
          <button type="button" onClick={() => setShowsAll(true)}>
            Show {formatCount(leftOut)} more
          </button>
        </li>
      )}
    </ul>
  );
}
