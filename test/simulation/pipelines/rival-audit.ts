import { isDeepStrictEqual } from "node:util";
import { known } from "../../../lib/core/known.ts";
import type { RunSummary } from "../../../lib/core/protocol/runs.ts";
import { firstOf } from "../retry.ts";
import type { Cloud } from "../world/cloud.ts";
import { dayOf, type Plan, type Row, rowsOf } from "./plan.ts";
import type { PipelineScenario } from "./scenario.ts";
import { checkHolds, idsIn, isHalfWritten, publishOf } from "./stored-tables.ts";
import { TABLE } from "./stories.ts";
import { INPUT_CHANGED, type TableAudit } from "./table-audit.ts";

/** For saves with no bookmark. Each counts from its point of no return, which is when its open mark appears. */
export class RivalAudit implements TableAudit {
  /** The ids that the table has held, after each save. A reader must find one of these. */
  private readonly versions: string[][];
  private readonly plans = new Map<string, Plan>();
  private readonly published = new Set<string>();
  /** Whether a run has failed with nothing published. */
  private hasGivenUp = false;
  /** Whether a driver has deleted `_SUCCESS` with too little of its time left to put it back. */
  private wasOutOfTime = false;

  constructor(
    private readonly cloud: Cloud,
    private readonly scenario: PipelineScenario,
  ) {
    this.versions = [idsOf(Object.values(scenario.before).flat())];
    cloud.files.watchers.push((key, bytes, by) => {
      this.wasOutOfTime ||= key === `${TABLE}/_SUCCESS` && !bytes && by.cutOffAt - cloud.around.timeline.now < 5000;
      const publish = bytes && publishOf(key);
      if (publish) this.publish(publish.runId);
      else if (!key.includes("/_temporary") && !key.includes("/_publishing-")) this.checkChange();
    });
  }

  get isUnfinished(): boolean {
    return isHalfWritten(this.cloud, TABLE);
  }

  begin(runId: string, plan: Plan): void {
    this.plans.set(runId, plan);
  }

  refusalsOf(runId: string): RegExp[] {
    const { type } = known(this.plans.get(firstOf(runId)));
    const rivals = [...this.published].flatMap((id) => (id === firstOf(runId) ? [] : known(this.plans.get(id)).type));
    const [reads, isRetry] = [type === "read" || type === "compact", runId !== firstOf(runId)];
    const isTroubled = this.scenario.lastingError || this.cloud.around.faults.struck.length > 0;
    const isReplaced = rivals.some((rival) => rival !== "append");
    const causes: [applies: unknown, says: RegExp][] = [
      [reads && rivals.length > 0 && isTroubled, /is half written/],
      [reads && isReplaced, INPUT_CHANGED],
      [type === "compact" && rivals.length > 0, /would lose those rows/],
      [type === "compact" && isReplaced, /could bring back/],
      [isRetry && isReplaced, /does not hold what this save staged/],
      [isRetry && type !== "append" && rivals.length > 0, /older rows in place of a newer run's/],
    ];
    return causes.flatMap(([applies, says]) => (applies ? says : []));
  }

  checkEnding({ id, status }: RunSummary, result: unknown): void {
    const hasPublished = this.published.has(firstOf(id));
    this.hasGivenUp ||= status !== "succeeded" && !hasPublished;
    if (status !== "succeeded") return;
    const { around } = this.cloud;
    if (this.plans.get(firstOf(id))?.type === "read") {
      const ids = (result as string[]).toSorted();
      around.check(isAmong(ids, this.versions), () => `${id} read a table that never was: ${ids}`);
    } else around.check(hasPublished, () => `${id} succeeded, and published nothing`);
  }

  /** With nothing under way, the table is whole or says that it is not. */
  checkAtRest(): void {
    const { around, files } = this.cloud;
    if (this.isUnfinished) {
      around.reached.add("a publish left cut short");
      return;
    }
    checkHolds(this.cloud, TABLE, idsIn(this.cloud, TABLE), known(this.versions.at(-1)));
    // A deletion of `_SUCCESS` that lands late is undone by its driver, which a second fault may prevent. So may
    // a rival that has claimed the folder, and then fails.
    const { struck } = around.faults;
    const mayLack =
      this.published.size === 0 ||
      struck.includes("lateWrite") ||
      (struck.includes("pause") && (struck.length > 1 || this.hasGivenUp || this.wasOutOfTime));
    around.check(mayLack || files.find(`${TABLE}/_SUCCESS`), () => "the table is whole, and has no _SUCCESS");
  }

  checkAtEnd(): void {
    this.cloud.around.check(!this.isUnfinished, () => `${TABLE} is still half written`);
  }

  private publish(runId: string): void {
    if (this.published.has(runId)) return;
    this.published.add(runId);
    const plan = known(this.plans.get(runId));
    const ids = known(this.versions.at(-1));
    if (plan.type === "append" || plan.type === "overwrite") {
      const stays = (id: string): unknown =>
        plan.type === "append" || (plan.partitionBy && !plan.days.includes(dayOf(id)));
      this.versions.push([...ids.filter(stays), ...idsOf(rowsOf(plan))].sort());
    } else this.versions.push(ids);
  }

  private checkChange(): void {
    const { around, files } = this.cloud;
    if (!files.find(`${TABLE}/_SUCCESS`)) return;
    const ids = idsIn(this.cloud, TABLE);
    around.check(isAmong(ids, this.versions.slice(-2)), () => `_SUCCESS stands over ${ids}`);
  }
}

function isAmong(ids: readonly string[], versions: readonly string[][]): boolean {
  return versions.some((version) => isDeepStrictEqual(version, ids));
}

function idsOf(rows: readonly Row[]): string[] {
  return rows.map(({ id }) => id).sort();
}
