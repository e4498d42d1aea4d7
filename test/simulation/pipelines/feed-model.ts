import { known } from "../../../lib/core/known.ts";
import { bookmarkOf, dayOf, erases, type IngestPlan, type Plan, tablesOf, tagOf } from "./plan.ts";
import { beyond } from "./stored-tables.ts";

/** A row of a table. */
export interface Entry {
  readonly id: string;
  /** The run whose batch brought it, unless a rebuild did. */
  readonly runId?: string;
}

/** By bookmark, the ids in each file of a batch. */
export type Batches = ReadonlyMap<string, readonly (readonly string[])[]>;

/**
 * What the tables should hold. It is told of two things: that a run's batches have closed, and that an overwrite has
 * passed its point of no return. Each gives the rule that it broke, if any.
 */
export class FeedModel {
  /** By bookmark, the tables that it has fed. */
  readonly fed = new Map<string, readonly string[]>();
  /** By upload, the ids of each version that has been delivered. */
  readonly delivered = new Map<string, (readonly string[])[]>();
  readonly rewritten = new Set<string>();
  private readonly versions = new Map<string, Entry[][]>();

  /** `table` is the one that a bookmark downstream may read. */
  constructor(private readonly table: string) {}

  get tables(): string[] {
    return [...this.versions.keys()];
  }

  /** All that it has been, the latest last. */
  versionsOf(table: string): Entry[][] {
    return this.versions.get(table) ?? [[]];
  }

  idsIn(table: string): string[] {
    return known(this.versionsOf(table).at(-1)).map(({ id }) => id);
  }

  /** Whether a bookmark of this run feeds only other tables than those that the run saves to. */
  isStranger(name: string, plan: IngestPlan): boolean {
    const fed = this.fed.get(name) ?? [];
    return fed.length > 0 && !tablesOf(plan).some((table) => fed.includes(table));
  }

  close(runId: string, plan: Plan, batches: Batches): string | undefined {
    if (plan.type !== "ingest" || plan.isDryRun) return "closed a batch that it may only read";
    const isUndelivered = plan.only || plan.catches === "a doomed save";
    if (!plan.commits && isUndelivered) return "closed a batch whose rows it had not delivered";
    const ids = [...batches.values()].flat(2);
    for (const [name, files] of batches) {
      if (!plan.commits && this.isStranger(name, plan)) return `used up a batch of ${name}, which feeds other tables`;
      this.fed.set(name, [...new Set([...(this.fed.get(name) ?? []), ...tablesOf(plan)])]);
      const broken = name === bookmarkOf(this.table) ? this.passOn(plan, ids) : this.deliver(plan, files);
      if (broken) return broken;
    }
    for (const table of tablesOf(plan)) this.change(table, (rows) => [...rows, ...ids.map((id) => ({ id, runId }))]);
    return undefined;
  }

  /** `staged` are its new rows. The model takes from them only which version of a grown upload a rebuild has read. */
  overwrite(plan: Plan, staged: readonly string[]): string | undefined {
    const { table, partitionBy } = plan;
    this.rewritten.add(table);
    if (plan.type === "erase") this.change(table, (rows) => rows.filter(({ id }) => !erases(plan, id)));
    else if (plan.type === "rebuild" && plan.backfill) {
      const firsts = [...this.delivered.values()].flatMap(([first = []]) => first.filter((id) => id.endsWith("-0")));
      const grown = new Set(staged.filter((id) => !id.endsWith("-0") && this.delivered.has(tagOf(id))));
      const ids = [...firsts, ...grown];
      const stays = ({ id }: Entry): unknown => partitionBy && !ids.some((each) => dayOf(each) === dayOf(id));
      this.change(table, (rows) => [...rows.filter(stays), ...ids.map((id) => ({ id }))]);
    } else if (plan.type !== "compact") return "overwrote a table with rows that a bookmark gives it";
    return undefined;
  }

  private deliver({ changed }: IngestPlan, files: readonly (readonly string[])[]): string | undefined {
    for (const ids of files.filter((each) => each.length > 0)) {
      const tag = tagOf(known(ids[0]));
      const before = this.delivered.get(tag) ?? [];
      const isRepeat = before.some(({ length }) => changed !== "append" || length >= ids.length);
      if (isRepeat) return `delivered [${ids}] again`;
      this.delivered.set(tag, [...before, ids]);
    }
    return undefined;
  }

  /** A row goes downstream at most as often as it was delivered, however its table is rewritten. */
  private passOn({ table }: IngestPlan, ids: readonly string[]): string | undefined {
    const delivered = [...this.delivered.values()].flat(2);
    // A rebuild also brings the rows that a skipped file has grown by.
    const held = new Set(this.versionsOf(this.table).flatMap((rows) => rows.map(({ id }) => id)));
    const extra = beyond([...this.idsIn(table), ...ids], [...delivered, ...beyond([...held], delivered)]);
    return extra.length > 0 ? `passed on [${extra}], again or from an open batch` : undefined;
  }

  private change(table: string, change: (rows: Entry[]) => Entry[]): void {
    const versions = this.versionsOf(table);
    this.versions.set(table, [...versions, change(known(versions.at(-1)))]);
  }
}
