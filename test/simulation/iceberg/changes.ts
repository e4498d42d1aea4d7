// Rival runs that delete, update, merge, compact and expire one table, or follow it with a bookmark.
import { isDeepStrictEqual } from "node:util";
import { bundleProgramSync } from "../../../lib/tools/client/bundle.ts";
import {
  type Change,
  isDelete,
  Model,
  type Row,
  randomChanges,
  randomOperation,
  rowOf,
  sorted,
} from "../../data/tables/iceberg/operations.ts";
import type { Simulation } from "../simulate.ts";
import { Random } from "../world/random.ts";
import { COPY, type Plan, TABLE, type Work } from "./changes-plan.ts";
import { INBOX } from "./plan.ts";
import { type IcebergScenario, troubled } from "./scenario.ts";
import { type Excuse, Story } from "./story.ts";

const { code } = bundleProgramSync("test/simulation/iceberg/changes-program.ts");

const THEMES = ["change", "merge", "follow"] as const;

interface ChangesScenario extends IcebergScenario<Plan> {
  readonly theme: (typeof THEMES)[number];
  /** All that the uploads hold. */
  readonly changes: readonly Change[];
}

export function changesScenarioOf(seed: number): ChangesScenario {
  const random = new Random(seed).fork();
  const [theme, changes] = [THEMES[seed % THEMES.length] as ChangesScenario["theme"], [] as Change[]];
  let marks = 0;
  const uploadsOf = () =>
    Array.from({ length: theme === "merge" ? random.int(1, 2) : 0 }, (_, index) => {
      const own = randomChanges(random, 12);
      const lines = own.map(
        (each) => `${JSON.stringify({ id: each[0], lsn: each[1], v: rowOf(each)[2], gone: isDelete(each) })}\n`,
      );
      return { key: `${INBOX}/${changes.push(...own)}.jsonl`, text: lines.join(""), at: index * random.next() * 6000 };
    });
  const change = (): Work => ({
    type: "change",
    transactions: Array.from({ length: random.pick([1, 1, 2]) }, () => ({
      mark: --marks,
      operations: Array.from({ length: theme === "change" ? random.int(1, 2) : 0 }, () =>
        randomOperation(random, false),
      ),
    })),
  });
  const workOf = (): Work[] => {
    // A bookmark that expiry has overtaken rightly stops.
    const tidy: Work[] = random.chance(0.6) ? [{ type: "tidy", expires: theme !== "follow" }] : [];
    if (theme === "change") return [change(), change(), ...tidy];
    return theme === "merge"
      ? [{ type: theme }, ...(tidy.length > 0 ? tidy : [{ type: theme }])]
      : [change(), { type: theme }, ...tidy];
  };
  return { theme, changes, ...troubled(seed, random, uploadsOf, workOf) };
}

export function simulateChanges(seed: number, print?: (line: string) => void): Promise<Simulation> {
  return new Changes(changesScenarioOf(seed), print).tell();
}

class Changes extends Story<Plan> {
  declare protected readonly scenario: ChangesScenario;
  protected readonly ambushed: string;
  protected readonly expired: readonly string[];

  constructor(scenario: ChangesScenario, print?: (line: string) => void) {
    super(scenario, code, print);
    this.ambushed = scenario.theme === "follow" ? COPY : TABLE;
    this.expired = [this.ambushed];
  }

  /** With its history gone, a run cannot tell what has changed, and has to run again. */
  protected interfere(): void {
    if (this.outside.touch(this.ambushed)) this.outside.expire(this.ambushed);
  }

  protected lastRuns(): Plan[] {
    const { theme } = this.scenario;
    return theme === "change" ? [] : [{ type: theme }];
  }

  /** Only another engine's expiry can take a commit's snapshot while its run is going on. */
  protected excusesFor(): Excuse[] {
    return [[this.cloud.around.reached.has("between two tables: outside writer"), /cannot tell whether its commit to/]];
  }

  protected async checkTables(): Promise<void> {
    const { around } = this.cloud;
    const [states, copies] = [await this.statesOf(TABLE), await this.statesOf(COPY)];
    for (const rows of this.scenario.theme === "merge" ? states : copies)
      around.check(
        new Set(rows.map(([id]) => id)).size === rows.length,
        () => `repeated rows: a table held ${sorted(rows).join(" ")}`,
      );
    if (this.scenario.theme !== "merge") this.checkSerial(states);
  }

  protected async checkAtEnd(): Promise<void> {
    const { theme, changes } = this.scenario;
    // A late retry may have appended.
    if (theme === "follow") await this.runWithoutFaults("very-last", this.lastRuns());
    const last = async (table: string): Promise<string[]> => sorted((await this.statesOf(table)).at(-1) ?? []);
    const replayed = [...new Map(changes.toSorted((a, b) => a[1] - b[1]))].filter((each) => !isDelete(each)).map(rowOf);
    const [found, wanted] = [
      await last(TABLE),
      theme === "merge" ? sorted(replayed) : await last(theme === "follow" ? COPY : TABLE),
    ];
    this.cloud.around.check(
      isDeepStrictEqual(found, wanted),
      () => `wrong rows: ${found.join(" ")} against ${wanted.join(" ")}`,
    );
  }

  /** Each version is the one before it, with at most one transaction applied. */
  private checkSerial(states: readonly Row[][]): void {
    const { around } = this.cloud;
    const all = this.runs.flatMap((run) => {
      const transactions = run.plan.type === "change" ? run.plan.transactions : [];
      return transactions.map((each) => ({ ...each, run, isDoomed: run.plan.fails && each === transactions.at(-1) }));
    });
    const waiting = new Set(all);
    const model = new Model();
    for (const rows of states) {
      const landed = [...waiting].find(({ mark }) => rows.some(([id]) => id === mark));
      around.check(!landed?.isDoomed, () => "a failed run's rows were in the table");
      if (landed && waiting.delete(landed))
        for (const operation of [{ type: "append", ids: [landed.mark] } as const, ...landed.operations])
          model.apply(operation);
      const [found, wanted] = [sorted(rows), sorted(model.rows)];
      around.check(
        isDeepStrictEqual(found, wanted),
        () =>
          `no serial order: after ${JSON.stringify(landed?.operations)}, ${found.join(" ")} against ${wanted.join(" ")}`,
      );
    }
    const lost = [...waiting].find(({ run }) => this.hasSucceeded(run));
    around.check(!lost, () => `lost rows: ${lost?.run.id} succeeded, and its changes are not there`);
  }

  private async statesOf(table: string): Promise<Row[][]> {
    const states = await this.outside.states<{ id: number; lsn: number | null; v: number }>(table);
    return states.map((rows) => rows.map(({ id, lsn, v }) => [id, lsn ?? null, v]));
  }
}
