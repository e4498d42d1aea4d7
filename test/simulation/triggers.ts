import { contentHash } from "../../lib/state/records.ts";
import type { PlannedRun } from "./scenario.ts";
import type { Cloud } from "./world/cloud.ts";

const BUCKET = "uploads";
const SEQUENCER = "0A1B";

/** The same run, started by an upload to a program that is deployed with its settings. */
export function triggered(run: PlannedRun): PlannedRun {
  const identity = JSON.stringify([[`s3://${BUCKET}/${run.id}`, SEQUENCER], run.args, {}]);
  return { ...run, trigger: run.id, id: `${run.id}-${contentHash(identity).slice(12)}` };
}

export function objectCreated(key: string, id = key): unknown {
  const detail = { bucket: { name: BUCKET }, object: { key, sequencer: SEQUENCER } };
  return { id, source: "aws.s3", "detail-type": "Object Created", time: "", detail };
}

/** Each time after the first is a repeat of the event, under another id. */
export function planTrigger(cloud: Cloud, { at, args, conf, trigger: name = "" }: PlannedRun, code: string): void {
  cloud.programs.set(name, { name, code, conf });
  for (const [index, ms] of at.entries()) {
    const event = objectCreated(name, `event-${index}`);
    cloud.around.timeline.after(ms, () => cloud.submitQueue.enqueue(JSON.stringify({ program: name, args, event })));
  }
}
