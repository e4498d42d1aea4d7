import type { Bug } from "../planted-bugs.ts";

const FOLDER = "lib/data/tables/folder";

export const PIPELINE_BUGS: readonly Bug[] = [
  {
    name: "A run's end deletes the staged files of a half-written output",
    file: `${FOLDER}/publishing/plan.ts`,
    replace: "if (await files.head(openKeyOf(claim))) return;",
    with: "",
  },
  {
    name: "A save does not look for rivals after its claim",
    file: `${FOLDER}/publishing/rivals.ts`,
    replace: "return { claim, rivals: await findRivals() };",
    with: "return { claim, rivals: [] };",
  },
  {
    name: "A step counts moves that it did not make",
    file: `${FOLDER}/publishing/carry-out-plan.ts`,
    replace: "isLate ||= begun > 0 && clock.now() > until;\n    if (isLate) return;\n    begun++;",
    with: "if (begun++ > 0) return;",
  },
  {
    name: "A late deletion of _SUCCESS is not undone",
    file: `${FOLDER}/publishing/carry-out-plan.ts`,
    replace: "if (!(await isDue()) && !(await files.head(folder + SUCCESS))) {",
    with: "if (false) {",
  },
  {
    name: "A late deletion takes a later run's file of the same name",
    file: `${FOLDER}/publishing/carry-out-plan.ts`,
    replace: "parts[0]?.etag === undefined ?",
    with: "true ?",
  },
  {
    name: "A reader takes no notice of a half-written folder",
    file: `${FOLDER}/listing/whole-input.ts`,
    replace: "if (open.length === 0) return listed;",
    with: "return listed;",
  },
  {
    name: "A compaction deletes what was saved after it read",
    file: `${FOLDER}/publishing/overwrite-rules.ts`,
    replace: "if (!unread) return;",
    with: "return;",
  },
  {
    name: "A failed run's appends are not taken back",
    file: `${FOLDER}/feeding/read-batch.ts`,
    replace: "await takeBack(steps, name, bookmark.open?.appends ?? []);",
    with: "",
  },
  {
    name: "An append is taken back while it is still half published",
    file: `${FOLDER}/feeding/settle.ts`,
    replace: "for (const append of appends) await outlast(steps, append);",
    with: "",
  },
  {
    name: "An append's open mark outlives its batch",
    file: `${FOLDER}/feeding/settle.ts`,
    replace: "await deleteMarks(io, name, owed.appends);",
    with: "",
  },
  {
    name: "A bookmark is taken from a run that is going on",
    file: "lib/data/bookmarks/bookmark.ts",
    replace: "(await shared.isRunning(open.runId)) === true",
    with: "false",
  },
];
