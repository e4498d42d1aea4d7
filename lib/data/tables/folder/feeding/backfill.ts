import { FlintworkError } from "../../../../core/errors.ts";
import { known } from "../../../../core/known.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { recognise } from "../../../bookmarks/recognise.ts";
import { matcherOf } from "../listing/input-pattern.ts";
import { SIEVED } from "../listing/search-folder.ts";
import { type Input, listSettled } from "../listing/whole-input.ts";
import { type Choice, outputFilter, type Reading } from "./choose-files.ts";

/** The current versions of the files that closed batches have delivered. */
export async function chooseDelivered(steps: Steps, reading: Reading, input: Input): Promise<Choice> {
  const { name, bookmark, list } = reading;
  if (!bookmark.read) {
    throw new FlintworkError(
      `The bookmark ${name} has processed no files yet, so a backfill would read nothing. ` +
        "Run the backfill on the same stack, or with the same FLINTWORK_HOME, as the ingest.",
    );
  }
  const { files, unmatched } = await listSettled(steps, input, async () => outputFilter(bookmark, input));
  if (unmatched[0] && !input.allowEmpty) {
    throw new FlintworkError(`No input file matches ${unmatched[0].key}. If that is expected, set allowEmpty: true.`);
  }
  const unknown = await steps.step("rank files", [], async (io) => {
    const read = await list(io);
    return files.flatMap((file, index) => (read.find(file) ? [] : [index]));
  });
  const others = await recognise(
    steps,
    unknown.map((index) => known(files[index])),
    list,
  );
  const doubtful = others.find(({ as }) => as.type === "changed" || as.type === "unsure");
  if (doubtful) {
    throw new FlintworkError(
      `${doubtful.line.key} may have changed since the bookmark ${name} read it. Before a backfill, run the ` +
        `ingest with changed: "skip", or run "flintwork bookmarks mark-read ${name} PATH".`,
    );
  }
  const unread = new Set(others.flatMap(({ line, as }) => (as.type === "new" ? [line.key] : [])));
  if (!reading.allowMissing) {
    const present = new Set([
      ...files.map(({ key }) => key),
      ...others.flatMap(({ as }) => ("from" in as ? [as.from] : [])),
    ]);
    await steps.step("find missing files", [], (io) => refuseMissing(io, reading, input, present));
  }
  return { files: files.filter(({ key }) => !unread.has(key)), lines: [], earlier: files.slice(-SIEVED) };
}

/** Refuses a backfill that cannot find a delivered file, since the rebuilt table would lose that file's rows. */
async function refuseMissing(io: StepIo, reading: Reading, input: Input, present: ReadonlySet<string>): Promise<void> {
  const [matches, isInput] = [matcherOf(input.patterns), outputFilter(reading.bookmark, input)];
  const missing = new Set<string>();
  const isWanted = (_: string, key: string): boolean => !present.has(key) && matches(key) && isInput({ key });
  for await (const lines of (await reading.list(io)).lines(io.shared, isWanted)) {
    for (const { key, etag } of lines) missing[etag === "" ? "delete" : "add"](key);
  }
  const [key, ...more] = await input.kept([...missing]);
  if (key === undefined) return;
  throw new FlintworkError(
    `The bookmark ${reading.name} has processed ${key}${more.length > 0 ? ` and ${more.length} more` : ""}, which ` +
      "this backfill no longer finds. The rebuilt output would lack those rows. " +
      "If you do not need them, narrow the path, or set allowMissing: true beside backfill.",
  );
}
