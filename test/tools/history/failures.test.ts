import { expect, test } from "vitest";
import type { TaskEndReason } from "../../../lib/core/protocol/tasks.ts";
import { reportOnFailures } from "../../../lib/tools/client/run-report.ts";
import { adviceFor } from "../../../lib/tools/history/advice.ts";
import { failuresOf, fatalTaskOf } from "../../../lib/tools/history/failures.ts";
import { Story, thrown } from "./story.ts";

function failing(...reasons: TaskEndReason[]) {
  const story = new Story().job({ 0: reasons.length }).submit(0);
  for (const [partition, reason] of reasons.entries()) story.task(0, partition, { reason });
  return story;
}

const groupsOf = ({ view }: Story) =>
  [...view.stages.values()]
    .flatMap(failuresOf)
    .map(({ count, example, messages }) => [count, example.partition, messages]);

test("many messages that differ only in a number are one group, and the commonest comes first", () => {
  const rows = [7, 1234, 8, 9].map((row) => thrown(`bad row ${row}`));
  expect(groupsOf(failing(thrown("timed out"), ...rows))).toEqual([
    [4, 1, 4],
    [1, 0, 1],
  ]);
});

test("a few that differ in a number are told apart, and so is one message from two lines", () => {
  const apart = [
    [2, 0, 1],
    [1, 2, 1],
  ];
  expect(groupsOf(failing(thrown("HTTP 429"), thrown("HTTP 429"), thrown("HTTP 404")))).toEqual(apart);
  expect(groupsOf(failing(thrown("refused", 4), thrown("refused", 4), thrown("refused", 5)))).toEqual(apart);
});

test("the failure that ended the run comes before commoner ones that were mended", () => {
  const story = new Story().job({ 0: 4 }).submit(0);
  for (const partition of [0, 1, 2]) story.task(0, partition, { reason: thrown("HTTP 429") }).task(0, partition);
  story.task(0, 3, { reason: thrown("HTTP 404", 9) }).task(0, 3, { reason: thrown("HTTP 404", 9) });
  const { view } = story.abort(0, "Partition 3 failed: HTTP 404");
  const [failures, advice] = [reportOnFailures(view.stages.get(0)), adviceFor(view)];
  expect(failures).toEqual([
    { stageId: 0, count: 2, fatal: true, partition: 3, message: "TypeError: HTTP 404" },
    { stageId: 0, count: 3, fatal: false, partition: 0, message: "TypeError: HTTP 429" },
  ]);
  expect(advice[0].finding).toMatch(/5 attempts failed on 4 partitions\. Partition 3 failed the stage: .* 404$/);
  expect(fatalTaskOf(view)).toMatchObject({ partition: 3, attempt: 1 });
});

test("a failed job that the program caught is not blamed for the run's own error", () => {
  const story = failing(thrown("bad")).abort(0, "Partition 0 failed: bad");
  story.events.pop();
  expect(fatalTaskOf(story.end("failed").view)).toBeUndefined();
});
