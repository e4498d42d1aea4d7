// What a seed's users do. `scenario.ts` adds the times and the troubles.
import type { Random } from "../world/random.ts";
import { type IngestPlan, type Plan, type Row, rowsOf } from "./plan.ts";
import type { Mishap, PipelineScenario, Upload } from "./scenario.ts";

export const TABLE = "s3://data/table";

/** One round. Its runs overlap. */
export interface Act {
  readonly plans: readonly Plan[];
  readonly uploads?: readonly Upload[];
  readonly mishaps?: readonly Mishap[];
  readonly losesBookmarks?: boolean;
}

export interface Story extends Pick<PipelineScenario, "before" | "last" | "downstream"> {
  readonly acts: readonly Act[];
}

const DAYS = ["mon", "tue", "wed"];

/** Runs append to, overwrite, compact and read one table. */
export function rivalStory(random: Random, partitionBy: "day" | undefined): Story {
  const old = (tag: string, day: string): Row[] => rowsOf({ tag, days: [day], perDay: 1 });
  // An old file is as long as a new one, so that size alone cannot tell them apart.
  const files = DAYS.flatMap((day, index) =>
    partitionBy
      ? [0, 1].map((part) => [`day=${day}/part-0000${part}.jsonl`, old(`old${part}`, day)])
      : [[`part-0000${index}.jsonl`, old("old0", day)]],
  );
  const plans = Array.from({ length: random.pick([2, 2, 3]) }, (_, index): Plan => {
    const type = random.pick(["append", "append", "overwrite", "overwrite", "overwrite", "compact", "read"] as const);
    const [parts, days] = [random.int(1, 2), [...new Set([random.pick(DAYS), random.pick(DAYS)])]];
    return { type, table: TABLE, partitionBy, parts, tag: `new${index}`, days, perDay: parts };
  });
  const last: Plan = { type: "append", table: TABLE, partitionBy, parts: 1, tag: "last", days: ["mon"], perDay: 1 };
  return { before: Object.fromEntries(files), acts: [{ plans }], last };
}

/** Bookmarks feed a table while its team does all that a team does. Each seed has a few habits, so that they meet. */
export function feedStory(random: Random, partitionBy: "day" | undefined): Story {
  const inboxes = ["s3://data/inbox-0", "s3://data/inbox-1"].slice(0, random.chance(0.2) ? 2 : 1);
  const table = random.chance(0.12) ? `${inboxes[0]}/table` : TABLE;
  const second = random.chance(0.15) ? `${TABLE}-2` : undefined;
  const changed = random.pick([undefined, "append", "skip"] as const);
  const ingest: IngestPlan = { type: "ingest", table, partitionBy, inboxes, second, changed };
  const downstream: Plan | undefined = random.chance(0.2)
    ? { type: "ingest", table: "s3://data/downstream", inboxes: [table] }
    : undefined;
  const uploads: Upload[] = [];
  const upload = (): Upload => {
    // No erasure takes a Monday, so none empties the table, which would then start afresh.
    const days = ["mon", ...DAYS.slice(1).filter(() => random.chance(0.45))];
    // Their names are in no order, so a late file may be listed first.
    const key = `${random.pick(inboxes)}/${random.int(10, 99)}-${uploads.length}.jsonl`;
    uploads.push({ key, rows: rowsOf({ tag: `file${uploads.length}`, days, perDay: 1 }) });
    return uploads.at(-1) as Upload;
  };
  // A file that both grows and moves is a new one, to any reader.
  const mishapTypes = ["copy onto itself", changed ? "grow" : "move"] as const;
  const mishap = (): Mishap => ({ type: random.pick(mishapTypes), key: random.pick(uploads).key });

  const all = habitsOf(random, ingest);
  const habits = [...Array.from({ length: 3 }, () => random.pick(all)), ...(downstream ? [() => downstream] : [])];
  const usual = (): Plan => ({
    ...ingest,
    // A run that knew nothing of the bookmark whose input holds the table could not tell it to leave the table out.
    inboxes: table === TABLE && random.chance(0.3) ? [random.pick(inboxes)] : inboxes,
    maxFiles: random.chance(0.2) ? 1 : undefined,
    changed: random.chance(0.8) ? changed : undefined,
  });
  const hasMishaps = random.chance(0.4);
  const some = <T>(counts: readonly number[], make: (index: number) => T): T[] =>
    Array.from({ length: random.pick(counts) }, (_, index) => make(index));
  const acts = some([2, 2, 3], (round): Act => {
    const losesBookmarks = round > 0 && random.chance(0.07);
    const plan = (): Plan => (random.chance(round === 0 ? 0.75 : 0.3) ? usual() : random.pick(habits)());
    return {
      mishaps: hasMishaps && round > 0 ? some([1, 2], mishap) : [],
      uploads: some(round === 0 ? [1, 2] : [0, 1, 1], upload),
      plans: losesBookmarks ? [ingest] : some(round === 0 ? [1, 1, 2] : [1, 2, 2, 3], plan),
      losesBookmarks,
    };
  });
  return { before: {}, acts, last: ingest, downstream };
}

function habitsOf(random: Random, ingest: IngestPlan): (() => Plan)[] {
  const { table, partitionBy, inboxes } = ingest;
  const place = { table, partitionBy };
  const commits = (chance: number): number | undefined => (random.chance(chance) ? 1 : undefined);
  const erase = (): Plan => ({
    type: "erase",
    ...place,
    day: random.pick(DAYS.slice(1)),
    tag: random.chance(0.6) ? `file${random.int(0, 1)}` : undefined,
    namesDay: partitionBy && random.chance(0.6),
  });
  const real: (() => Plan)[] = [
    () => ({ ...ingest, only: random.pick(["peek", "peek", "overwrite"] as const) }),
    () => ({ ...ingest, only: "count", commits: commits(0.4) }),
    () => ({ ...ingest, catches: random.pick(["any error", "a doomed save"] as const) }),
    () => ({ ...ingest, commits: random.int(1, 2), maxFiles: random.pick([1, undefined]) }),
    () => ({ ...ingest, table: "s3://data/trial", second: undefined, commits: commits(0.2) }),
    () => ({ type: "read", ...place }),
    () => ({ type: "compact", ...place, parts: 1 }),
    erase,
    erase,
    () => ({ type: "rebuild", ...place, inboxes, backfill: table !== TABLE || random.chance(0.7) }),
  ];
  return [...real, () => ({ ...(random.chance(0.5) ? ingest : random.pick(real)()), isDryRun: true })];
}
