import { messageOf } from "../../../lib/core/errors.ts";
import { record, writeAvro } from "../../../lib/data/tables/iceberg/avro.ts";
import { Audit } from "../checks/audit.ts";
import { Progress } from "../checks/progress.ts";
import { QUICK } from "../pipelines/scenario.ts";
import { planRun, type Simulation } from "../simulate.ts";
import { Cloud } from "../world/cloud.ts";
import { gunzipInThread } from "../world/gunzip.ts";
import { Random } from "../world/random.ts";
import { Surroundings } from "../world/surroundings.ts";
import { Outside } from "./outside.ts";
import type { Ambush, IcebergRun, IcebergScenario, Outcomes, Round } from "./scenario.ts";

export const LATE_CONFLICT = "a conflict after the point of no return";

const EXPIRY = "an expiry that deleted files";

const SITUATIONS: Readonly<Record<string, string>> = {
  "read plan": "a plan that another run finished",
  "give up plan": LATE_CONFLICT,
  "delete files": EXPIRY,
};

const UNHEARD: readonly string[] = ["lostReply", "crashAfter", "resend", "lateWrite"];

export type Excuse = readonly [applies: unknown, says: RegExp];

/** Runs of one program on Iceberg tables, in rounds. A subclass knows what the tables must hold. */
export abstract class Story<Plan extends Outcomes> {
  protected readonly cloud: Cloud;
  protected readonly audit: Audit;
  protected readonly outside: Outside;
  protected readonly runs: IcebergRun<Plan>[] = [];
  private readonly progress: Progress;
  private readonly bundle: string;
  /** The commit whose driver is to die once it has landed. */
  private unheard: string | undefined;

  /** The table whose commits are ambushed, and those that another engine expires. */
  protected abstract readonly ambushed: string;
  protected abstract readonly expired: readonly string[];
  /** Another engine commits to the ambushed table. */
  protected abstract interfere(): void;
  /** What is to be run at the end with no faults, so that every upload is read. */
  protected abstract lastRuns(): readonly Plan[];
  protected abstract checkTables(): Promise<void>;
  protected abstract checkAtEnd(): Promise<void>;
  protected abstract excusesFor(plan: Plan): readonly Excuse[];

  constructor(
    protected readonly scenario: IcebergScenario<Plan>,
    code: string,
    print?: (line: string) => void,
  ) {
    const around = new Surroundings(new Random(scenario.seed), scenario.faults, print);
    this.cloud = new Cloud(around, scenario.deployment);
    this.audit = new Audit(this.cloud);
    this.progress = new Progress(this.cloud, this.audit, []);
    this.outside = new Outside(this.cloud.files);
    this.bundle = this.cloud.deploy(code);
    this.cloud.files.model = { copyMsPerByte: 0, multipart: false };
    this.cloud.files.watchers.push((key, _, by) => {
      if (key !== this.unheard) return;
      around.faults.struck.push("crashAfter");
      around.reached.add("a commit whose reply was lost");
      by.kill("an ambush");
    });
    this.audit.onFact.push((fact) => {
      if (fact.type === "StepRequested" && SITUATIONS[fact.name]) around.reached.add(String(SITUATIONS[fact.name]));
      if (fact.type === "StepDelayed") around.reached.add(`a delayed "${fact.name}"`);
      if (
        JSON.stringify(fact, (_, value) => (typeof value === "bigint" ? 0 : value)).includes(
          "The program was run again",
        )
      )
        around.reached.add("a body that was run again");
    });
  }

  /** Plays the rounds, each until it is at rest. */
  async tell(): Promise<Simulation> {
    // The library is loaded in real time, which virtual time does not wait for.
    await writeAvro(record("first", []), new Map(), { header: {}, records: [] });
    const restore = gunzipInThread();
    try {
      for (const round of this.scenario.rounds) await this.play(round);
      await this.finish();
    } finally {
      restore();
    }
    return { cloud: this.cloud, audit: this.audit, violation: this.cloud.around.violation };
  }

  protected hasSucceeded({ id }: IcebergRun<Plan>): boolean {
    return [id, `${id}.retry1`].some((each) => this.audit.summaries.get(each)?.status === "succeeded");
  }

  private async play({ uploads, runs, faultsAllowed, ambush, expires }: Round<Plan>): Promise<void> {
    const { around, files } = this.cloud;
    for (const { key, text, at } of uploads) around.timeline.after(at, () => files.set(key, Buffer.from(text)));
    around.faults.allow(faultsAllowed);
    this.lurk(ambush);
    for (const run of runs) this.submit(run);
    await this.comeToRest();
    files.refuses = undefined;
    for (const table of expires ? this.expired : []) this.outside.expire(table);
    await this.retry(runs.filter(({ retry }) => retry === "soon"));
  }

