import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../lib/core/errors.ts";
import { record, writeAvro } from "../../../lib/data/tables/iceberg/avro.ts";
import { bundleProgramSync } from "../../../lib/tools/client/bundle.ts";
import { Audit } from "../checks/audit.ts";
import { Progress } from "../checks/progress.ts";
import { QUICK } from "../pipelines/scenario.ts";
import { planRun, type Simulation } from "../simulate.ts";
import { Cloud } from "../world/cloud.ts";
import { gunzipInThread } from "../world/gunzip.ts";
import { Random } from "../world/random.ts";
import { Surroundings } from "../world/surroundings.ts";
import { Outside } from "./outside.ts";
import { NUMBERS, ORDERS, SECOND } from "./plan.ts";
import { type Ambush, type IcebergRun, type IcebergScenario, icebergScenarioOf, type Round } from "./scenario.ts";

const { code } = bundleProgramSync("test/simulation/iceberg/program.ts");

const SITUATIONS: Readonly<Record<string, string>> = {
  "read plan": "a plan that another run finished",
  "give up plan": "a conflict after the point of no return",
};

const UNHEARD: readonly string[] = ["lostReply", "crashAfter", "resend", "lateWrite"];

/** Plays a seed's rounds, each until it is at rest, and then ingests with no faults. */
export async function simulateIceberg(seed: number, print?: (line: string) => void): Promise<Simulation> {
  // The library is loaded in real time, which virtual time does not wait for.
  await writeAvro(record("first", []), new Map(), { header: {}, records: [] });
  const scenario = icebergScenarioOf(seed);
  const story = new Story(scenario, print);
  const restore = gunzipInThread();
  try {
    for (const round of scenario.rounds) await story.play(round);
    await story.finish();
  } finally {
    restore();
  }
  return { cloud: story.cloud, audit: story.audit, violation: story.cloud.around.violation };
}

class Story {
  readonly cloud: Cloud;
  readonly audit: Audit;
  private readonly progress: Progress;
  private readonly outside: Outside;
  private readonly bundle: string;
  private readonly runs: IcebergRun[] = [];
  private readonly uploaded: number[] = [];
  /** The commit whose driver is to die once it has landed. */
  private unheard: string | undefined;
  private readonly excused = new Set<string>();

  constructor(
    private readonly scenario: IcebergScenario,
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
        JSON.stringify(fact, (_, value) => (typeof value === "bigint" ? 0 : value)).includes("The body was run again")
      )
        around.reached.add("a body that was run again");
    });
  }

  async play({ uploads, runs, faultsAllowed, ambush, expires }: Round): Promise<void> {
    const { around, files } = this.cloud;
    for (const { key, id, at } of uploads)
      around.timeline.after(at, () => files.set(key, Buffer.from(`{"id":${id}}\n`)));
    this.uploaded.push(...uploads.map(({ id }) => id));
    around.faults.allow(faultsAllowed);
    this.lurk(ambush);
    for (const run of runs) this.submit(run);
    await this.comeToRest();
    files.refuses = undefined;
    for (const table of expires ? [ORDERS, SECOND] : []) this.outside.expire(table);
    await this.retry(runs.filter(({ retry }) => retry === "soon"));
  }

  async finish(): Promise<void> {
    const { around } = this.cloud;
    const { ingest } = this.scenario;
    around.faults.stop();
    const sorted = async (table: string): Promise<number[]> =>
      ((await this.outside.states(table)).at(-1) ?? []).flatMap(({ id }) => (id > 0 ? id : [])).sort((a, b) => a - b);
    // After a conflict between two tables, the first takes only that batch.
    for (const id of ["last-0", "last-1"]) {
      if (around.violation || (id === "last-1" && !around.reached.has(String(SITUATIONS["give up plan"])))) break;
      this.submit({ id, at: [0], plan: ingest, conf: QUICK, retry: undefined });
      await this.comeToRest();
      around.check(!this.audit.summaries.get(id)?.error, () => `${id} did not succeed, with no faults`);
    }
    await this.retry(this.runs.filter(({ retry }) => retry === "last"));
    if (around.violation) return;
    const found = [await sorted(ORDERS), await sorted(SECOND)];
    const wanted = [this.uploaded, ingest.derives ? [this.uploaded.length] : this.uploaded];
    around.check(isDeepStrictEqual(found, wanted), () => `lost rows: the tables hold ${JSON.stringify(found)}`);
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
      if (!key.startsWith(SECOND)) return false;
      const now = waiting;
      waiting = undefined;
      if (now === "outside writer" && this.scenario.ingest.derives && this.outside.empty(SECOND))
        this.excused.add("outside");
      if (now === "lost reply") this.unheard = key;
      if (now === "lasting error") until = around.timeline.now + 20_000;
      if (now === "stall") by.pause(around.random.scale(12_000, 60_000));
      if (now === "death") by.kill("an ambush");
      if (now === "stall" || now === "death") around.faults.struck.push(now === "stall" ? "pause" : "crash");
      if (now) around.reached.add(`between two tables: ${now}`);
      return around.timeline.now < until;
    };
  }

  private submit(run: IcebergRun): void {
    this.runs.push(run);
    this.progress.expect(run.id, Math.min(...run.at));
    planRun(this.cloud, this.audit, { ...run, args: { plan: JSON.stringify(run.plan) } }, this.bundle);
  }

  private async retry(runs: readonly IcebergRun[]): Promise<void> {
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

  /** Every state that a reader could ever have seen. */
  private async checkTables(): Promise<void> {
    const { around } = this.cloud;
    const succeeded = this.runs.filter(({ id }) =>
      [id, `${id}.retry1`].some((each) => this.audit.summaries.get(each)?.status === "succeeded"),
    );
    for (const table of [ORDERS, SECOND, NUMBERS]) {
      const states = await this.outside.states(table);
      for (const rows of states) {
        const ids = rows.map(({ id }) => id);
        around.check(!rows.some(({ doomed }) => doomed), () => `a failed run's rows were in ${table}`);
        around.check(new Set(ids).size === ids.length, () => `repeated rows: ${table} held ${ids}`);
      }
      const ids = (states.at(-1) ?? []).map(({ id }) => id);
      const counts = succeeded.filter(({ plan }) => plan.type === "count").length;
      const lost = succeeded.find(({ plan }) => plan.type === "append" && table === ORDERS && !ids.includes(plan.id));
      around.check(!lost && (table !== NUMBERS || ids.length >= counts), () => `lost rows: ${table} holds ${ids}`);
    }
  }

  /** A run may fail only for a cause that the scenario gave it. */
  private checkCause(id: string, { plan, cancel, id: first }: IcebergRun): void {
    const { around } = this.cloud;
    const { exceeded, struck } = around.faults;
    const message = this.audit.summaries.get(id)?.error?.message;
    const excuses: [applies: unknown, says: RegExp][] = [
      [plan.fails, /a planned failure/],
      [cancel, /cancel/i],
      [struck.length > 0 || around.reached.has("between two tables: lasting error"), /injected fault/],
      [exceeded.has("task"), /failed 4 times/],
      [struck.length >= 3, /driver stopped 3 times/],
      [struck.includes("pause"), /driver\.timeout/],
      [this.excused.has("outside"), /b-second cannot take this run's changes/],
      [id !== first, /has been taken over|cannot tell whether its own snapshot|cannot take this run's changes/],
      [id !== first, /could repeat rows|has begun to commit a batch|older rows in place of a newer run's/],
    ];
    const isExcused = message === undefined || excuses.some(([applies, says]) => applies && says.test(message));
    around.check(isExcused, () => `${id} failed for no good reason: ${message}`);
  }
}
