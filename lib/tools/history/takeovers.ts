import { stemOf } from "../../core/protocol/retries.ts";
import type { Transfer } from "../../core/protocol/transfers.ts";
import type { OtherRuns } from "./other-runs.ts";
import type { RunView } from "./run-view.ts";
import type { Sentence } from "./sentence.ts";
import type { TransferView } from "./views.ts";

/** Each costs the reading of a history. The bookmark says whether a batch was lost, and these only say to whom. */
const MAX_RUNS_READ = 20;

type Batch = Extract<TransferView, { type: "batch" }>;

export interface Takeovers {
  /** The run's own, with `undoneBy` filled in. */
  readonly transfers: readonly TransferView[];
  /** How it lost a batch, if it has. */
  readonly loss?: Sentence;
}

/** Finds what later runs have done to the batches that a run left unfinished. */
export async function findTakeovers(runs: OtherRuns, view: RunView): Promise<Takeovers> {
  const { spec, transfers } = view;
  const lost: Batch[] = [];
  const suspects: Batch[] = [];
  for (const batch of transfers.filter((each) => each.type === "batch")) {
    const { bookmark: name, token, files } = batch;
    if (view.status === "succeeded" && !transfers.some((each) => each.type === "open batch" && each.bookmark === name))
      continue;
    if (token !== undefined && (await runs.bookmarks.isLost({ name, token }))) lost.push(batch);
    // Older histories have no token, so only the other run's can tell.
    if (token === undefined && files > 0 && !spec?.conf["run.dryRun"]) suspects.push(batch);
  }
  if (!spec || lost.length + suspects.length === 0) return { transfers };

  const undoneBy = new Map<TransferView, string>();
  const undoes = (own: TransferView, other: Transfer): boolean =>
    own.type === "save"
      ? other.type === "take back" && other.saves.includes(own.id ?? "")
      : own.type === "batch" &&
        [...lost, ...suspects].includes(own) &&
        other.type === "batch" &&
        other.bookmark === own.bookmark &&
        other.takenFrom !== undefined &&
        stemOf(other.takenFrom) === stemOf(spec.id);
  const note = (runId: string, others: readonly Transfer[]): void => {
    for (const own of transfers) {
      if (!undoneBy.has(own) && others.some((other) => undoes(own, other))) undoneBy.set(own, runId);
    }
  };
  // A run whose save was refused at its end removes those rows itself.
  note(
    spec.id,
    transfers.filter(({ type }) => type === "take back"),
  );
  for (const id of await likelyTakers(runs, view)) {
    if ([...lost, ...suspects].every((batch) => undoneBy.has(batch))) break;
    note(
      id,
      (await runs.transfersOf(id)).filter(({ isReused }) => !isReused),
    );
  }

  const batch = lost[0] ?? suspects.find((each) => undoneBy.has(each));
  return {
    transfers: transfers.map((each) => (undoneBy.has(each) ? { ...each, undoneBy: undoneBy.get(each) } : each)),
    loss: batch && describeLoss(batch, undoneBy.get(batch)),
  };
}

/** The runs that outlasted this one, first those of its program, and among them the first to end. */
async function likelyTakers(runs: OtherRuns, { spec, endedAt, updatedAt }: RunView): Promise<string[]> {
  const program = spec?.conf["app.name"] ?? spec?.program;
  return (await runs.summaries())
    .map((run) => ({ id: run.id, end: run.endedAt ?? Number.MAX_SAFE_INTEGER, isOther: run.program !== program }))
    .filter(({ id, end }) => id !== spec?.id && end >= (endedAt ?? updatedAt))
    .sort((a, b) => Number(a.isOther) - Number(b.isOther) || a.end - b.end)
    .slice(0, MAX_RUNS_READ)
    .map(({ id }) => id);
}

function describeLoss({ bookmark }: Batch, runId: string | undefined): Sentence {
  if (runId !== undefined) return ["Run ", { runId }, ` took over its batch of the bookmark ${bookmark}.`];
  return [
    `It no longer has its batch of the bookmark ${bookmark}. Either the bookmark was reset or repaired, or the batch passed to a ` +
      "later run, which removes the rows that this run appended to folders.",
  ];
}