  private async finish(): Promise<void> {
    const { around } = this.cloud;
    around.faults.stop();
    await this.runWithoutFaults("last", this.lastRuns());
    await this.retry(this.runs.filter(({ retry }) => retry === "last"));
    if (!around.violation) await this.checkAtEnd();
  }

  protected async runWithoutFaults(name: string, plans: readonly Plan[]): Promise<void> {
    const { around } = this.cloud;
    for (const [index, plan] of plans.entries()) {
      if (around.violation) return;
      const id = `${name}-${index}`;
      this.submit({ id, at: [0], plan, conf: QUICK, retry: undefined });
      await this.comeToRest();
      around.check(!this.audit.summaries.get(id)?.error, () => `${id} did not succeed, with no faults`);
    }
  }

  private lurk(ambush: Ambush | undefined): void {
    const { around, files } = this.cloud;
    let [waiting, until] = [ambush, 0];
    files.refuses = (name, key, by) => {
      if (name !== "putIfAbsent") return false;
      // The call's fault is drawn as soon as this returns.
      const before = around.faults.struck.length;
      queueMicrotask(() => {
        const isUnheard = around.faults.struck.slice(before).some((fault) => UNHEARD.includes(fault));
        if (isUnheard && !files.find(key)) around.reached.add("a commit whose reply was lost");
      });
      if (!key.startsWith(`${this.ambushed}/metadata/`)) return false;
      const now = waiting;
      waiting = undefined;
      if (now === "outside writer") this.interfere();
      if (now === "lost reply") this.unheard = key;
      if (now === "lasting error") until = around.timeline.now + 20_000;
      if (now === "stall") by.pause(around.random.scale(12_000, 60_000));
      if (now === "death") by.kill("an ambush");
      if (now === "stall" || now === "death") around.faults.struck.push(now === "stall" ? "pause" : "crash");
      if (now) around.reached.add(`between two tables: ${now}`);
      return around.timeline.now < until;
    };
  }

  private submit(run: IcebergRun<Plan>): void {
    this.runs.push(run);
    this.progress.expect(run.id, Math.min(...run.at));
    planRun(this.cloud, this.audit, { ...run, args: { plan: JSON.stringify(run.plan) } }, this.bundle);
  }

  private async retry(runs: readonly IcebergRun<Plan>[]): Promise<void> {
    const { cloud, bundle } = this;
    const failed = runs.filter(({ id }) => this.audit.summaries.get(id)?.error);
    for (const { id } of failed) {
      const request = { id: `${id}.retry1`, retries: id, program: "scenes", bundle, args: {}, conf: {} };
      this.progress.expect(request.id);
      cloud.around.timeline.after(0, () => cloud.client.submit(request));
    }
    if (failed.length > 0) await this.comeToRest();
  }

  private async comeToRest(): Promise<void> {
    const { around } = this.cloud;
    if (around.violation) return;
    await this.cloud.run();
    this.progress.checkAtRest();
    for (const run of this.runs) for (const id of [run.id, `${run.id}.retry1`]) this.checkCause(id, run);
    if (!around.violation)
      await this.checkTables().catch((error) => around.fail(`a damaged table: ${messageOf(error)}`));
  }

  /** A run may fail only for a cause that the scenario gave it. */
  private checkCause(id: string, { plan, cancel, id: first }: IcebergRun<Plan>): void {
    const { around } = this.cloud;
    const { exceeded, struck } = around.faults;
    const message = this.audit.summaries.get(id)?.error?.message;
    const excuses: Excuse[] = [
      [plan.fails, /a planned failure/],
      [cancel, /cancel/i],
      [struck.length > 0 || around.reached.has("between two tables: lasting error"), /injected fault/],
      [exceeded.has("task"), /failed 4 times/],
      [struck.length >= 3, /driver stopped 3 times/],
      [struck.includes("pause"), /driver\.timeout/],
      ...this.excusesFor(plan),
      [id !== first && around.reached.has(EXPIRY), /snapshot may have expired|which this run wrote, is gone/],
      // A retry that finds one of its batches taken over goes for that bookmark again, after the others.
      [id !== first, /must read them in the same order/],
      [id !== first, /has been taken over|cannot tell whether its commit to|cannot take this run's changes/],
      [id !== first, /could repeat rows|has begun to commit a batch|older rows in place of a newer run's/],
    ];
    const isExcused = message === undefined || excuses.some(([applies, says]) => applies && says.test(message));
    around.check(isExcused, () => `${id} failed for no good reason: ${message}`);
  }
}
