import { load } from "./load.mjs";
import { PIPELINE_BUGS } from "./pipelines/planted-bugs.ts";

/** An edit that is made to the source as it is bundled. No file changes. */
export interface Bug {
  readonly name: string;
  readonly file: string;
  readonly replace: string;
  readonly with: string;
  /** Only a seed whose scenario, as JSON, matches this can show the bug. The others are passed over, to save time. */
  readonly needs?: RegExp;
}

const BUGS: readonly Bug[] = [
  {
    name: "Commands are sent before the commit",
    file: "lib/state/journal/journal.ts",
    replace: "await this.commit(++warm.sequence, entry);",
    with: "warm.sequence++; this.warm = warm; await this.actOn(entry); await this.commit(warm.sequence, entry);",
  },
  {
    name: "The loser of a commit race goes on",
    file: "lib/state/journal/journal.ts",
    replace: "if (!won) throw new RaceLost();",
    with: "",
  },
  {
    name: "A dead function's last commands are not sent again",
    file: "lib/state/journal/journal.ts",
    replace: "last.sequence > lease.actedThrough",
    with: "false",
  },
  {
    name: "A letter that comes twice is read twice",
    file: "lib/state/mailbox.ts",
    replace: "if (number < next) continue;",
    with: "",
  },
  {
    name: "A doubled Invoke does not claim its executor's id",
    file: "lib/engine/executor/executor-backend.ts",
    replace: "writer: this.writer",
    with: 'writer: "anyone"',
  },
  {
    name: "A paused scheduler overwrites a newer assignment",
    file: "lib/state/records.ts",
    replace: "const { version, writer } = options;",
    with: `const { version, writer } = options;
      if (writer === "matcher") return this.platform.table.put({ ...(await this.item(key, value, options)), version });`,
  },
  {
    name: "Shuffle blocks are not checked for corruption",
    file: "lib/data/shuffle/fetch-frames.ts",
    replace: "!split.frames.every(isIntact)",
    with: "false",
  },
  {
    name: "A speculative copy's success counts as well",
    file: "lib/engine/scheduler/task-set-manager.ts",
    replace: "known(set.tasks[attempt.index]).done) {",
    with: "false) {",
  },
];

const LAST_SEED = 2000;

/** True if every bug was caught. */
export async function huntPlantedBugs(pipelines = false): Promise<boolean> {
  const bugs = pipelines ? PIPELINE_BUGS : BUGS;
  let caught = 0;
  for (const bug of bugs) {
    const { firstFailure }: typeof import("./first-failure.ts") = await load("first-failure", bug);
    const failure = await firstFailure(LAST_SEED, pipelines, bug.needs);
    if (failure) caught++;
    const verdict = failure
      ? `seed ${failure.seed}: ${failure.violation.slice(0, 140)}`
      : `MISSED by ${LAST_SEED} seeds`;
    console.log(`${bug.name}\n  ${verdict}`);
  }
  return caught === bugs.length;
}
