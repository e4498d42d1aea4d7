import { bundleProgramSync } from "../../lib/tools/client/bundle.ts";
import { Answers } from "./checks/answers.ts";
import { Audit } from "./checks/audit.ts";
import { Histories } from "./checks/histories.ts";
import { Progress } from "./checks/progress.ts";
import { noteSituations } from "./checks/situations.ts";
import { firstOf, planRetries } from "./retry.ts";
import type { PlannedRun, Scenario } from "./scenario.ts";
import { planTrigger } from "./triggers.ts";
import { Uploads } from "./uploads.ts";
import { Cloud } from "./world/cloud.ts";
import { gunzipInThread } from "./world/gunzip.ts";
import { Random } from "./world/random.ts";
import { Surroundings } from "./world/surroundings.ts";

export interface Simulation {
  readonly cloud: Cloud;
  readonly audit: Audit;
  readonly uploads?: Uploads;
  /** The first check that failed. */
  readonly violation: string | undefined;
}

const { code } = bundleProgramSync("test/simulation/programs/program.ts");

/** Plays a scenario to its end. Only one may be in play at a time, since a replay swaps globals. */
export async function simulate(
  scenario: Scenario,
  print?: (line: string) => void,
  watch?: (cloud: Cloud, audit: Audit) => void,
): Promise<Simulation> {
  const around = new Surroundings(new Random(scenario.seed), scenario.faults, print);
  const cloud = new Cloud(around, scenario.deployment);
  const audit = new Audit(cloud);
  const answers = new Answers(cloud, audit);
  const progress = new Progress(cloud, audit, scenario.runs);
  const histories = new Histories(cloud, audit);
  noteSituations(cloud, audit);
  watch?.(cloud, audit);
  let tickets = 0;
  const callSlowService = (ms: number): Promise<void> => {
    around.reached.add("a slow sc.once");
    // No run can end sooner than its call does.
    around.faults.lasts(ms);
    return new Promise((resolve) => around.timeline.after(ms, resolve));
  };
  Object.assign(globalThis, { takeTicket: () => tickets++, callSlowService: async () => {} });

  const bundle = cloud.deploy(code);
  for (const run of scenario.runs) {
    await answers.expect(run);
    planRun(cloud, audit, run, bundle);
    audit.onSummary.push(
      ({ id, endedAt }) => firstOf(id) === run.id && endedAt !== undefined && answers.checkEnding(run, id),
    );
  }
  // Only now, as the answers on plain arrays take no time.
  Object.assign(globalThis, { callSlowService });
  const uploads = scenario.uploads && new Uploads(cloud, audit, progress, scenario.uploads);
  planRetries(cloud, audit, progress, (id) => (uploads?.runIds.has(id) ? undefined : scenario.retryAfterMs));
  for (const at of scenario.workers) around.timeline.after(at, () => cloud.startWorker(progress.allEnded));

  await cloud.run().finally(gunzipInThread());
  progress.checkAtRest();
  answers.checkAtRest();
  uploads?.checkAtRest();
  if (!around.violation) await histories.checkAtRest();
  return { cloud, audit, uploads, violation: around.violation };
}

export function planRun(cloud: Cloud, audit: Audit, run: PlannedRun, bundle: string): void {
  const { around } = cloud;
  const { id, at, args, conf, cancel, trigger } = run;
  if (trigger) planTrigger(cloud, run, code);
  else
    for (const ms of at)
      around.timeline.after(ms, () => cloud.client.submit({ id, program: "scenes", bundle, args, conf }));
  if (!cancel) return;
  let seen = false;
  audit.onSummary.push((summary) => {
    if (summary.id !== id || seen) return;
    seen = true;
    around.timeline.after(cancel.afterMs, () => cloud.client.cancel(id, cancel.target));
  });
}
